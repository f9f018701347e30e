"""One call of a tool, and what a policy can say about it."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

if TYPE_CHECKING:
    from pathlib import Path

    from toolcrib.result import ToolResult
    from toolcrib.support.context import ToolContext
    from toolcrib.support.masking import Masker
    from toolcrib.toolbox import Toolbox
    from toolcrib.tools.tool import Tool

Decision = Literal["allowed", "approved", "denied", "pending", "replayed"]


@dataclass(frozen=True)
class Deny:
    """Stop a call. The model reads `reason`, so offer it an alternative."""

    reason: str


@dataclass(frozen=True)
class Ask:
    """Hold a call until someone approves it. The approver reads `reason`."""

    reason: str


@dataclass(repr=False, eq=False, slots=True)
class Call:
    """A validated call, as hooks, approvers and runners see it. Treat it as read-only.

    Attributes:
        id: Made by toolcrib, because the ids that models send can repeat.
        tool: The definition, with the toolbox's settings applied.
        arguments: The validated values.
        cwd: The toolbox's working directory when the call was made.
        toolbox: The toolbox that was called.
        context: What the tool's `ToolContext` parameter gets. Runners read `root`,
            `protected` and `environ` here.
        parent: The call whose tool made this one.
        decision: What policy and approval came to; None if the call did not get that far.
        reason: Why the call was held or denied, and what its approver said.
    """

    id: str
    tool: Tool
    arguments: dict[str, Any]
    cwd: Path
    toolbox: Toolbox
    context: ToolContext
    _masker: Masker
    parent: Call | None = None
    decision: Decision | None = None
    reason: str = ""

    def to_dict(self) -> dict[str, Any]:
        """The call as JSON data for an approver: only known secret values are masked."""
        return {
            "id": self.id,
            "tool": self._masker.text(self.tool.name),
            "source": self.tool.source,
            "risk": self.tool.risk,
            "runner": self.tool.runner,
            "arguments": self._masker.arguments(self.arguments),
            "cwd": self._masker.text(str(self.cwd)),
            "parent": self.parent.id if self.parent else None,
            "decision": self.decision,
            "reason": self._masker.text(self.reason),
        }

    def redacted(self) -> Call:
        """A copy for logs and traces: values under secret-like keys are masked as well."""
        masker = self._masker.for_observers(self.arguments)
        return Call(
            self.id,
            self.tool,
            masker.arguments(self.arguments, by_key=True),
            self.cwd,
            self.toolbox,
            self.context,
            self._masker,
            self.parent.redacted() if self.parent else None,
            self.decision,
            masker.text(self.reason),
        )

    def __repr__(self) -> str:
        arguments = self._masker.arguments(self.arguments, by_key=True)
        return f"<Call {self.id} {self._masker.text(self.tool.name)} {arguments}>"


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


Approver = Callable[[Call], bool | Deny | Awaitable[bool | Deny]]
Proceed = Callable[[], Awaitable["ToolResult"]]
Middleware = Callable[[Call, Proceed], Awaitable["ToolResult"]]
