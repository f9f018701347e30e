"""An owner-only file of lines, which many processes append to."""

import errno
import os
import stat
import sys
from pathlib import Path

from toolcrib import ToolError
from toolcrib.support import file_lock, open_to_read, refuse_open_database

_PATIENCE = 2
_OPENING = b'{"format":'
# A pipe put in the log's place must not block, and a link must not lead the lines elsewhere.
_WHERE_AVAILABLE = sum(getattr(os, flag, 0) for flag in ("O_NONBLOCK", "O_NOFOLLOW", "O_BINARY"))
_FLAGS = os.O_RDWR | os.O_APPEND | os.O_CREAT | _WHERE_AVAILABLE


class LogFile:
    """It is opened for each line, which survives rotation and forks, and leaves nothing to close.

    Raises:
        ValueError: If the path cannot be a log.
    """

    def __init__(self, path: Path) -> None:
        self._path = os.path.realpath(path)
        try:
            for folder in reversed(Path(self._path).parents):
                if not folder.exists():
                    folder.mkdir(0o700, exist_ok=True)
            self._refuse_other_content()
            descriptor = os.open(self._path, _FLAGS, 0o600)
            try:
                self._check(descriptor)
            finally:
                os.close(descriptor)
        except OSError as error:
            raise ValueError(
                f"Cannot use {path} as the audit log: {error.strerror}. Choose another audit_log."
            ) from None

    def append(self, line: bytes) -> None:
        """Add a whole line, or raise `OSError`."""
        descriptor = os.open(self._path, _FLAGS, 0o600)
        locked, may_wait = False, not _is_on_event_loop()
        try:
            with file_lock(descriptor, timeout=_PATIENCE if may_wait else 0):
                locked = True
                self._write(descriptor, line, locked)
        except OSError as error:
            if locked:
                raise
            # Another writer holds the lock, or the drive has no locks. One append is atomic even
            # so: the lock is only for mending torn lines. A line still being written is not torn.
            is_being_written = isinstance(error, TimeoutError) and not may_wait
            self._write(descriptor, line, locked, mend=not is_being_written)
        finally:
            os.close(descriptor)

    def _write(self, descriptor: int, line: bytes, locked: bool, mend: bool = True) -> None:
        size = self._check(descriptor)
        data = line + b"\n"
        # The last line is torn if its writer was killed, or the power failed.
        if mend and size and _read_at(descriptor, 1, size - 1) not in (b"", b"\n"):
            data = b"\n" + data
        if os.write(descriptor, data) != len(data):
            if locked:
                os.ftruncate(descriptor, size)
            raise OSError(errno.ENOSPC, "No room for a whole line", self._path)

    def _refuse_other_content(self) -> None:
        """A slip in the settings must not spoil a store or a config, or drop a database's locks."""
        try:
            if os.path.isfile(self._path):
                with open_to_read(self._path) as file:
                    start = file.read(100)
            else:
                start = b""
            if not start:
                refuse_open_database(self._path)
            is_log = _could_be_a_log(start)
        except ToolError:
            is_log = False
        except FileNotFoundError:  # It has just been rotated.
            is_log = True
        if not is_log:
            raise OSError(errno.EINVAL, "It holds something else", self._path)

    def _check(self, descriptor: int) -> int:
        """Refuse what cannot be a log, make the file private, and give its size."""
        status = os.fstat(descriptor)
        if not stat.S_ISREG(status.st_mode):
            raise OSError(errno.EINVAL, "It is not a regular file", self._path)
        if sys.platform != "win32" and status.st_mode & 0o077:
            os.fchmod(descriptor, 0o600)
        return status.st_size


def _is_on_event_loop() -> bool:
    asyncio = sys.modules.get("asyncio")  # A program that has no loop need not import it.
    try:
        return asyncio is not None and asyncio.get_running_loop() is not None
    except (RuntimeError, AttributeError):  # Another thread may still be importing it.
        return False


def _could_be_a_log(start: bytes) -> bool:
    first_line = start.lstrip().partition(b"\n")[0]
    return _OPENING.startswith(first_line[: len(_OPENING)]) and first_line != b"{"


if sys.platform == "win32":

    def _read_at(descriptor: int, length: int, offset: int) -> bytes:
        os.lseek(descriptor, offset, os.SEEK_SET)
        return os.read(descriptor, length)

else:
    _read_at = os.pread
