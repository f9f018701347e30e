"""Keeping a forked copy of the host away from what the original is using."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO
from weakref import WeakSet

_pipes: WeakSet[IO[bytes]] = WeakSet()


def close_in_forks(*pipes: IO[bytes]) -> None:
    """Have a forked child close its copies, which would hide the host's death from the readers.

    The pipes must be unbuffered, or closing one would write the parent's data a second time.
    """
    _pipes.update(pipes)


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """A temporary folder. `TemporaryDirectory` is also removed when any forked child exits."""
    folder, owner = tempfile.mkdtemp(prefix="toolcrib-"), os.getpid()
    try:
        yield Path(folder)
    finally:
        if os.getpid() == owner:
            shutil.rmtree(folder, ignore_errors=True)


def _close_pipes() -> None:
    for pipe in list(_pipes):
        pipe.close()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_close_pipes)
