"""`STATUS_FD`: runs each line of input, a JSON string, as code in the module `__main__`."""

from __future__ import annotations

import ast
import contextlib
import functools
import importlib
import json
import linecache
import os
import signal
import sys
import traceback
import types
from typing import Any

# Not SIGINT, which a process ignores while it is in `os.system`.
INTERRUPT = signal.SIGUSR2
CO_COROUTINE = 0x80  # `inspect` has it, but is slow to import.


def new_main() -> dict[str, Any]:
    sys.modules["_toolcrib_script"] = sys.modules["__main__"]  # Keeps this module alive.
    main = sys.modules["__main__"] = types.ModuleType("__main__")
    sys.path.insert(0, "")
    with contextlib.suppress(ValueError):
        sys.path.remove(os.path.dirname(os.path.realpath(__file__)))
    return vars(main)


def print_error(error: BaseException, names: dict[str, Any]) -> None:
    """Print a traceback that starts at the snippet."""
    frames = error.__traceback__
    while frames and frames.tb_frame.f_globals is not names:
        frames = frames.tb_next
    traceback.print_exception(type(error), error, frames, file=sys.__stderr__)


@functools.lru_cache(maxsize=1)
def event_loop() -> Any:
    import asyncio

    return asyncio.new_event_loop()


def wait_for(coroutine: Any) -> None:
    """Await on the session's one loop, so that clients and tasks last from call to call."""
    import asyncio

    loop = event_loop()
    asyncio.set_event_loop(loop)
    task = loop.create_task(coroutine)
    try:
        loop.run_until_complete(task)
    finally:
        if task.cancel():  # It was interrupted, and must not go on in a later call.
            loop.run_until_complete(asyncio.wait([task]))


def run_tree(tree: Any, filename: str, mode: str, names: dict[str, Any]) -> None:
    code = compile(tree, filename, mode, ast.PyCF_ALLOW_TOP_LEVEL_AWAIT, dont_inherit=True)
    outcome = eval(code, names)
    if code.co_flags & CO_COROUTINE:
        wait_for(outcome)


def run_cell(source: str, filename: str, names: dict[str, Any]) -> None:
    """Run code, and show the value of its last expression."""
    linecache.cache[filename] = (len(source), None, source.splitlines(True), filename)
    importlib.invalidate_caches()  # Another tool may have written a module since the last call.
    tree: Any = compile(source, filename, "exec", ast.PyCF_ONLY_AST, dont_inherit=True)
    last = tree.body.pop() if tree.body and isinstance(tree.body[-1], ast.Expr) else None
    run_tree(tree, filename, "exec", names)
    if last:
        run_tree(ast.Interactive([last]), filename, "single", names)


def status_of_cell(source: str, filename: str, names: dict[str, Any]) -> int:
    try:
        try:
            signal.signal(INTERRUPT, signal.default_int_handler)
            run_cell(source, filename, names)
        finally:
            # Unlike SIG_IGN, a handler is not passed on to child processes.
            signal.signal(INTERRUPT, lambda *_: None)
    except SystemExit as stop:
        if stop.code is None or isinstance(stop.code, int):
            return (stop.code or 0) % 256
        print(stop.code, file=sys.__stderr__)
        return 1
    except BaseException as error:
        print_error(error, names)
        return 1
    return 0


def session(status_fd: int) -> None:
    names = new_main()
    sys.argv = [""]
    os.set_inheritable(status_fd, False)
    requests = os.fdopen(os.dup(0), "rb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    own_pid = os.getpid()
    for number, line in enumerate(requests, 1):
        if getattr(sys.stdin, "closed", False):  # As `exit()` leaves it.
            sys.stdin = open(os.devnull)  # noqa: SIM115
        status = status_of_cell(json.loads(line), f"<call {number}>", names)
        for stream in (sys.stdout, sys.stderr):
            with contextlib.suppress(Exception):
                stream.flush()
        if os.getpid() != own_pid:  # The code forked, and this is the copy.
            os._exit(status)
        os.write(status_fd, b"%d\n" % status)


if __name__ == "__main__":
    session(int(sys.argv[1]))
