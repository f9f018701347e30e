"""Someone at a terminal, outside the checkout, who has none of our environment."""

import os
import re
import shutil
import signal
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from tests.outside import REPOSITORY

_END = "-- end of command, status"


def copy_checkout(folder):
    """What packaging reads, as it is now, committed or not."""
    for name in ("core", "cookiecutter-tool", "plugins"):
        litter = shutil.ignore_patterns("__pycache__", ".*_cache", ".venv")
        shutil.copytree(REPOSITORY / name, folder / name, ignore=litter)
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(REPOSITORY / name, folder)
    return folder


def needs(program):
    if shutil.which(program) is None:
        pytest.skip(f"{program} is not installed")


def _strangers_wheels(folder):
    """Empty packages with our names and a higher version, which win any look-up by name."""
    folder.mkdir()
    plugins = (f"toolcrib_{plugin.name}" for plugin in (REPOSITORY / "plugins").iterdir())
    for name in ("toolcrib", *plugins):
        with zipfile.ZipFile(folder / f"{name}-999-py3-none-any.whl", "w") as wheel:
            info = f"{name}-999.dist-info"
            wheel.writestr(f"{info}/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: 999")
            wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
            wheel.writestr(f"{info}/RECORD", "")
    return str(folder)


class Terminal:
    """One bash, so that `cd` and `activate` last. A stranger has published all of our names."""

    def __init__(self, folder):
        ours = re.compile("PYTHON|PYTEST|VIRTUAL_ENV|TOOLCRIB|GIT_|UV_PROJECT|UV_PYTHON$")
        environ = {key: value for key, value in os.environ.items() if not ours.match(key)}
        programs = folder / ".programs"
        programs.mkdir()
        (programs / "python3").symlink_to(Path(sys.executable).resolve())
        if uv := shutil.which("uv"):
            (programs / "uv").symlink_to(uv)
        path = [p for p in os.get_exec_path() if Path(p) != Path(sys.executable).parent]
        strangers = _strangers_wheels(folder / ".strangers")
        environ |= {
            "PATH": os.pathsep.join([str(programs), *path]),
            "TOOLCRIB_HOME": str(folder / ".home"),
            "PIP_FIND_LINKS": strangers,
            "UV_FIND_LINKS": strangers,
            # Most of what pip installs is never imported, so compiling it is wasted.
            "PIP_COMPILE": "false",
        }
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        self._bash = subprocess.Popen(
            ["bash"], cwd=folder, env=environ, text=True, start_new_session=True, **pipes
        )

    def attempt(self, command):
        """Its exit status, and all that it wrote."""
        print(f"{{ {command}\n}} </dev/null; echo {_END} $?", file=self._bash.stdin, flush=True)
        output = ""
        for line in self._bash.stdout:
            text, ended, status = line.partition(_END)
            output += text
            if ended:
                return int(status), output
        raise AssertionError(f"The shell ended at: {command}\n{output}")

    def run(self, command):
        status, output = self.attempt(command)
        assert status == 0, f"$ {command}\n{output}"
        return output

    @property
    def cwd(self):
        return Path(self.run("pwd").strip())

    def __enter__(self):
        return self

    def __exit__(self, *_):
        with self._bash:
            os.killpg(self._bash.pid, signal.SIGKILL)
