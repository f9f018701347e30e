"""Asking the person at the terminal to approve a call."""

from __future__ import annotations

import json
import sys
import threading
from collections.abc import Mapping
from typing import Any

import click

from toolcrib.cli.terminal import clear_progress, printable
from toolcrib.contracts.call import Call, Deny

_one_at_a_time = threading.Lock()
_KEYBOARD = "CONIN$" if sys.platform == "win32" else "/dev/tty"


def has_terminal() -> bool:
    """Whether a person can be asked. Standard input may be a pipe: `respond` reads it."""
    if not sys.stderr.isatty():
        return False
    try:
        return sys.stdin.isatty() or open(_KEYBOARD).close() is None  # type: ignore[func-returns-value]
    except OSError:
        return False


def describe(call: Mapping[str, Any]) -> str:
    """All that a call will do, from its `to_dict()`. Nothing is shortened or left invisible."""
    lines = [f"{call['tool']} (risk {call['risk']}) in {call['cwd']}"]
    if call.get("runner", "inline") != "inline":
        lines[0] += f", by the {call['runner']} runner"
    for name, value in call["arguments"].items():
        lines.append(f"  {name} = {json.dumps(value, ensure_ascii=False)}")
    return "\n".join(map(printable, lines))


def approve_at_terminal(call: Call) -> bool | Deny:
    with _one_at_a_time:
        clear_progress()
        shown = call.to_dict()
        click.echo(f"Approval needed: {printable(shown['reason'])}\n{describe(shown)}", err=True)
        click.echo("Run it? [y/N, or a reason to refuse] ", err=True, nl=False)
        answer = _read_line().strip()
    if answer.lower() in ("y", "yes"):
        return True
    return False if answer.lower() in ("", "n", "no") else Deny(answer)


def _read_line() -> str:
    if sys.stdin.isatty():
        return sys.stdin.readline()
    with open(_KEYBOARD) as keyboard:
        return keyboard.readline()
