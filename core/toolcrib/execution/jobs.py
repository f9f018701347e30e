"""One call on its way along the path."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from toolcrib.contracts.call import Call, Deny
from toolcrib.contracts.extensions import Progress
from toolcrib.discovery.hooks import Hooks
from toolcrib.execution.shared import Shared
from toolcrib.execution.slots import Slot
from toolcrib.execution.waiting import Waiter

Approver = Callable[[Call], bool | Deny | Awaitable[bool | Deny]]


@dataclass(eq=False)
class Job:
    """A call, and what the path needs to know besides.

    Attributes:
        given: The arguments before validation.
        key: The caller's key, led by its scope.
        scope: The response or delegating call that it is a part of.
        refused: Whether a recorded decision said no.
    """

    call: Call
    given: Any
    slot: Slot
    shared: Shared
    hooks: Hooks
    waiter: Waiter
    parent: Job | None
    key: str | None
    scope: str | None
    approve: Approver | None
    progress: Progress | None
    refused: bool = False
    ended: bool = False

    @cached_property
    def fingerprint(self) -> str:
        """Stands for the tool and the validated arguments."""
        from toolcrib.sessions.fingerprints import digest

        tool, arguments = self.call.tool, self.call.arguments
        if tool._arguments.makes_up_defaults:  # A repeat would never match its validated form.
            from toolcrib.validation.parsing import as_text, parse

            is_python = isinstance(self.given, Mapping)
            arguments = self.given if is_python else parse(as_text(self.given))
        return digest(tool.source, tool.name, arguments)

    @cached_property
    def own_scope(self) -> str | None:
        """For a delegating call, the scope of the keys inside it: the same on each repeat."""
        if not self.call.tool.delegates:
            return None
        return self.key or f"{self.scope or 'run'}/{self.fingerprint}"

    def ancestors(self) -> Iterator[Job]:
        job = self.parent
        while job is not None:
            yield job
            job = job.parent


running: ContextVar[Job | None] = ContextVar("toolcrib_running", default=None)
