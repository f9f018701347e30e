"""What a host program has that a plugin must not harm: its loop, its store and its database."""

import asyncio
import json
import sqlite3
import subprocess
import sys
from contextlib import closing, contextmanager


class WatchedStore:
    """Counts what is written, and notes each use that would have held up an event loop."""

    def __init__(self, store):
        self._store = store
        self.written, self.on_loop = 0, []
        self.before_put = lambda items: None

    def _use(self, method, *arguments):
        if is_on_event_loop():
            self.on_loop.append((method, *arguments))
        return getattr(self._store, method)(*arguments)

    def put(self, session, items):
        self.before_put(items)
        self.written += len(json.dumps(items))
        self._use("put", session, items)

    def get(self, session, key):
        return self._use("get", session, key)

    def lock(self, session):
        return self._use("lock", session)

    def keys(self, session):
        return self._use("keys", session)

    def sessions(self):
        return self._use("sessions")

    def delete(self, session):
        self._use("delete", session)


def is_on_event_loop():
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return False
    return True


@contextmanager
def keeping_its_lock(path):
    """Hold a database's write lock, and check afterwards that another process is still kept out."""
    with closing(sqlite3.connect(path, isolation_level=None)) as database:
        database.executescript("CREATE TABLE t (x); BEGIN IMMEDIATE")
        yield
        code = "import sqlite3, sys; sqlite3.connect(sys.argv[1], 0).execute('BEGIN IMMEDIATE')"
        other = subprocess.run([sys.executable, "-c", code, path], capture_output=True, text=True)
        assert "database is locked" in other.stderr
