"""One call of a tool, and what a policy can say about it."""

from __future__ import annotations

import itertools
import os
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Literal

if TYPE_CHECKING:
    from pathlib import Path

    from toolcrib.support.context import ToolContext
    from toolcrib.support.masking import Masker
    from toolcrib.toolbox import Toolbox
    from toolcrib.tools.tool import Tool

Decision = Literal["allowed", "approved", "denied", "pending", "replayed"]

_numbers = itertools.count(int.from_bytes(os.urandom(8)))


def _renumber() -> None:
    global _numbers
    _numbers = itertools.count(int.from_bytes(os.urandom(8)))


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_renumber)


def new_call_id() -> str:
    """An id that is unique across processes. It is not a secret."""
    return f"call_{next(_numbers):016x}"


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
        return replace(
            self,
            arguments=masker.arguments(self.arguments, by_key=True),
            reason=masker.text(self.reason),
            parent=self.parent.redacted() if self.parent else None,
        )

    def __repr__(self) -> str:
        arguments = self._masker.arguments(self.arguments, by_key=True)
        return f"<Call {self.id} {self._masker.text(self.tool.name)} {arguments}>"
