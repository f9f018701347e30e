"""Threads for work that blocks. They are not pooled, so no call waits for another's."""

from __future__ import annotations

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from typing import Any, TypeVar

_T = TypeVar("_T")


def in_background(function: Callable[..., None], *arguments: object) -> threading.Thread:
    thread = threading.Thread(target=function, args=arguments, name="toolcrib-child", daemon=True)
    try:
        thread.start()
    except RuntimeError:  # The interpreter is exiting, and starts no more threads.
        thread.run()
    return thread


async def off_the_loop(function: Callable[..., _T], *arguments: object) -> _T:
    """Call a function in a thread. A cancellation waits for it, so that its work can be undone."""
    outcome: Future[_T] = Future()
    outcome.set_running_or_notify_cancel()

    def work() -> None:
        try:
            outcome.set_result(function(*arguments))
        except BaseException as error:
            outcome.set_exception(error)

    in_background(work)
    await outlast(outcome)
    return outcome.result()


async def outlast(future: Future[Any]) -> None:
    """Wait until a running future is done. A cancellation is raised only then."""
    cancelled = None
    while not future.done():
        try:
            with suppress(Exception):  # The caller reads the failure from the future.
                await asyncio.wrap_future(future)
        except asyncio.CancelledError as error:
            cancelled = error
    if cancelled is not None:
        raise cancelled
