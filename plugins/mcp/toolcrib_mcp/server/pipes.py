"""The process's standard streams, kept for the protocol alone.

The SDK can do this too, but only once the tools are loaded, which may print. And it waits for
input in a thread that Ctrl-C cannot end.
"""

from __future__ import annotations

import asyncio
import os
import select
import sys
import threading
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager, redirect_stdout, suppress
from queue import SimpleQueue

MAX_LINE_BYTES = 16 << 20

_DRAIN_SECONDS = 2
_SELECT_LIMIT = 1024


class Pipes:
    """Lines in and text out, as the SDK's `stdio_server` wants of its two files."""

    def __init__(self, source: int, sink: int) -> None:
        self._source, self._sink = source, sink
        self._outgoing: SimpleQueue[bytes | None] = SimpleQueue()
        self._queued = self._written = 0
        self._writer = threading.Thread(target=self._write_all, name="mcp-stdout", daemon=True)
        self._writer.start()

    async def __aiter__(self) -> AsyncIterator[str]:
        loop = asyncio.get_running_loop()
        incoming: asyncio.Queue[bytes] = asyncio.Queue()

        def read_all() -> None:
            with suppress(RuntimeError):  # The loop has closed.
                for line in self._lines():
                    loop.call_soon_threadsafe(incoming.put_nowait, line)
                loop.call_soon_threadsafe(incoming.put_nowait, b"")

        threading.Thread(target=read_all, name="mcp-stdin", daemon=True).start()
        while line := await incoming.get():
            if not line.isspace():
                yield line.decode("utf-8-sig", errors="replace")

    async def write(self, text: str) -> None:
        message = text.encode()
        if self._written == self._queued and _fits(self._sink, message):
            with suppress(OSError):  # The client has gone, as the reader is about to find.
                os.write(self._sink, message)
        else:  # Waiting for a slow client must not hold up cancellations.
            self._queued += 1
            self._outgoing.put(message)

    async def flush(self) -> None:
        """The writer's thread flushes each message."""

    def drain(self) -> None:
        self._outgoing.put(None)
        self._writer.join(_DRAIN_SECONDS)

    def _lines(self) -> Iterator[bytes]:
        with suppress(OSError), open(self._source, "rb") as source:
            while line := source.readline(MAX_LINE_BYTES):
                yield line  # If it was cut short, it is answered as malformed.
                while line and not line.endswith(b"\n"):
                    line = source.readline(MAX_LINE_BYTES)

    def _write_all(self) -> None:
        with suppress(OSError), open(self._sink, "wb") as sink:
            while (message := self._outgoing.get()) is not None:
                sink.write(message)
                sink.flush()
                self._written += 1


def _fits(sink: int, message: bytes) -> bool:
    """Whether one write takes all of it without waiting."""
    if sys.platform == "win32" or len(message) > select.PIPE_BUF:
        return False
    return sink < _SELECT_LIMIT and bool(select.select([], [sink], [], 0)[1])


@contextmanager
def claimed_pipes() -> Iterator[Pipes]:
    """Take the streams for good: tools and their children read nothing, and write to stderr."""
    pipes = Pipes(os.dup(0), os.dup(1))
    with open(os.devnull, "rb") as nothing:
        os.dup2(nothing.fileno(), 0)
    os.dup2(2, 1)
    try:
        with redirect_stdout(sys.stderr):
            yield pipes
    finally:
        pipes.drain()
