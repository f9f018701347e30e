"""Locks that threads and tasks can queue for together."""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Hashable
from contextlib import ExitStack
from typing import TYPE_CHECKING

from toolcrib.execution.waiting import Waiter

if TYPE_CHECKING:
    from concurrent.futures import Future


class Turns:
    """One first-come, first-served lock for each name. A free one takes no memory."""

    def __init__(self) -> None:
        self._mutex = threading.Lock()
        self._queues: dict[Hashable, deque[Future[None]]] = {}

    async def take(self, name: Hashable, waiter: Waiter, held: ExitStack) -> None:
        """Wait for the lock, and keep it until `held` closes."""
        turn = self._join(name)
        if turn is not None:
            try:
                await waiter.wait(turn)
            except BaseException:
                if not turn.cancel():  # It came just as the caller gave up.
                    self._pass_on(name)
                raise
        held.callback(self._pass_on, name)

    def _join(self, name: Hashable) -> Future[None] | None:
        with self._mutex:
            if name not in self._queues:
                self._queues[name] = deque()
                return None
            from concurrent.futures import Future

            turn: Future[None] = Future()
            self._queues[name].append(turn)
            return turn

    def _pass_on(self, name: Hashable) -> None:
        with self._mutex:
            queue = self._queues[name]
            while queue:
                turn = queue.popleft()
                if turn.set_running_or_notify_cancel():
                    turn.set_result(None)
                    return
            del self._queues[name]
