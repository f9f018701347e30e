import venv

import pytest

from tests.plugins.shell.watching import timed_out_after

SUITE = """import pytest

@pytest.fixture
def broken():
    raise OSError("no database")

def test_passes():
    print("=== 99 passed in 0.01s ===")

@pytest.mark.parametrize("city", ["a b"])
def test_fails(city):
    assert city == "東京"

def test_errs(broken): ...

@pytest.mark.skip
def test_skipped(): ...

@pytest.mark.xfail
def test_expected(): assert False

def test_left_out(): ...
"""


@pytest.fixture
def box(open_box):
    # This environment's own pytest plugins would only slow each run.
    return open_box(
        environ={"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "UNDECLARED": "1"},
        settings={"shell": {"env": ["PYTEST_DISABLE_PLUGIN_AUTOLOAD"]}},
    )


def test_counts_and_failures_come_from_the_report_and_not_from_the_output(box, root):
    (root / "project").mkdir()
    (file := root / "project/test_shop.py").write_text(SUITE, encoding="utf-8")

    result = box["run_pytest"](
        "test_shop.py", args=["-s", "-k", "not left_out"], working_dir="project", verbose=True
    )

    assert (result["success"], result["return_code"]) == (False, 1)
    assert result["command"] == "pytest test_shop.py -v -s -k 'not left_out'"
    assert result["counts"] == {
        **dict.fromkeys(["passed", "failed", "errors", "skipped", "xfailed", "deselected"], 1),
        "xpassed": 0,
    }
    assert [tuple(f.values())[:4] for f in result["failures"]] == [
        ("test_shop.py::test_fails[a b]", "call", str(file), 12),
        ("test_shop.py::test_errs", "setup", str(file), 5),
    ]
    assert "東京" in result["failures"][0]["message"]
    assert result["failures"][1]["message"] == "OSError: no database"
    assert result["summary"][0].startswith("1 failed, 1 passed")
    assert "test_shop.py::test_passes" in result["stdout"]


def test_one_test_briefly_with_the_projects_modules_and_no_undeclared_variable(box, root):
    (root / "shop.py").write_text("PRICE = 3\n")
    (root / "-tests").mkdir()
    (root / "-tests/test_a.py").write_text(
        "import os, shop\n"
        "def test_one(): assert shop.PRICE and 'UNDECLARED' not in os.environ\n"
        "def test_other(): assert False\n"
    )
    result = box["run_pytest"]("-tests/test_a.py::test_one", capture_output=False)

    assert (result["success"], result["counts"]["passed"], result["failures"]) == (True, 1, [])
    assert "stdout" not in result


def test_a_file_that_cannot_be_imported_is_a_failure(box, root):
    (root / "test_a.py").write_text("import absent_module\n")
    [failure] = box["run_pytest"](".")["failures"]
    assert failure["phase"] == "collect"
    assert failure["message"] == "ModuleNotFoundError: No module named 'absent_module'"


def test_a_run_with_no_report_always_shows_its_output(box):
    result = box["run_pytest"](".", args=["--no-such-option"], capture_output=False)
    assert (result["return_code"], result["counts"]) == (4, None)
    assert "--no-such-option" in result["stderr"]


def test_many_long_failures_leave_the_model_whole_json(box, root):
    (root / "test_a.py").write_text(
        "import pytest\n"
        "@pytest.mark.parametrize('n', range(130))\n"
        "def test_n(n): print('out' * 99); raise ValueError('x' * 5000)\n"
    )
    result = box.call("run_pytest", {"test_path": ".", "args": ["--tb=line"]})

    assert result.value["counts"]["failed"] == 130
    assert len(result.value["failures"]) + result.value["failures_left_out"] == 130
    assert "characters left out" not in result.text


@pytest.mark.parametrize(("path", "kind"), [("absent.py", "invalid_arguments"), ("..", "denied")])
def test_a_bad_path_runs_nothing(box, path, kind):
    assert box.call("run_pytest", {"test_path": path}).error.kind == kind


@pytest.mark.slow
def test_a_timeout_shows_where_it_hung(box, root):
    (root / "test_a.py").write_text("import time\ndef test_hangs(): time.sleep(600)\n")
    arguments = {"test_path": ".", "verbose": True}
    assert timed_out_after(
        "test_hangs", lambda t: box.call("run_pytest", {**arguments, "timeout": t})
    )


def test_another_interpreter_needs_no_toolcrib_but_does_need_pytest(open_box, root):
    venv.create(root / "env", symlinks=True)
    box = open_box(settings={"shell": {"python": root / "env/bin/python"}})

    for tool in ("run_python", "python_session"):
        assert box[tool]("import sys; print(sys.prefix)")["stdout"] == f"{root}/env\n"
    error = box.call("run_pytest", {"test_path": "."}).error
    assert error.kind == "not_configured"
    assert "pytest is not installed" in error.message


def test_with_no_path_the_project_says_where_its_tests_are(box, root):
    (root / "pytest.ini").write_text("[pytest]\ntestpaths = test_a.py")
    (root / "test_a.py").write_text("def test_a(): ...")
    (root / "test_b.py").write_text("def test_b(): assert False")

    result = box.call("run_pytest", {}).data

    assert (result["success"], result["counts"]["passed"], result["command"]) == (True, 1, "pytest")
