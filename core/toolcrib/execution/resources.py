"""What a toolbox must close."""

from __future__ import annotations

import logging
import sys
import threading
import weakref
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

from toolcrib.contracts.errors import describe_exception
from toolcrib.execution.waiting import BLOCKING, Waiter, drive, start_thread
from toolcrib.support.masking import Masker

_log = logging.getLogger("toolcrib")


class _Closer(NamedTuple):
    sync: Callable[[], Any]
    awaited: Callable[[], Any]
    # The caller made it, and may use it after a toolbox that it never closed is collected.
    borrowed: bool


class Resources:
    """Closes each thing once, newest first. A toolbox that is dropped or left open closes too."""

    def __init__(self, holder: object, masker: Masker, parent: Resources | None = None) -> None:
        self.closed = False
        self._views: weakref.WeakSet[Resources] | None = None
        if parent is not None:
            parent._views = weakref.WeakSet() if parent._views is None else parent._views
            parent._views.add(self)
            self.closed = parent.closed
        self._holder = weakref.ref(holder)
        self._masker = masker
        self._closers: list[_Closer] = []
        self._safety_net: Any = None

    def add(
        self,
        close: Callable[[], Any],
        aclose: Callable[[], Any] | None = None,
        borrowed: bool = False,
    ) -> None:
        if self._safety_net is None and (holder := self._holder()) is not None:
            self._safety_net = weakref.finalize(holder, self._close_abandoned)
        self._closers.append(_Closer(close, aclose or close, borrowed))

    async def close(self, waiter: Waiter) -> None:
        self.closed = True
        if self._safety_net is not None:
            self._safety_net.detach()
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
            # The collector interrupts any code, which may hold a lock that closing needs.
            start_thread(lambda: drive(self.close(BLOCKING)))
