"""The two ways to wait, which let sync and async calls share one path.

The path is a coroutine. Under `BLOCKING` nothing in it ever suspends, so `drive` runs it to
its end with no event loop. Under `AWAITING` it is an ordinary coroutine.
"""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from contextlib import suppress
from contextvars import ContextVar
from time import monotonic
from typing import TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING:
    from concurrent.futures import Future

T = TypeVar("T")
Step = Coroutine[Any, Any, T]
# A running coroutine's future, and the way to cancel it.
_Coroutine = tuple["Future[Any]", Callable[[], None]]

# How long an interrupted async tool gets to clean up.
_GRACE_SECONDS = 10

# Ctrl-C reaches only the main thread, so steps that run beside it list their coroutines here.
_beside: ContextVar[list[_Coroutine] | None] = ContextVar("toolcrib_beside", default=None)


class TimedOut(Exception):
    """The toolbox's own timeout, as opposed to a `TimeoutError` that a tool raised."""


def drive(step: Step[T]) -> T:
    try:
        step.send(None)
    except StopIteration as stop:
        return stop.value  # type: ignore[no-any-return]
    raise AssertionError("a blocking call suspended")


def start_thread(function: Callable[[], T]) -> Future[T]:
    from toolcrib.execution.workers import in_thread

    return in_thread(function)


class Waiter(ABC):
    @abstractmethod
    async def wait(self, future: Future[Any], timeout: float | None = None) -> bool:
        """Wait for a future, and say whether it is done. Giving up leaves it running."""

    @abstractmethod
    async def block(self, function: Callable[[], T], undo: Callable[[], None] | None = None) -> T:
        """Run a blocking function.

        If the caller is cancelled meanwhile, the function is seen to its end; or, given an
        `undo`, it is left to end by itself and is then undone.
        """

    @abstractmethod
    async def run(self, start: Callable[[], Awaitable[T]], timeout: float | None = None) -> T:
        """Run a coroutine, and cancel it at the timeout."""

    @abstractmethod
    async def gather(self, starts: Sequence[Callable[[], Step[T]]]) -> list[T]:
        """Run steps of the path side by side."""


class _Blocking(Waiter):
    async def wait(self, future: Future[Any], timeout: float | None = None) -> bool:
        # In slices: Python never wakes for a Ctrl-C that lands just as it starts to block.
        deadline = math.inf if timeout is None else monotonic() + timeout
        while not future.done() and (left := deadline - monotonic()) > 0:
            with suppress(TimeoutError):
                future.exception(min(left, 0.5))
        return future.done()

    async def block(self, function: Callable[[], T], undo: Callable[[], None] | None = None) -> T:
        return function()

    async def run(self, start: Callable[[], Awaitable[T]], timeout: float | None = None) -> T:
        from toolcrib.execution.workers import on_loop

        future, cancel = on_loop(lambda: _limited(start, timeout))
        if (beside := _beside.get()) is not None:
            beside.append((future, cancel))
        await self._finish([future], [(future, cancel)])
        return future.result()

    async def gather(self, starts: Sequence[Callable[[], Step[T]]]) -> list[T]:
        from functools import partial

        outer = _beside.get()
        coroutines = [] if outer is None else outer

        def complete(start: Callable[[], Step[T]]) -> T:
            _beside.set(coroutines)
            return drive(start())

        futures = [start_thread(partial(complete, start)) for start in starts]
        await self._finish(futures, coroutines)
        return [future.result() for future in futures]

    async def _finish(self, futures: list[Future[Any]], coroutines: list[_Coroutine]) -> None:
        try:
            for future in futures:
                await self.wait(future)
        except BaseException:  # Ctrl-C: let the tools end their child processes.
            for _, cancel in coroutines:
                cancel()
            for future, _ in coroutines:
                await self.wait(future, _GRACE_SECONDS)
            raise


class _Awaiting(Waiter):
    async def wait(self, future: Future[Any], timeout: float | None = None) -> bool:
        import asyncio

        loop = asyncio.get_running_loop()
        woken = loop.create_future()

        def wake() -> None:
            if not woken.done():
                woken.set_result(None)

        def wake_from_thread(_: object) -> None:
            with suppress(RuntimeError):  # The loop has closed since.
                loop.call_soon_threadsafe(wake)

        future.add_done_callback(wake_from_thread)
        alarm = None if timeout is None else loop.call_later(timeout, wake)
        try:
            await woken
        finally:
            if alarm is not None:
                alarm.cancel()
        return future.done()

    async def block(self, function: Callable[[], T], undo: Callable[[], None] | None = None) -> T:
        future = start_thread(function)
        try:
            await self.wait(future)
        except BaseException:
            if undo is None:
                future.exception()
            else:
                future.add_done_callback(lambda done: done.exception() or undo())
            raise
        return future.result()

    async def run(self, start: Callable[[], Awaitable[T]], timeout: float | None = None) -> T:
        return await _limited(start, timeout)

    async def gather(self, starts: Sequence[Callable[[], Step[T]]]) -> list[T]:
        import asyncio

        async with asyncio.TaskGroup() as group:
            tasks = [group.create_task(start()) for start in starts]
        return [task.result() for task in tasks]


async def _limited(start: Callable[[], Awaitable[T]], timeout: float | None) -> T:
    if timeout is None:
        return await start()
    import asyncio

    limit = asyncio.timeout(timeout)
    try:
        async with limit:
            return await start()
    except TimeoutError:
        if limit.expired():
            raise TimedOut from None
        raise


BLOCKING: Waiter = _Blocking()
AWAITING: Waiter = _Awaiting()
