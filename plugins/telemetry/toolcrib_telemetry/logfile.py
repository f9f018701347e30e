"""An owner-only file of lines, which many processes append to."""

import errno
import os
import stat
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from io import FileIO
from pathlib import Path

_PATIENCE = 2
_OPENING = b'{"format":'
# A pipe put in the log's place must not block, and a link must not lead the lines elsewhere.
_WARY = sum(getattr(os, flag, 0) for flag in ("O_NONBLOCK", "O_NOFOLLOW"))


class LogFile:
    """It is opened for each line, which survives rotation and forks, and leaves nothing to close.

    Raises:
        ValueError: If the path cannot be a log.
    """

    def __init__(self, path: Path) -> None:
        self._path = Path(os.path.realpath(path))
        try:
            for folder in reversed(self._path.parents):
                if not folder.exists():
                    folder.mkdir(0o700, exist_ok=True)
            self._open(first_time=True).close()
        except OSError as error:
            raise ValueError(
                f"Cannot use {path} as the audit log: {error.strerror}. Choose another audit_log."
            ) from None

    def append(self, line: bytes) -> None:
        """Add a whole line, or raise `OSError`."""
        with self._open() as file, _turn(file) as alone:
            end = file.seek(0, os.SEEK_END)
            file.seek(max(end - 1, 0))
            torn = file.read(1) not in (b"", b"\n")  # Its writer was killed, or the power failed.
            data = b"\n" * torn + line + b"\n"
            if file.write(data) != len(data):
                if alone:
                    file.truncate(end)
                raise OSError(errno.ENOSPC, "No room for a whole line", str(self._path))

    def _open(self, first_time: bool = False) -> FileIO:
        file = FileIO(self._path, "a+", opener=lambda p, flags: os.open(p, flags | _WARY, 0o600))
        try:
            status = os.fstat(file.fileno())
            if not stat.S_ISREG(status.st_mode):
                raise OSError(errno.EINVAL, "It is not a regular file", str(self._path))
            # A slip in the settings must not spoil a store or a config.
            if first_time and not _could_be_a_log(file):
                raise OSError(errno.EINVAL, "It holds something else", str(self._path))
            if sys.platform != "win32" and status.st_mode & 0o077:
                os.fchmod(file.fileno(), 0o600)
        except BaseException:
            file.close()
            raise
        return file


def _could_be_a_log(file: FileIO) -> bool:
    file.seek(0)
    first_line = file.read(100).lstrip().partition(b"\n")[0]
    return _OPENING.startswith(first_line[: len(_OPENING)]) and first_line != b"{"


if sys.platform == "win32":
    _threads = threading.Lock()

    @contextmanager
    def _turn(file: FileIO) -> Iterator[bool]:
        with _threads:
            yield True

else:
    import fcntl

    @contextmanager
    def _turn(file: FileIO) -> Iterator[bool]:
        """Keep other writers out, and say whether that worked.

        One append is atomic without the lock, which is only for mending a torn line. So a
        stopped process that holds it delays a line, and does not lose it.
        """
        deadline = time.monotonic() + _PATIENCE
        alone = False
        with suppress(OSError):  # Some network drives have no locks.
            while not alone and time.monotonic() < deadline:
                try:
                    fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    alone = True
                except BlockingIOError:
                    time.sleep(0.001)
        try:
            yield alone
        finally:
            if alone:
                fcntl.flock(file, fcntl.LOCK_UN)  # Closing is not enough if a fork shares it.
