"""An interpreter that stays alive between calls.

It reads requests on standard input, and ends each by writing an exit status to a pipe of its
own, so nothing that it prints can be taken for the end. Threads serve it, rather than an event
loop, because each call may come from another loop.
"""

import asyncio
import os
import selectors
import signal
import subprocess
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from toolcrib import ToolError
from toolcrib.support import BoundedOutput, end_process_tree
from toolcrib_shell.leftovers import end_followers
from toolcrib_shell.results import Outcome

# No pipe holds more, so one read takes all that was written before it.
_PIPE_SIZE = 1 << 20


class LiveProcess:
    """Starts the command that `command` gives for the status pipe's descriptor.

    Attributes:
        exit_code: None while it lives.
    """

    def __init__(
        self,
        command: Callable[[int], Sequence[str]],
        env: Mapping[str, str],
        cwd: Path,
        output_limit: int,
    ) -> None:
        status_read, self._status_fd = os.pipe()
        try:
            self._process = subprocess.Popen(
                command(self._status_fd),
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                pass_fds=[self._status_fd],
                env=env,
                cwd=cwd,
                start_new_session=True,
            )
        except BaseException as error:
            os.close(status_read)
            os.close(self._status_fd)
            if isinstance(error, OSError | ValueError):
                raise ToolError(f"Could not start the session: {error}") from None
            raise
        assert self._process.stdin and self._process.stdout and self._process.stderr
        self.exit_code: int | None = None
        self._stdin = self._process.stdin
        self._streams = (self._process.stdout, self._process.stderr)
        self._limit = output_limit
        self._output = self._new_output()
        self._lock = threading.Lock()
        self._answer: Future[Outcome] | None = None
        self._pump = threading.Thread(target=self._read, args=(status_read,), daemon=True)
        self._pump.start()
        threading.Thread(target=self._reap, daemon=True).start()

    def send(self, request: bytes) -> Future[Outcome]:
        """Hand over a request. The answer comes when it is done, or when the process ends."""
        answer: Future[Outcome] = Future()
        answer.set_running_or_notify_cancel()  # Giving up on a wait must not cancel it.
        with self._lock:
            if self.exit_code is not None:
                answer.set_result(self._take(self.exit_code))
                return answer
            self._answer = answer
        threading.Thread(target=self._write, args=(request,), daemon=True).start()
        return answer

    def interrupt(self) -> None:
        """Tell the interpreter to stop its work, and end every process that it started."""
        if self._process.returncode is None:
            with suppress(ProcessLookupError):
                os.kill(self._process.pid, signal.SIGUSR2)
            end_followers(self._process.pid)

    def end(self) -> None:
        if self._process.returncode is None:
            end_process_tree(self._process.pid)
        self._pump.join(5)

    def unread(self) -> Outcome:
        """What was printed since the last answer."""
        with self._lock:
            return self._take(self.exit_code or 0)

    def _new_output(self) -> dict[IO[bytes], BoundedOutput]:
        return {stream: BoundedOutput(self._limit) for stream in self._streams}

    def _take(self, status: int) -> Outcome:
        (stdout, stderr), self._output = self._output.values(), self._new_output()
        return Outcome(status, stdout.text, stderr.text)

    def _write(self, request: bytes) -> None:
        with suppress(OSError, ValueError):  # It has ended, which the answer will say.
            self._stdin.write(request)
            self._stdin.flush()

    def _reap(self) -> None:
        try:
            with _tied_to_this_process(self._process.pid):
                self._process.wait()
            end_process_tree(self._process.pid)
        finally:
            # The end of the pipe would not do as a sign: a stray daemon may hold it open.
            os.write(self._status_fd, b"\nended\n")
            os.close(self._status_fd)

    def _read(self, status_read: int) -> None:
        """Read all the time, so that a background job never blocks on a full pipe."""
        with selectors.DefaultSelector() as selector, open(status_read, "rb", 0) as statuses:
            for stream in (*self._streams, statuses):
                os.set_blocking(stream.fileno(), False)
                selector.register(stream, selectors.EVENT_READ)
            while self.exit_code is None:
                selector.select()
                # The status is read first, so the output that came before it is there to read.
                words = (statuses.read(4096) or b"").split()
                with self._lock:
                    for stream in self._streams:
                        self._collect(stream, selector)
                    if words:
                        self._conclude(words[-1])
        for stream in (*self._streams, self._stdin):
            with suppress(OSError):
                stream.close()

    def _collect(self, stream: IO[bytes], selector: selectors.BaseSelector) -> None:
        with suppress(BlockingIOError):
            if chunk := os.read(stream.fileno(), _PIPE_SIZE):
                self._output[stream].write(chunk)
            elif stream in selector.get_map():
                selector.unregister(stream)

    def _conclude(self, word: bytes) -> None:
        if word == b"ended":
            self.exit_code = self._process.returncode
        status = int(word) if word.isdigit() else self.exit_code
        if self._answer is not None and status is not None:
            answer, self._answer = self._answer, None
            answer.set_result(self._take(status))


@contextmanager
def _tied_to_this_process(group: int) -> Iterator[None]:
    """Have a process group killed if this process dies, even with no chance to clean up."""
    try:
        watcher = subprocess.Popen(
            ["/bin/sh", "-c", f"read _; kill -s KILL -- -{group}"],
            stdin=subprocess.PIPE,  # Its end is the sign.
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            env={},
            cwd="/",
            start_new_session=True,
        )
    except OSError:  # An image with no shell can still have a Python session.
        watcher = None
    try:
        yield
    finally:
        if watcher is not None:
            watcher.kill()
            watcher.communicate()


async def arrives(answer: Future[Outcome], timeout: float) -> bool:
    waiting = asyncio.wrap_future(answer)
    try:
        await asyncio.wait([waiting], timeout=timeout)
    finally:
        waiting.cancel()
    return answer.done()
