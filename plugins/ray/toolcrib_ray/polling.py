"""Collecting replies in batches.

Ray announces each result on the thread that also sends out tasks, and takes the GIL to do it.
With many calls in flight, that costs about as much as the tasks themselves.
"""

from __future__ import annotations

import asyncio
from typing import Any

from toolcrib_ray.library import if_connected, ray

# A look takes longer the more there are to look at, so the pause grows with them.
_PAUSE_SECONDS_EACH = 50e-6
_LEAST_PAUSE_SECONDS = 0.005

_Batch = dict[Any, "asyncio.Future[bytes | None]"]
_batches: dict[asyncio.AbstractEventLoop, _Batch] = {}


async def collect(reference: Any) -> bytes | None:
    """A task's reply; or None if something went wrong, and it must be asked for by itself."""
    loop = asyncio.get_running_loop()
    if (batch := _batches.get(loop)) is None:
        batch = _batches[loop] = {}
        loop.call_later(_LEAST_PAUSE_SECONDS, _look, loop, batch)
    batch[reference] = loop.create_future()
    try:
        return await batch[reference]
    finally:
        del batch[reference]
        if not batch:
            del _batches[loop]


def _look(loop: asyncio.AbstractEventLoop, batch: _Batch) -> None:
    if not batch:
        return
    waiting = list(batch)
    ready, _ = if_connected(ray.wait, waiting, num_returns=len(waiting), timeout=0) or (waiting, ())
    replies = ready and (if_connected(ray.get, ready, timeout=0) or [None] * len(ready))
    for reference, reply in zip(ready, replies, strict=True):
        if not batch[reference].done():
            batch[reference].set_result(reply)
    pause = max(_LEAST_PAUSE_SECONDS, len(waiting) * _PAUSE_SECONDS_EACH)
    loop.call_later(pause, _look, loop, batch)
