"""What a toolbox and all its views remember between calls."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from toolcrib.concurrency.locks import LockScope
from toolcrib.sessions.records import Records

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

    async def access(self, locks: LockScope, function: Callable[[], T]) -> T:
        """Run a function that uses the records, without blocking an event loop on the store."""
        return await locks.run(function) if self.saved else function()

    async def lock(self, locks: LockScope) -> None:
        """Keep other toolboxes and processes out of the session, until `locks` ends."""
        if self.records.lock is not None:
            await self.records.lock.hold(locks)
