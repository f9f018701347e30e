import json
import os
import select
import shlex
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.outside import REPOSITORY
from tests.plugins.agent.servers import HANG
from tests.plugins.agent.tools import notes, survivors, wait_for_lingering

TOOLS = ("add", "note", "write", "linger", "talk")
COMMAND = ["agent", "Go", "--tools", *TOOLS, "--model", "test-model"]
QUESTION = ("ask_user", {"questions": [{"id": "n", "text": "How many?", "type": "number"}]})


@pytest.fixture
def model(crib, openai_server, monkeypatch):
    points = {"toolcrib.tools.stateless": {name: name for name in TOOLS}}
    crib.add_plugin("desk", source="from tests.plugins.agent.tools import *", entry_points=points)
    path = os.pathsep.join(map(str, [crib.site, REPOSITORY]))
    for name, value in {**openai_server.environ(), "PYTHONPATH": path}.items():
        monkeypatch.setenv(name, value)
    return openai_server


@pytest.fixture
def start():
    children = []

    def start(**streams):
        command = [sys.executable, "-m", "toolcrib", *COMMAND]
        children.append(subprocess.Popen(command, stdout=subprocess.PIPE, text=True, **streams))
        return children[-1]

    yield start
    for child in children:
        child.kill()
        child.communicate()


def test_calls_and_the_plan_are_shown_and_the_answer_is_the_output(crib, model):
    model.reply(("set_plan", {"steps": ["Add"]}), ("add", {"a": 1, "b": 2}), text="On it\x1b[2J")
    model.reply(("update_step", {"step": 1, "status": "done"}))
    model.reply(text="It is 3.")

    result = crib.run(*COMMAND)

    assert (result.exit_code, result.stdout) == (0, "It is 3.\n")
    assert result.stderr.splitlines() == [
        r"On it\x1b[2J",
        "Plan:",
        "  [ ] 1. Add",
        '> add {"a": 1, "b": 2}',
        "< add success: 3",
        "  [x] 1. Add",
    ]


def test_the_mode_is_ask(crib, model):
    model.reply(("note", {"text": "a"}))

    result = crib.run(*COMMAND)

    assert (result.exit_code, result.stdout, notes()) == (1, "", [])
    assert "Add --session" in result.stderr
    assert "ask_user" not in model.offered()


def test_the_root_is_the_current_folder(crib, model, monkeypatch, tmp_path):
    Path("inner").mkdir()
    monkeypatch.chdir("inner")
    model.reply(*[("write", {"path": path, "text": "x"}) for path in ("../out", "in")])
    model.reply(text="Done.")

    result = json.loads(crib.run(*COMMAND, "--mode", "auto", "--json").stdout)

    assert [entry["status"] for entry in result["tools_executed"]] == ["denied", "success"]
    assert not (tmp_path / "out").exists()


def follow(crib, paused, value=""):
    """Run the commands that a pause printed."""
    lines = [line for line in paused.stderr.splitlines() if line.startswith("  toolcrib ")]
    return [crib.run(*shlex.split(line.replace("VALUE", value))[1:]) for line in lines][-1]


def test_the_commands_printed_at_each_pause_work_as_they_are(crib, model):
    model.reply(QUESTION)
    model.reply(("note", {"text": "a"}))
    model.script.append(401)
    model.reply(text="Done.")

    asking = crib.run(*COMMAND, "--session", "my s", "--json", "--set", "note.timeout=60")
    assert "n: How many? [a number]" in asking.stderr
    assert "--set note.timeout=60" in asking.stderr
    assert follow(crib, asking, "lots").exit_code == 2
    failed = follow(crib, follow(crib, asking, "2"))
    assert "AuthenticationError" in failed.stderr

    assert (json.loads(follow(crib, failed).stdout)["content"], notes()) == ("Done.", ["a"])
    assert model.answers() == ['{"n": 2}', "noted a"]


@pytest.mark.parametrize("is_moved", [False, True])
def test_a_run_keeps_its_root_unless_that_has_moved(crib, model, monkeypatch, tmp_path, is_moved):
    model.reply(QUESTION)
    model.reply(text="Done.")
    (root := tmp_path.resolve() / "first").mkdir()
    monkeypatch.chdir(root)
    asking = crib.run(*COMMAND, "--session", "s")
    monkeypatch.chdir(tmp_path)

    refused = follow(crib, asking, "2")

    assert refused.exit_code == 2
    assert f"--root {root}" in refused.stderr
    words = ["--root", root.rename(tmp_path / "second") if is_moved else root, "--answer", "n=2"]
    assert crib.run(*COMMAND, "--session", "s", "--resume", *words).stdout == "Done.\n"


def test_running_out_of_steps_fails_the_command(crib, model):
    model.reply(("add", {"a": 1, "b": 2}))

    result = crib.run(*COMMAND, "--max-steps", "1")

    assert (result.exit_code, result.stdout) == (1, "")
    assert "Ran out of steps" in result.stderr


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--tools add Go", "Give a goal first"),
        ("Go", "Name some tools"),
        ("Go --tools ad", "'add'"),
        ("--resume --tools add", "--session"),
        ("--resume --tools add --session new", "no unfinished run"),
        ("Go --tools add --answer n=1", "with --resume"),
    ],
)
def test_wrong_usage(crib, model, words, message):
    result = crib.run("agent", *words.split(), "--model", "test-model")

    assert result.exit_code == 2
    assert message in result.stderr


@pytest.mark.slow
def test_at_a_terminal_it_asks_there(model, start):
    model.reply(("note", {"text": "a"}))
    model.reply(QUESTION)
    model.reply(text="Done.")
    screen, terminal = os.openpty()
    child = start(stdin=terminal, stderr=terminal)

    for prompt, typed in [("Run it?", "y"), ("How many?", "lots"), ("must be a number", "2")]:
        shown = b""
        while prompt.encode() not in shown:
            assert select.select([screen], [], [], 60)[0], shown
            shown += os.read(screen, 4096)
        os.write(screen, f"{typed}\n".encode())

    assert child.communicate(timeout=60)[0] == "Done.\n"
    assert model.answers() == ["noted a", '{"n": 2}']
    os.close(screen)
    os.close(terminal)


@pytest.mark.slow
def test_ctrl_c_ends_a_request(model, start):
    model.script.append(HANG)
    child = start(stderr=subprocess.PIPE)
    assert model.hanging.wait(60)

    child.send_signal(signal.SIGINT)

    assert "Traceback" not in child.communicate(timeout=60)[1]
    assert child.returncode != 0
    assert model.hung_up.wait(60)


@pytest.mark.parametrize("names", ["a", "ab"])
@pytest.mark.slow
def test_ctrl_c_leaves_no_process_running(model, start, names):
    model.reply(*[("linger", {"name": name}) for name in names])
    child = start(stderr=subprocess.PIPE)
    files = [Path(f"{name}.pid") for name in names]
    wait_for_lingering(child, files)

    child.send_signal(signal.SIGINT)

    assert "Traceback" not in child.communicate(timeout=60)[1]
    assert survivors(files) == []


@pytest.mark.slow
def test_at_a_terminal_output_is_shown_while_the_tool_runs(model, start):
    model.reply(("talk", {}))
    model.reply(text="Done.")
    screen, terminal = os.openpty()
    child = start(stdin=terminal, stderr=terminal)

    shown = b""
    while b"Still working" not in shown:
        assert select.select([screen], [], [], 60)[0], shown
        shown += os.read(screen, 4096)
    Path("heard").touch()

    assert child.communicate(timeout=60)[0] == "Done.\n"
    os.close(screen)
    os.close(terminal)


def test_a_pause_shows_the_preview_and_only_its_caller_goes_on(crib, model):
    model.reply(("write", {"path": "a.txt", "text": "x"}))
    model.reply(text="Done.")

    paused = crib.run(*COMMAND, "--session", "s", "--caller", "alice")
    other = crib.run(*COMMAND, "--session", "s", "--caller", "bob", "--resume")

    assert "\n    --- a.txt\n    +x\n" in paused.stderr
    assert (other.exit_code, "no unfinished run" in other.stderr) == (2, True)
    assert (follow(crib, paused).stdout, Path("a.txt").read_text()) == ("Done.\n", "x")
