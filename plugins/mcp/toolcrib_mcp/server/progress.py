"""A tool's progress, as notifications."""

from __future__ import annotations

import asyncio
import math
from collections import deque
from contextlib import suppress

from mcp.server.session import ServerSession

_MOST_WAITING = 100


class ProgressRelay:
    """Sends reports from any thread, in order. If the client lags, the oldest are dropped."""

    def __init__(self, session: ServerSession) -> None:
        self._session = session
        self._loop = asyncio.get_running_loop()
        self._waiting: deque[tuple[float, float | None, str]] = deque(maxlen=_MOST_WAITING)
        self._sender: asyncio.Task[None] | None = None
        self._woken = False
        self._stopped = False
        self._last = -math.inf

    def report(self, done: float, total: float | None, message: str) -> None:
        if math.isfinite(done):
            known = total is not None and math.isfinite(total)
            self._waiting.append((done, total if known else None, message))
            if not self._woken:
                self._woken = True
                with suppress(RuntimeError):  # The server has stopped.
                    self._loop.call_soon_threadsafe(self._wake)

    async def flush(self) -> None:
        """Wait until all is sent, because none may follow the result."""
        self._wake()
        if self._sender is not None:
            await self._sender

    def stop(self) -> None:
        self._stopped = True
        if self._sender is not None:
            self._sender.cancel()

    def _wake(self) -> None:
        self._woken = False
        if self._waiting and not self._stopped and (self._sender is None or self._sender.done()):
            self._sender = self._loop.create_task(self._send())

    async def _send(self) -> None:
        while self._waiting:
            done, total, message = self._waiting.popleft()
            # The protocol wants each figure higher than the last, even if only the message is new.
            self._last = done if done > self._last else math.nextafter(self._last, math.inf)
            await self._session.report_progress(self._last, total, message or None)
