"""A tool's progress and output, as notifications."""

from __future__ import annotations

import asyncio
import math
import threading
from collections import deque
from contextlib import suppress
from typing import NamedTuple

from mcp.server.session import ServerSession

from toolcrib import Event

_MOST_WAITING = 100
_LONGEST_OUTPUT = 10_000


class _Report(NamedTuple):
    """Progress, or with no `done`, a piece of output."""

    message: str
    done: float | None = None
    total: float | None = None


class ProgressRelay:
    """Sends reports from any thread, in order. If the client lags, the oldest are dropped."""

    def __init__(self, session: ServerSession) -> None:
        self._session = session
        self._loop = asyncio.get_running_loop()
        self._waiting: deque[_Report] = deque()
        self._left_out = 0
        self._lock = threading.Lock()
        self._sender: asyncio.Task[None] | None = None
        self._woken = False
        self._stopped = False
        self._last = -math.inf
        self._total: float | None = None

    def report(self, done: float, total: float | None, message: str) -> None:
        if math.isfinite(done):
            known = total is not None and math.isfinite(total)
            with self._lock:
                self._add(_Report(message, done, total if known else None))

    def pass_output(self, event: Event) -> None:
        """Take an event of the call. Its text is masked already, so it may be cut anywhere."""
        if event.type != "output":
            return
        with self._lock:
            text = event.data["text"]
            if self._waiting and self._waiting[-1].done is None:
                text = self._waiting.pop().message + text
            for start in range(0, len(text), _LONGEST_OUTPUT):
                self._add(_Report(text[start : start + _LONGEST_OUTPUT]))

    async def flush(self) -> None:
        """Wait until all is sent, because none may follow the result."""
        self._wake()
        if self._sender is not None:
            await self._sender

    def stop(self) -> None:
        self._stopped = True
        if self._sender is not None:
            self._sender.cancel()

    def _add(self, report: _Report) -> None:
        self._waiting.append(report)
        if len(self._waiting) > _MOST_WAITING:
            dropped = self._waiting.popleft()
            self._left_out += len(dropped.message) if dropped.done is None else 0
        if not self._woken:
            self._woken = True
            with suppress(RuntimeError):  # The server has stopped.
                self._loop.call_soon_threadsafe(self._wake)

    def _next(self) -> _Report | None:
        with self._lock:
            if count := self._left_out:
                self._left_out = 0
                return _Report(f"\n[... {count:,} characters left out ...]\n")
            return self._waiting.popleft() if self._waiting else None

    def _wake(self) -> None:
        self._woken = False
        if self._waiting and not self._stopped and (self._sender is None or self._sender.done()):
            self._sender = self._loop.create_task(self._send())

    async def _send(self) -> None:
        while (report := self._next()) is not None:
            if report.done is not None:
                self._total = report.total
            done = report.done or 0.0
            # The protocol wants each figure higher than the last, even if only the message is new.
            self._last = done if done > self._last else math.nextafter(self._last, math.inf)
            await self._session.report_progress(self._last, self._total, report.message or None)
