"""The two ways for a run to wait, which let `run` and `arun` share one coroutine."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Coroutine
from typing import Any, Protocol, TypeVar

from toolcrib.support import in_thread

T = TypeVar("T")


class Wait(Protocol):
    async def __call__(
        self, function: Callable[[], T], twin: Callable[[], Awaitable[T]] | None = None
    ) -> T:
        """Given a blocking function and maybe its async twin, run the one that fits."""


async def blocking(function: Callable[[], T], twin: Callable[[], Awaitable[T]] | None = None) -> T:
    return function()


async def awaiting(function: Callable[[], T], twin: Callable[[], Awaitable[T]] | None = None) -> T:
    return await (in_thread(function) if twin is None else twin())


def complete(run: Coroutine[Any, Any, T]) -> T:
    """Under `blocking` nothing suspends, so this needs no event loop, and works inside one."""
    try:
        run.send(None)
    except StopIteration as stop:
        result: T = stop.value
        return result
    raise AssertionError("a blocking run suspended")
