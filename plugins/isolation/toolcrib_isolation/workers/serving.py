"""The worker's end of the channel: pickled parcels in, lines of JSON out."""

from __future__ import annotations

import faulthandler
import io
import json
import os
import pickle
import sys
import threading
from contextlib import suppress
from functools import partial
from typing import Any, NoReturn

from toolcrib_isolation.packing.parcel import Parcel, release_all

# It starts a line of its own, because the interpreter may have printed something already.
READY = b'\n{"ready":true}\n'


class _Replies:
    def __init__(self, descriptor: int) -> None:
        self._stream = os.fdopen(descriptor, "wb")
        self._lock = threading.Lock()
        self._call: object = None

    def finish(self, line: bytes) -> None:
        with self._lock:
            self._call = None
            self._stream.write(line)
            self._stream.flush()

    def answer(self, parcel: Parcel) -> None:
        """Run one call. A thread that outlives it is not heard in the next."""
        call = self._call = object()

        def send(kind: str, *details: Any) -> None:
            with self._lock:
                if self._call is call:
                    self._stream.write(json.dumps({kind: details}).encode() + b"\n")
                    self._stream.flush()

        def report(done: Any, total: Any = None, message: Any = "") -> None:
            send("progress", _number(done), None if total is None else _number(total), str(message))

        def emit(text: Any) -> None:
            send("output", str(text))

        self.finish(parcel.run(report, keep=True, emit=emit, on_cut=partial(send, "cut")))


def serve(requests: int, replies: int) -> NoReturn:
    def leave_channel() -> None:
        nowhere = os.open(os.devnull, os.O_RDWR)
        for descriptor in (requests, replies):
            os.dup2(nowhere, descriptor, inheritable=False)

    os.register_at_fork(after_in_child=leave_channel)
    faulthandler.enable()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(line_buffering=True, errors="backslashreplace")
    incoming, outgoing, pid = os.fdopen(requests, "rb"), _Replies(replies), os.getpid()
    outgoing.finish(READY)
    while header := incoming.read(8):
        outgoing.answer(Parcel._make(pickle.loads(incoming.read(int.from_bytes(header)))))
        if os.getpid() != pid:
            os._exit(0)  # The tool forked, and both halves returned.
    release_all()
    with suppress(Exception):
        sys.stdout.flush()
    os._exit(0)  # Without waiting for threads that a tool left running.


def _number(value: Any) -> float:
    return value if isinstance(value, int) else float(value)
