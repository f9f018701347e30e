"""`respond`, told as it happens."""

from __future__ import annotations

import asyncio
import threading
from collections import deque
from collections.abc import AsyncGenerator, Awaitable, Callable, Generator
from concurrent.futures import Future
from typing import Any

from toolcrib.concurrency.waiter import AWAITING, BLOCKING, Background, drive
from toolcrib.contracts.call import ApprovalRequired
from toolcrib.contracts.event import Event

# Starts the response's calls, given the function that is to get their events.
Respond = Callable[[Callable[[Event], None]], Awaitable[list[dict[str, Any]]]]

# Roughly how many characters may wait for a slow reader, and what an event costs besides its text.
_MOST_UNREAD = 1_000_000
_EVENT_SIZE = 250


class _Backlog:
    """Events that wait to be read. A tool cannot be made to wait, so some may have to go.

    When it is full, it drops output, progress and the events of calls that other tools made. The
    response's own calls always start and finish.
    """

    def __init__(self) -> None:
        self._events: deque[Event] = deque()
        self._size = 0
        self._dropped: dict[str, int] = {}
        self._arrival: Future[None] | None = None
        self._lock = threading.Lock()

    def put(self, event: Event) -> None:
        data, call_id = event.data, event.data.get("call_id", "")
        is_spare = event.type in ("output", "progress") or data.get("parent") is not None
        with self._lock:
            if is_spare and self._size > _MOST_UNREAD:
                if event.type == "output":
                    self._dropped[call_id] = self._dropped.get(call_id, 0) + len(data["text"])
                elif event.type == "call_finished":
                    self._dropped.pop(call_id, None)
                return
            if count := self._dropped.pop(call_id, 0):
                about = {k: data[k] for k in ("call_id", "model_call_id", "tool_name", "parent")}
                note = f"\n[... {count:,} characters left out ...]\n"
                self._append(Event("output", {**about, "text": note}))
            self._append(event)
        self.wake()

    def take(self) -> Event | Future[None]:
        """The next event, or else a future that is done when there may be one."""
        with self._lock:
            if not self._events:
                self._arrival = Future()
                return self._arrival
            event = self._events.popleft()
            self._size -= _size(event)
            return event

    def wake(self, _: object = None) -> None:
        with self._lock:
            arrival, self._arrival = self._arrival, None
        if arrival is not None:
            arrival.set_result(None)

    def _append(self, event: Event) -> None:
        self._events.append(event)
        self._size += _size(event)


def _size(event: Event) -> int:
    return _EVENT_SIZE + sum(len(value) for value in event.data.values() if type(value) is str)


async def _last_event(respond: Respond, backlog: _Backlog) -> Event:
    try:
        return Event("answered", {"messages": await respond(backlog.put)})
    except ApprovalRequired as paused:
        return Event("approval", {"calls": [call.to_dict() for call in paused.calls]})


async def astream(respond: Respond) -> AsyncGenerator[Event, None]:
    backlog = _Backlog()
    task = asyncio.get_running_loop().create_task(_last_event(respond, backlog))
    task.add_done_callback(backlog.wake)
    try:
        while True:
            is_over, item = task.done(), backlog.take()
            if isinstance(item, Event):
                yield item
            elif is_over:
                break
            else:
                await AWAITING.wait(item)
    finally:
        if task.cancel():
            await asyncio.wait([task])
    yield task.result()


def stream(respond: Respond) -> Generator[Event, None, None]:
    """The calls run on another thread, so that this one is free to read their events."""
    backlog = _Backlog()
    calls = Background(lambda: _last_event(respond, backlog))
    future = calls.future
    future.add_done_callback(backlog.wake)
    try:
        while True:
            is_over, item = future.done(), backlog.take()
            if isinstance(item, Event):
                yield item
            elif is_over:
                break
            elif not future.done():
                drive(BLOCKING.wait(item))
    finally:
        if not future.done():
            calls.cancel()
    yield future.result()
