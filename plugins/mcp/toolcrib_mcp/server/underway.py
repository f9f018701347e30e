"""The calls that an HTTP server is running, so that each is answered when it stops."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

import anyio

from toolcrib import ToolError

T = TypeVar("T")


class Underway:
    def __init__(self) -> None:
        self._calls: dict[anyio.CancelScope, asyncio.Event] = {}
        self._stopping = False

    async def run(self, call: Callable[..., Awaitable[T]], *arguments: Any) -> T:
        if self._stopping:
            raise ToolError("The server is stopping, and nothing ran. Make the call again.")
        with anyio.CancelScope() as scope:
            self._calls[scope] = asyncio.Event()
            try:
                return await call(*arguments)
            finally:
                self._calls.pop(scope).set()
        raise ToolError(
            "The server stopped during this call, which may have taken effect: check before "
            "repeating it.",
            "interrupted",
        )

    def interrupt(self) -> None:
        self._stopping = True
        for scope in self._calls:
            scope.cancel()

    async def end(self) -> None:
        """Interrupt the calls, and wait for their tools to clean up."""
        self.interrupt()
        for ended in list(self._calls.values()):
            await ended.wait()
