"""Output that is emitted while a command runs. Each program waits until it has been heard."""

import sys

import pytest

from tests.plugins.isolation.parts import settings_for

SECRET = "sk-live/Zq8x+Wv3TnB7e4KdRm9JpY2cHf6GsL"
PAUSE = "until [ -e heard ]; do sleep 0.02; done"
SHELL = f"echo one; {PAUSE}; echo two >&2"
PYTHON = """import os, sys, time
print("one")
while not os.path.exists("heard"): time.sleep(0.02)
print("two", file=sys.stderr)"""


def emitted(box, tool, arguments, cue=""):
    pieces = []

    def listen(event):
        if event.type == "output":
            pieces.append(event.data["text"])
            if cue in "".join(pieces):
                (box.root / "heard").touch()

    result = box.call(tool, arguments, on_event=listen)
    assert result.ok, result.text
    return "".join(pieces)


@pytest.mark.parametrize("runner", ["inline", pytest.param("sandbox", marks=pytest.mark.slow)])
@pytest.mark.parametrize(
    ("tool", "arguments"),
    [
        ("execute_command", {"command": SHELL}),
        ("execute_command", {"command": f"{sys.executable} -c '{PYTHON}'"}),
        ("shell_session", {"command": SHELL}),
        ("run_python", {"code": PYTHON}),
        ("python_session", {"code": PYTHON}),
    ],
)
def test_output_is_emitted_as_it_comes(open_box, runner, tool, arguments):
    box = open_box(settings={"*": settings_for(runner)})
    assert emitted(box, tool, arguments) == "one\ntwo\n"


def test_a_session_emits_to_each_call_only_its_own_output(box):
    for word in ("one", "two"):
        assert emitted(box, "shell_session", {"command": f"printf {word}"}) == word


@pytest.mark.parametrize("tool", ["execute_command", "shell_session"])
def test_a_secret_is_masked_though_the_other_stream_interrupts_it(box, tool):
    box.conceal(SECRET)
    command = f"printf 'a {SECRET[:20]}'; {PAUSE}; echo b >&2; sleep 0.05; echo {SECRET[20:]}"
    assert emitted(box, tool, {"command": command}) == "a ***\nb\n"


@pytest.mark.slow
def test_pytest_is_heard_between_two_tests_and_its_abbreviations_are_masked(open_box, root):
    box = open_box(settings={"shell": {"secrets": ["KEY"]}}, environ={"KEY": SECRET})
    (root / "test_two.py").write_text(
        "import os, time\n"
        "def test_first(): assert os.environ['KEY'] == 'x'\n"
        "def test_second():\n"
        "    while not os.path.exists('heard'): time.sleep(0.02)\n"
    )
    text = emitted(box, "run_pytest", {"verbose": True}, cue="test_first FAILED")
    assert "1 failed, 1 passed" in text
    assert not any(SECRET[n : n + 8] in text for n in range(len(SECRET) - 7))
