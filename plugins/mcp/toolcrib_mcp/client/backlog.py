"""A limit on a server's own requests, such as pings, that wait for their replies.

The SDK starts a task for each. A server that sends them faster than it reads the replies would
otherwise fill the memory.
"""

from __future__ import annotations

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any, Self

from mcp import types

_MOST_UNANSWERED = 100


@asynccontextmanager
async def with_bounded_backlog(transport: Any) -> AsyncIterator[tuple[Any, Any]]:
    """The same transport, less the requests that come while too many are unanswered."""
    async with transport as (incoming, outgoing):
        reader = _Reader(incoming)
        yield reader, _Writer(outgoing, reader)


class _Wrapper:
    def __init__(self, stream: Any) -> None:
        self._stream = stream

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    async def __aenter__(self) -> Self:
        await self._stream.__aenter__()
        return self

    async def __aexit__(self, *details: object) -> Any:
        return await self._stream.__aexit__(*details)


class _Reader(_Wrapper):
    unanswered = 0

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Any:
        while True:
            item = await anext(self._stream)
            if not isinstance(getattr(item, "message", None), types.JSONRPCRequest):
                return item
            if self.unanswered < _MOST_UNANSWERED:
                self.unanswered += 1
                return item


class _Writer(_Wrapper):
    def __init__(self, stream: Any, reader: _Reader) -> None:
        super().__init__(stream)
        self._reader = reader

    async def send(self, item: Any) -> None:
        try:
            await self._stream.send(item)
        finally:
            if isinstance(item.message, types.JSONRPCResponse | types.JSONRPCError):
                self._reader.unanswered -= 1
