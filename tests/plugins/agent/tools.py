"""Tools whose effects are files in the current folder, so that any process can see them."""

import os
import signal
import sys
from contextlib import suppress
from pathlib import Path

from tests.polling import wait_until
from toolcrib import Tool, ToolContext
from toolcrib.support import run_process


def _add(a: int, b: int) -> int:
    """Add two numbers."""
    return a + b


def _note(text: str, password: str = "") -> str:
    """Write a line."""
    with open("notes.txt", "a") as file:
        file.write(f"{text}\n")
    return f"noted {text}"


def _crash() -> None:
    """Take effect, and die."""
    _note("crash")
    os.kill(os.getpid(), signal.SIGKILL)


async def _linger(name: str) -> None:
    """Keep a child process running."""
    code = f"import os, time; open('{name}.pid', 'w').write(str(os.getpid())); time.sleep(120)"
    await run_process([sys.executable, "-c", code], env={}, timeout=120)


def _talk(context: ToolContext) -> str:
    """Emit a line, and go on until it has been heard."""
    context.emit("Still working\n")
    wait_until(Path("heard").exists, "the line to be heard")
    return "finished"


def _preview_of_write(path: str, text: str) -> str:
    return f"--- {path}\n+{text}"


def _write(context: ToolContext, path: str, text: str) -> str:
    """Write a file."""
    context.path(path, write=True).write_text(text)
    return "written"


add = Tool("add", function=_add, risk=0, read_only=True)
note = Tool("note", function=_note)
crash = Tool("crash", function=_crash, risk=0)
linger = Tool("linger", function=_linger, risk=0, read_only=True)
write = Tool("write", function=_write, preview=_preview_of_write)
talk = Tool("talk", function=_talk, risk=0)


def notes():
    return Path("notes.txt").read_text().splitlines() if Path("notes.txt").exists() else []


def wait_for_lingering(parent, pid_files):
    """Wait until `linger` has started each of its processes. `parent` must last that long."""

    def have_started():
        assert parent.poll() is None
        return all(file.exists() and file.read_text() for file in pid_files)

    wait_until(have_started, "the lingering processes to start")


def survivors(pid_files):
    """Which of `linger`'s processes were still running. None is, afterwards."""
    found = []
    for file in pid_files:
        with suppress(ProcessLookupError):
            os.kill(int(file.read_text()), signal.SIGKILL)
            found.append(file.stem)
    return found
