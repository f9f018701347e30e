"""A Redis server that stops answering never holds up an event loop."""

import asyncio
import signal
import threading

import pytest
import redis

from tests.polling import PATIENCE
from toolcrib import StatefulTool, Toolbox


class Tally(StatefulTool):
    def __init__(self, meanwhile=None):
        self._meanwhile = meanwhile

    def reset(self):
        self.count = 0

    async def __call__(self) -> int:
        self.count += 1
        await self._meanwhile()
        return self.count


@pytest.fixture
def senders(monkeypatch):
    """The thread that sent each request to Redis."""
    threads, send = [], redis.connection.AbstractConnection.send_packed_command

    def watched(*arguments, **options):
        threads.append(threading.current_thread())
        return send(*arguments, **options)

    monkeypatch.setattr(redis.connection.AbstractConnection, "send_packed_command", watched)
    return threads


@pytest.mark.parametrize("options", [{}, {"key": "k"}], ids=["plain", "keyed"])
@pytest.mark.parametrize("stalled", ["locking", "running", "saving"])
def test_a_call_is_cancelled_while_redis_is_paused(server, senders, stalled, options):
    is_paused, has_resumed = threading.Event(), threading.Event()

    def pause():
        server.process.send_signal(signal.SIGSTOP)
        senders.clear()
        is_paused.set()

    def resume():
        has_resumed.set()
        server.process.send_signal(signal.SIGCONT)

    async def meanwhile():
        if not is_paused.is_set():
            pause()
            if stalled == "running":
                await asyncio.Event().wait()

    async def cancel_and_go_on():
        url = f"{server.url}?socket_timeout={PATIENCE}&lease={PATIENCE}"
        async with Toolbox([Tally(meanwhile)], session="a", store=url) as box:
            if stalled == "locking":
                pause()
            call = asyncio.create_task(box.acall("tally", **options))
            while not (is_paused.is_set() and (senders or stalled == "running")):
                await asyncio.sleep(0.01)
            call.cancel()
            await asyncio.wait([call])
            for _ in range(20):
                await asyncio.sleep(0.001)
            assert call.cancelled() and not has_resumed.is_set(), "the loop waited for Redis"
            resume()
            # A save that was under way when the call was cancelled still takes effect.
            assert (await box.acall("tally")).value == (2 if stalled == "saving" else 1)

    rescue = threading.Timer(PATIENCE / 4, resume)
    rescue.start()
    try:
        asyncio.run(cancel_and_go_on())
    finally:
        rescue.cancel()
        resume()
    assert senders and threading.current_thread() not in senders
