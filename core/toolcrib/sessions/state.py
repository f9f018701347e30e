"""What a toolbox and all its views remember between calls."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from toolcrib.concurrency.locks import LockScope
from toolcrib.errors import ToolError
from toolcrib.sessions.records import Items, Records, belongs_to

if TYPE_CHECKING:
    from toolcrib.sessions.approvals import Approvals
    from toolcrib.sessions.journal import Journal

T = TypeVar("T")


class SessionState:
    """A session's records, journal, approvals and working directory.

    Attributes:
        saved: Whether they are in a store. A toolbox with no `session` keeps them in memory.
        cwd: The working directory as this process last set it.
    """

    def __init__(self, records: Records, root: Path | None) -> None:
        self.records = records
        self.saved = records.saved
        self.cwd = self._first_cwd = root or Path.cwd()
        self._root = root

    @cached_property
    def journal(self) -> Journal:
        from toolcrib.sessions.journal import Journal

        return Journal(self.records)

    @cached_property
    def approvals(self) -> Approvals:
        from toolcrib.sessions.approvals import Approvals

        return Approvals(self.records)

    def current_directory(self) -> Path:
        """The working directory, which another process may have moved."""
        if not self.saved:
            return self.cwd
        saved = self.records.get("cwd")
        # The session may have been saved under another root.
        if saved is None or (self._root is not None and not Path(saved).is_relative_to(self._root)):
            return self._first_cwd
        return Path(saved)

    def scope_of(self, name: str, caller: str | None) -> str:
        """A caller's own scope for a response or delegating call that has no idempotency key."""
        if caller is None:
            return name
        # What the first release left unfinished has no caller, and goes on for whoever repeats it.
        if self.saved:
            record = self.journal.scope(name)
            if (record and "caller" not in record) or self.approvals.is_from_format_1(name):
                return name
        return f"{name}/for/{caller}"

    async def access(self, locks: LockScope, function: Callable[[], T]) -> T:
        """Run a function that uses the records, without blocking an event loop on the store."""
        return await locks.run(function) if self.saved else function()

    async def lock(self, locks: LockScope) -> None:
        """Keep other toolboxes and processes out of the session, until `locks` ends."""
        if self.records.lock is not None:
            await self.records.lock.hold(locks)


def check_owner(record: Items | None, caller: str | None) -> None:
    """Refuse the repeat of a keyed call or response that was another caller's."""
    if record is not None and not belongs_to(record, caller):
        message = "This key was used by another caller. Use a new key."
        raise ToolError(message, "invalid_arguments")
