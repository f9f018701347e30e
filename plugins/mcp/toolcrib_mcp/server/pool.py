"""The open toolboxes of an HTTP server's clients."""

from __future__ import annotations

import asyncio
import time
from collections import Counter
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress

from toolcrib import Toolbox, ToolError
from toolcrib.support import in_thread


class Pool:
    """Opens a toolbox for each key on first use, and closes it when it has been idle.

    Args:
        open_toolbox: Makes the toolbox for a key. It may block.
        most: With this many open, the one that has been idle longest makes room.
    """

    def __init__(self, open_toolbox: Callable[[str], Toolbox], most: int | None = None) -> None:
        self._open_toolbox = open_toolbox
        self._most = most
        self._toolboxes: dict[str, asyncio.Task[Toolbox]] = {}
        self._last_used: dict[str, float] = {}
        self._users: Counter[str] = Counter()
        self._closing: set[asyncio.Task[None]] = set()

    @property
    def busy(self) -> list[str]:
        return list(self._users)

    @contextmanager
    def occupy(self, key: str) -> Iterator[None]:
        """Keep a key from being idle, whether or not it has a toolbox yet."""
        self._users[key] += 1
        try:
            yield
        finally:
            self._users[key] -= 1
            if not self._users[key]:
                del self._users[key]
            if key in self._toolboxes:
                self._last_used[key] = time.monotonic()

    @asynccontextmanager
    async def use(self, key: str) -> AsyncIterator[Toolbox]:
        with self.occupy(key):
            if key not in self._toolboxes:
                self._make_room()
                opening = in_thread(self._open_toolbox, key)
                self._toolboxes[key] = asyncio.create_task(opening)
            try:
                toolbox = await asyncio.shield(self._toolboxes[key])
            except (ToolError, ValueError) as error:
                self.discard(key)
                raise ToolError(f"The tools could not be set up: {error}") from None
            yield toolbox

    def discard(self, key: str) -> None:
        """Start closing a key's toolbox, if it has one."""
        self._last_used.pop(key, None)
        if (opening := self._toolboxes.pop(key, None)) is not None:
            closing = asyncio.create_task(_close(opening))
            self._closing.add(closing)
            closing.add_done_callback(self._closing.discard)

    def expire(self, idle_seconds: float) -> None:
        cutoff = time.monotonic() - idle_seconds
        for key in self._idle():
            if self._last_used[key] < cutoff:
                self.discard(key)

    async def aclose(self) -> None:
        for key in list(self._toolboxes):
            self.discard(key)
        await asyncio.gather(*self._closing)

    def _idle(self) -> list[str]:
        return [key for key in self._last_used if key not in self._users]

    def _make_room(self) -> None:
        if self._most is not None and len(self._toolboxes) >= self._most:
            if not (idle := self._idle()):
                raise ToolError("The server is busy with too many clients. Try again shortly.")
            self.discard(min(idle, key=self._last_used.__getitem__))


async def _close(opening: asyncio.Task[Toolbox]) -> None:
    with suppress(ToolError, ValueError):  # It never opened, and its client has been told.
        await (await opening).aclose()
