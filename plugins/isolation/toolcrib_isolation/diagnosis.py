"""Faults in a definition, and which runners work on this machine."""

from __future__ import annotations

import os
import subprocess
import sys
from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING

from toolcrib import Problem, ToolError

if TYPE_CHECKING:
    from toolcrib import Tool


def tool_problems(tool: Tool) -> Iterator[Problem]:
    if os.name != "posix":
        return
    from toolcrib_isolation.environments import requirement_fault

    for fault in filter(None, map(requirement_fault, tool.requirements)):
        yield Problem("bad-requirement", fault)
    if (tool.with_files or tool.with_volumes) and tool.runner != "container":
        message = "Only the container runner gives it with_files and with_volumes."
        yield Problem("needs-container", message, "Declare an image.")
    if tool.content is not None:
        from toolcrib_isolation.scripts.template import template_of

        yield from template_of(tool).problems


def runner_reports() -> Iterator[Problem]:
    if os.name != "posix":
        yield Problem("no-runners", "The runners need Linux or macOS.", "Use WSL.", "warning")
        return
    probes: dict[str, Callable[[], str]] = {
        "process": _process,
        "venv": _venv,
        "sandbox": _sandbox,
        "container": _container,
    }
    for name, probe in probes.items():
        try:
            message = f"The {name} runner works, with {probe()}."
        except ToolError as error:
            fault = f"The {name} runner does not work here."
            yield Problem(f"runner-{name}", fault, error.message, "warning")
        else:
            yield Problem(f"runner-{name}", message, severity="info")


def _process() -> str:
    return _output([sys.executable, "--version"], "Run toolcrib from a Python installation.")


def _venv() -> str:
    from toolcrib_isolation.environments import find_uv

    return _output([find_uv(), "--version"], "Run: pip install --force-reinstall uv")


def _sandbox() -> str:
    from toolcrib_isolation.runners.sandbox import NAMESPACES_FIX, bare_sandbox

    words = bare_sandbox()
    _output([*words, "/bin/sh", "-c", ":"], NAMESPACES_FIX)
    return _output([words[0], "--version"], "Install bubblewrap again.")


def _container() -> str:
    from toolcrib_isolation.runners.container import engine_environment, find_engine

    engine = find_engine()
    _output(
        [engine, "ps", "--quiet"], "Start it, and let this user reach it.", engine_environment()
    )
    return _output([engine, "--version"], "Install it again.")


def _output(command: list[str], fix: str, env: Mapping[str, str] | None = None) -> str:
    try:
        done = subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, timeout=30, env=env, check=False
        )
    except subprocess.TimeoutExpired:
        raise ToolError(f"{command[0]} did not answer. {fix}") from None
    except OSError as error:
        raise ToolError(f"{command[0]} did not start: {error}. {fix}") from None
    if done.returncode:
        said = done.stderr.decode(errors="replace").strip()
        raise ToolError(f"{command[0]} said: {said} {fix}")
    return done.stdout.decode(errors="replace").strip()
