"""Tools whose effects are files in the current folder, so that any process can see them."""

import os
import signal
import sys
import textwrap
from pathlib import Path
from typing import Any

from toolcrib import Tool, ToolError
from toolcrib.support import run_process


def _echo(value: Any = None) -> Any:
    """Give the value back."""
    return value


def _note(text: str) -> str:
    """Write a line."""
    with open("notes.txt", "a") as file:
        file.write(f"{text}\n")
    return text


def _flaky(failures: int) -> str:
    """Fail the first few times."""
    _note("try")
    if notes().count("try") <= failures:
        raise ToolError("Not yet.")
    return "at last"


def _crash() -> str:
    """Take effect, and the first time die."""
    _note("crash")
    if notes().count("crash") == 1:
        os.kill(os.getpid(), signal.SIGKILL)
    return "survived"


async def _linger(name: str) -> None:
    """Keep a child process running."""
    code = f"import os, time; open('{name}.pid', 'w').write(str(os.getpid())); time.sleep(120)"
    await run_process([sys.executable, "-c", code], env={}, timeout=120)


echo = Tool("echo", function=_echo, risk=0, read_only=True)
note = Tool("note", function=_note, risk=0)
send = Tool("send", function=_note, risk=1)
flaky = Tool("flaky", function=_flaky, risk=0)
crash = Tool("crash", function=_crash, risk=0)
peek = Tool("peek", function=_crash, risk=0, read_only=True)
linger = Tool("linger", function=_linger, risk=0, read_only=True)

TOOLS = [echo, note, send, flaky, crash, peek, linger]


def notes():
    return Path("notes.txt").read_text().splitlines() if Path("notes.txt").exists() else []


def save(text, name="flow.toml"):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_text(textwrap.dedent(text), encoding="utf-8")
    return name
