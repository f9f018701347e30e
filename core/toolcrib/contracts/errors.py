"""The exceptions that cross the public API."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Literal, get_args

if TYPE_CHECKING:
    from toolcrib.contracts.call import Call

ErrorKind = Literal[
    "unknown_tool",
    "invalid_arguments",
    "denied",
    "approval_required",
    "not_configured",
    "timeout",
    "failed",
    "invalid_output",
    "interrupted",
]
_KINDS = get_args(ErrorKind)


class ToolError(Exception):
    """A call that did not succeed. Raise it in a tool; read it as `ToolResult.error`.

    The model reads `message`, so say what went wrong and what to send instead.
    """

    def __init__(self, message: str, kind: ErrorKind = "failed") -> None:
        if kind not in _KINDS:
            raise ValueError(f"{kind!r} is not an error kind. Use one of: {', '.join(_KINDS)}.")
        super().__init__(message)
        self.message = str(message)
        self.kind: ErrorKind = kind
        # Lets the id of a waiting call travel up through the tools that delegated to it.
        self._pending_id: str | None = None


class ArgumentsError(ToolError, ValueError):
    """Arguments that a tool does not accept."""

    def __init__(self, message: str) -> None:
        super().__init__(message, "invalid_arguments")


class DefinitionError(ToolError, ValueError):
    """A tool that is written wrongly, or cannot be loaded."""

    def __init__(self, message: str) -> None:
        super().__init__(message, "not_configured")


class ApprovalRequired(Exception):
    """`Toolbox.respond` stopped at calls that wait for a decision.

    Pass the id of each of `calls` to `Toolbox.resolve`, then repeat the `respond`.
    """

    def __init__(self, calls: Sequence[Call]) -> None:
        super().__init__(calls)
        self.calls = list(calls)

    def __str__(self) -> str:
        waiting = ", ".join(f"{call.tool.name} ({call.id})" for call in self.calls)
        return f"Waiting for approval: {waiting}. Resolve each call, then respond again."


def describe_exception(error: BaseException) -> str:
    """The type and message of an exception, or of each one in a group."""
    if isinstance(error, BaseExceptionGroup):
        return "; ".join(describe_exception(inner) for inner in error.exceptions)
    try:
        message = str(error)
    except Exception:
        message = ""
    return f"{type(error).__name__}: {message}" if message else type(error).__name__


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    """A sentence, with a leading space, that names the closest choices; or nothing."""
    from difflib import get_close_matches

    close = get_close_matches(word[:200], list(choices), n=3)
    return f" Did you mean {' or '.join(map(repr, close))}?" if close else ""


def how_to_install(plugin: str) -> str:
    """The start of a sentence. None is on an index, where its name might be a stranger's."""
    return f"Install toolcrib-{plugin} (in a checkout, `pip install ./plugins/{plugin}`)"
