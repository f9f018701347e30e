"""Blocking work, from async code."""

from collections.abc import Callable
from functools import partial
from typing import ParamSpec, TypeVar

from toolcrib.concurrency.waiter import AWAITING

P = ParamSpec("P")
T = TypeVar("T")


async def in_thread(function: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
    """`asyncio.to_thread`, on a pool that has no size limit.

    Use it for work that may wait for a lock. With asyncio's few threads all waiting for one, its
    holder could be left with no thread to go on in.
    """
    return await AWAITING.block(partial(function, *args, **kwargs))
