"""What a toolbox and all its views have in common."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from toolcrib.contracts.extensions import Store
from toolcrib.execution.turns import Turns
from toolcrib.execution.waiting import Waiter
from toolcrib.sessions.records import Records
from toolcrib.sessions.stores import default_path, open_store, sqlite_files
from toolcrib.support.masking import Masker
from toolcrib.support.paths import spellings

if TYPE_CHECKING:
    from toolcrib.sessions.approvals import Approvals
    from toolcrib.sessions.journal import Journal

T = TypeVar("T")


class Protected:
    """The paths that tools must not write. The default store is always among them."""

    def __init__(self) -> None:
        self.paths: frozenset[Path] = frozenset()

    def __iter__(self) -> Iterator[Path]:
        default = {file for path in spellings(default_path()) for file in sqlite_files(path)}
        return iter(sorted(self.paths | default))


class Shared:
    def __init__(
        self,
        root: Path | None,
        environ: Mapping[str, str],
        app: Any,
        store: Store | None,
        session: str | None,
    ) -> None:
        self.root = root
        self.environ = environ
        self.app = app
        self.masker = Masker(environ)
        self.records = Records(store, session)
        self.protected = Protected()
        self.turns = Turns()
        self.cwd = self._start = root or Path.cwd()

    @cached_property
    def journal(self) -> Journal:
        from toolcrib.sessions.journal import Journal

        return Journal(self.records)

    @cached_property
    def approvals(self) -> Approvals:
        from toolcrib.sessions.approvals import Approvals

        return Approvals(self.records, self.journal)

    def current_directory(self) -> Path:
        if not self.records.saved:
            return self.cwd
        saved = self.records.get("cwd")
        # The session may have been saved under another root.
        if saved is None or (self.root is not None and not Path(saved).is_relative_to(self.root)):
            return self._start
        return Path(saved)

    async def io(self, waiter: Waiter, function: Callable[[], T]) -> T:
        """Use the records, without blocking an event loop on a store."""
        return await waiter.block(function) if self.records.saved else function()

    async def hold_session(self, waiter: Waiter, held: ExitStack) -> None:
        """Keep other processes out of the session until `held` closes."""
        if self.records.saved:
            await waiter.block(self.records.acquire, undo=self.records.release)
            held.callback(self.records.release)

    def end_scope(self, scope: str, forget: bool = True) -> dict[str, Any]:
        """The items to save when a response or a delegating call has been answered in full."""
        forgotten = self.journal.forgotten(scope) if forget else {}
        return {**forgotten, **self.approvals.withdrawn(scope)}


def checked_root(root: str | os.PathLike[str] | None) -> Path | None:
    if root is None:
        return None
    resolved = Path(os.path.realpath(os.path.expanduser(root)))
    if not resolved.is_dir():
        raise ValueError(f"The root {resolved} is not a folder. Create it, or choose another.")
    return resolved


def checked_store(
    store: str | os.PathLike[str] | Store | None, session: str | None
) -> Store | None:
    if session is not None and not (isinstance(session, str) and session and session.isprintable()):
        raise ValueError("A session's name must be printable text, and not empty.")
    if store is None and session is None:
        return None
    if store is None or isinstance(store, str | os.PathLike):
        return open_store(store)
    if not isinstance(store, Store):
        raise ValueError(f"store must be a URL, a path or a Store, not {type(store).__name__}.")
    return store
