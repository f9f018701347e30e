"""Which interpreter runs, and that it runs the code as it is now."""

import os
import venv
from pathlib import Path

import pytest

from tests.plugins.isolation.parts import settings_for
from toolcrib import Toolbox

SHOW = "import calc; print(calc.total(3, 2))"
RELOAD = "import calc, importlib; print(importlib.reload(calc).total(3, 2))"


@pytest.mark.parametrize(
    ("tool", "arguments"),
    [
        ("run_python", {"code": SHOW}),
        ("python_session", {"code": RELOAD}),
        ("execute_command", {"command": f"env/bin/python -c '{SHOW}'"}),
        ("shell_session", {"command": f"env/bin/python -c '{SHOW}'"}),
        ("run_pytest", {"args": ["-s"]}),
    ],
)
def test_an_edit_of_the_same_size_in_the_same_second_is_seen(open_box, root, tool, arguments):
    venv.create(root / "env", symlinks=True)
    packages = next(root.glob("env/lib/*/site-packages"))
    (packages / "pytest.pth").write_text(str(Path(pytest.__file__).parents[1]))
    (root / "test_calc.py").write_text(f"def test_it(): print(); {SHOW}")
    (root / "pytest.ini").write_text("[pytest]\naddopts = --disable-plugin-autoload")
    box = open_box(settings={"shell": {"python": root / "env/bin/python"}})

    for sign, total in [("-", "1"), ("+", "5")]:
        (root / "calc.py").write_text(f"def total(a, b): return a {sign} b")
        os.utime(root / "calc.py", (1e9, 1e9))

        assert total in box[tool](**arguments)["stdout"].splitlines()


@pytest.mark.parametrize("runner", ["inline", "process", "sandbox"])
def test_a_relative_program_starts_at_the_root_under_every_runner(open_box, root, runner):
    venv.create(root / "env", symlinks=True)
    (root / "env/sh").symlink_to("/bin/sh")
    settings = {"python": "env/bin/python", "shell": "env/sh", **settings_for(runner)}
    box = open_box(settings={"shell": settings})

    assert box["run_python"]("import sys; print(sys.prefix)")["stdout"] == f"{root}/env\n"
    assert box["execute_command"]("echo $0")["stdout"] == f"{root}/env/sh\n"


def test_the_sandbox_says_that_it_hides_an_interpreter_and_mounting_that_works(open_box, root):
    venv.create(outside := root.parent / "env", symlinks=True)
    settings = {"python": outside / "bin/python", **settings_for("sandbox")}

    error = open_box(settings={"shell": settings}).call("run_python", {"code": "1"}).error

    assert error.kind == "not_configured"
    assert f"The sandbox hides {outside}/bin/python" in error.message
    assert "`mounts`" in error.message
    box = open_box(settings={"shell": {**settings, "mounts": [outside]}})
    assert box["run_python"]("import sys; print(sys.prefix)")["stdout"] == f"{outside}\n"


def test_the_sandbox_says_that_it_needs_a_root(root, monkeypatch):
    monkeypatch.chdir(root)
    with Toolbox(["run_python"], settings={"*": settings_for("sandbox")}) as box:
        assert "the toolbox has no root" in box.call("run_python", {"code": "1"}).text
