"""Session locks, as leases that are renewed while they are held."""

import secrets
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from weakref import WeakValueDictionary

from toolcrib import ToolError
from toolcrib_redis.server import Server

_FIRST_PAUSE, _LONGEST_PAUSE = 0.001, 0.05
_TURN_MILLISECONDS = 500


class _Hold:
    """This process's side of one session's lock."""

    def __init__(self) -> None:
        # A write does not say which thread's hold it is under. So the next thread here waits for
        # the last to let go, even of a lock that it has lost, or it would lend that one its token.
        self.turn = threading.Lock()
        # Keeps a release from overtaking a bystander's write, which would then seem too late.
        self.writing = threading.Lock()
        self.token = ""


class Locks:
    def __init__(self, server: Server) -> None:
        self._server = server
        self._lease = round(server.lease * 1000)
        self._mutex = threading.Lock()
        self._holds: WeakValueDictionary[str, _Hold] = WeakValueDictionary()

    def write(self, script: str, session: str, *arguments: str) -> None:
        """Run a script. If the lock is believed to be held here, Redis must agree."""
        with self._mutex:
            hold = self._holds.get(session) or _Hold()
        with hold.writing:
            self._server.run(script, session, hold.token, *arguments)

    @contextmanager
    def hold(self, session: str) -> Iterator[None]:
        with self._mutex:
            hold = self._holds.setdefault(session, _Hold())
        with hold.turn:
            token, released = secrets.token_hex(16), threading.Event()
            renewing = (session, token, released)
            renewer = threading.Thread(target=self._renew, args=renewing, daemon=True)
            self._acquire(session, token)
            try:
                hold.token = token
                renewer.start()
                yield
            finally:
                with hold.writing:
                    hold.token = ""
                released.set()
                with suppress(ToolError):  # It expires, then.
                    self._server.run("release", session, token)
                if renewer.is_alive():  # Or closing the store could cut a renewal off midway.
                    renewer.join()

    def _acquire(self, session: str, token: str) -> None:
        pause = _FIRST_PAUSE
        while not self._server.run("acquire", session, token, self._lease, _TURN_MILLISECONDS):
            time.sleep(pause)
            pause = min(pause * 1.5, _LONGEST_PAUSE)

    def _renew(self, session: str, token: str, released: threading.Event) -> None:
        while not released.wait(self._server.lease / 4):
            with suppress(ToolError):  # Redis may be back before the lease ends.
                if not self._server.run("renew", session, token, self._lease):
                    return
