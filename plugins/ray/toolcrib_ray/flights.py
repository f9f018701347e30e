"""Calls that Ray has been given: waiting for them, and stopping them."""

from __future__ import annotations

import asyncio
import threading
import time
from collections.abc import Callable, Iterable, Mapping
from concurrent import futures
from contextlib import suppress
from typing import Any

from toolcrib import ToolError
from toolcrib_ray.library import if_connected, ray
from toolcrib_ray.polling import collect

# How long a worker gets to end its children and itself, before Ray is told to kill it.
_GRACE_SECONDS = 2
# How long to wait for word of that, from a node that may be unreachable.
_STOP_SECONDS = 15
_WATCH_SECONDS = 0.5

# The function in the host that gets each kind of report from a worker.
Listeners = Mapping[str, Callable[..., None]]


class Flight:
    """One submission.

    Args:
        handle: An object reference, or the generator of a task that streams.
        gentle: Whether to let the worker end itself, which also ends children that have left its
            process group. That needs the GIL, and until it has that, Ray takes no other order
            about a task. So it is for async tools, which let go of it, and for actors.
        actor: Where it runs, if it is not a plain task.

    Attributes:
        reason: What the call comes to, if the runner stopped it.
    """

    def __init__(self, handle: Any, streams: bool, gentle: bool, actor: Any = None) -> None:
        self._ended: futures.Future[Any] | None = None
        self.reason: ToolError | None = None
        self.stopped_at: float | None = None
        self._handle = handle
        self._streams = streams
        self._actor = actor
        self._forced = not gentle

    @property
    def ended(self) -> futures.Future[Any]:
        """Gives a plain task's reply, or Ray's error."""
        if (ended := self._ended) is None:
            last = self._handle.completed() if self._streams else self._handle
            ended = self._ended = last.future()
        return ended

    async def reply(self, listeners: Listeners, in_batch: bool) -> Any:
        if not self._streams:
            if in_batch and (reply := await collect(self._handle)) is not None:
                return reply
            return (await self._end()).result()
        async for reference in self._handle:
            if isinstance(item := await reference, bytes):
                return item
            for kind, *details in item:
                listeners[kind](*details)
        raise ray.exceptions.TaskCancelledError

    def stop(self, reason: ToolError | None = None) -> None:
        """Begin to stop it."""
        if self.stopped_at is None:
            self.reason, self.stopped_at = reason, time.monotonic()
            if_connected(ray.cancel, self._handle, force=self._forced)

    async def stopped(self) -> None:
        self.stop()
        if ray.is_initialized():
            with suppress(TimeoutError):
                await asyncio.wait_for(self._end(), _STOP_SECONDS)

    def insist(self) -> None:
        """Kill a worker that has not ended itself."""
        if self.stopped_at is None or self._forced or self.ended.done():
            return
        if time.monotonic() - self.stopped_at > _GRACE_SECONDS:
            self._forced = True
            if self._actor is not None:
                ray.kill(self._actor)
            else:
                ray.cancel(self._handle, force=True)

    def _end(self) -> asyncio.Future[futures.Future[Any]]:
        # Not wrap_future, which would cancel `ended` along with the waiter.
        loop = asyncio.get_running_loop()
        woken: asyncio.Future[futures.Future[Any]] = loop.create_future()

        def wake(ended: futures.Future[Any]) -> None:
            if not woken.done():
                woken.set_result(ended)

        def wake_from_thread(ended: futures.Future[Any]) -> None:
            with suppress(RuntimeError):  # The loop has closed since.
                loop.call_soon_threadsafe(wake, ended)

        self.ended.add_done_callback(wake_from_thread)
        return woken


class Flights:
    """One runner's flights, and a thread that watches them while there are any.

    Args:
        obstacle: Gives the error for all of them, if none can ever run.
    """

    def __init__(self, obstacle: Callable[[], ToolError | None]) -> None:
        self._obstacle = obstacle
        self._flying: set[Flight] = set()
        self._lock = threading.Lock()
        self._watched = False
        self._closed = False

    def __len__(self) -> int:
        return len(self._flying)

    def launch(self, submit: Callable[[], Flight]) -> Flight:
        with self._lock:
            if self._closed:
                raise ToolError("The toolbox has closed.", "interrupted")
            flight = submit()
            self._flying.add(flight)
            if not self._watched:
                self._watched = True
                threading.Thread(target=self._watch, name="toolcrib-ray", daemon=True).start()
        return flight

    def land(self, flight: Flight) -> None:
        with self._lock:
            self._flying.discard(flight)

    def close(self) -> None:
        with self._lock:
            self._closed = True
            flying = list(self._flying)
        _stop_all(flying, ToolError("The call was stopped: its toolbox closed.", "interrupted"))
        if ray.is_initialized():
            futures.wait([flight.ended for flight in flying], _STOP_SECONDS)

    def _watch(self) -> None:
        while True:
            time.sleep(_WATCH_SECONDS)
            with self._lock:
                if not (flying := list(self._flying)):
                    self._watched = False
                    return
            for flight in flying:
                if_connected(flight.insist)
            if reason := if_connected(self._obstacle):
                _stop_all(flying, reason)


def _stop_all(flying: Iterable[Flight], reason: ToolError) -> None:
    for flight in flying:
        flight.stop(ToolError(reason.message, reason.kind))
