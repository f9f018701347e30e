"""Noticing store work that is done on a thread which runs an event loop."""

import asyncio
from contextlib import suppress

from toolcrib import open_store

METHODS = ("lock", "get", "put", "keys", "sessions", "delete", "close")


class StoreWatch:
    """Watches every SQLite store. `used` has the methods called; `on_loop`, those on a loop."""

    def __init__(self, monkeypatch):
        self.used, self.on_loop = set(), set()
        store = open_store()
        store.close()
        for name in METHODS:
            monkeypatch.setattr(type(store), name, self._watched(name, getattr(type(store), name)))

    def _watched(self, name, method):
        def watched(*arguments):
            self.used.add(name)
            with suppress(RuntimeError):
                asyncio.get_running_loop()
                self.on_loop.add(name)
            return method(*arguments)

        return watched
