"""What a toolbox must close."""

from __future__ import annotations

import logging
import sys
import threading
import weakref
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

from toolcrib.concurrency.waiter import BLOCKING, Waiter, drive, start_thread
from toolcrib.errors import describe_exception
from toolcrib.support.masking import Masker

_log = logging.getLogger("toolcrib")


class _Closer(NamedTuple):
    sync: Callable[[], Any]
    awaited: Callable[[], Any]
    # The caller made the object, and may still use it after an unclosed toolbox is collected.
    borrowed: bool


class Cleanup:
    """Closes each thing once, newest first. A toolbox that is dropped or left open closes too."""

    def __init__(self, toolbox: object, masker: Masker) -> None:
        self.closed = False
        self._toolbox = weakref.ref(toolbox)
        self._masker = masker
        self._closers: list[_Closer] = []
        self._views: weakref.WeakSet[Cleanup] | None = None
        self._finalizer: weakref.finalize[[], object] | None = None

    def for_view(self, view: object) -> Cleanup:
        """The clean-up of a view, which also runs when this one does."""
        cleanup = Cleanup(view, self._masker)
        cleanup.closed = self.closed
        if self._views is None:
            self._views = weakref.WeakSet()
        self._views.add(cleanup)
        return cleanup

    def add(
        self,
        close: Callable[[], Any],
        aclose: Callable[[], Any] | None = None,
        borrowed: bool = False,
    ) -> None:
        if self._finalizer is None and (toolbox := self._toolbox()) is not None:
            self._finalizer = weakref.finalize(toolbox, self._close_abandoned)
        self._closers.append(_Closer(close, aclose or close, borrowed))

    async def close(self, waiter: Waiter) -> None:
        self.closed = True
        if self._finalizer is not None:
            self._finalizer.detach()
        for view in list(self._views or ()):
            await view.close(waiter)
        while self._closers:
            with suppress(IndexError):  # Another thread is closing too.
                await self._run(self._closers.pop(), waiter)

    async def _run(self, closer: _Closer, waiter: Waiter) -> None:
        try:
            outcome = await waiter.block(closer.sync if waiter is BLOCKING else closer.awaited)
            if hasattr(outcome, "__await__"):
                await waiter.run(lambda: outcome)
        except Exception as error:
            _log.warning("Closing failed: %s", self._masker.text(describe_exception(error)))

    def _close_abandoned(self) -> None:
        self._closers = [closer for closer in self._closers if not closer.borrowed]
        if sys.is_finalizing() or not threading.main_thread().is_alive():
            drive(self.close(BLOCKING))
        elif self._closers:
            # The garbage collector interrupts any code, which may hold a lock that closing needs.
            start_thread(lambda: drive(self.close(BLOCKING)))
