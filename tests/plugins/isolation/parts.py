"""The real programs and images that these tests need, and wheels to install without an index."""

import shutil
import subprocess
import sys
import zipfile
from functools import cache

import pytest

BUSYBOX = "localhost/toolcrib-test-busybox"
PYTHON = "localhost/toolcrib-test-python"
_SAME_VERSION = f"import sys; assert sys.version_info[:2] == {sys.version_info[:2]}"


def _succeeds(*command):
    return shutil.which(command[0]) and subprocess.run(command, capture_output=True).returncode == 0


@cache
def _lacking(runner):
    if runner == "sandbox":
        if not _succeeds("bwrap", "--unshare-all", "--ro-bind", "/", "/", "true"):
            return "bubblewrap is missing, or cannot make namespaces"
    elif runner == "container" and not _succeeds("podman", "image", "exists", PYTHON):
        return "podman or the test images are missing: see .ci/setup/isolation.sh"
    elif runner == "container" and not _succeeds("/usr/bin/python3", "-c", _SAME_VERSION):
        return "the test image has Debian's Python, and this one is another version"
    return None


def settings_for(runner, **more):
    """The settings that select a runner. It skips the test if the runner cannot work here."""
    if reason := _lacking(runner):
        pytest.skip(reason)
    extra = {"engine": "podman", "image": PYTHON, "network": False} if runner == "container" else {}
    return {"runner": runner, **extra, **more}


def wheel(folder, name, version, source=None):
    """Write a wheel with one module, and give its path."""
    path = folder / f"{name}-{version}-py3-none-any.whl"
    info = f"{name}-{version}.dist-info"
    files = {
        f"{name}.py": source or f"VERSION = {version!r}\n",
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n",
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    }
    files[f"{info}/RECORD"] = "".join(f"{file},,\n" for file in [*files, f"{info}/RECORD"])
    with zipfile.ZipFile(path, "w") as archive:
        for file, text in files.items():
            archive.writestr(file, text)
    return path
