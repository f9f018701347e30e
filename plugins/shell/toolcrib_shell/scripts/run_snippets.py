"""Runs code as the module `__main__`: `once FILE`, or `session STATUS_FD` for many snippets."""

from __future__ import annotations

import ast
import contextlib
import importlib
import json
import linecache
import os
import signal
import sys
import traceback
import types
from typing import Any


def new_main() -> dict[str, Any]:
    sys.modules["_toolcrib_script"] = sys.modules["__main__"]  # Keeps this module alive.
    main = sys.modules["__main__"] = types.ModuleType("__main__")
    sys.path.insert(0, "")
    with contextlib.suppress(ValueError):
        sys.path.remove(os.path.dirname(os.path.realpath(__file__)))
    return vars(main)


def print_error(error: BaseException) -> None:
    """Print a traceback without this script's frames."""
    frames = error.__traceback__
    while frames and frames.tb_frame.f_globals is globals():
        frames = frames.tb_next
    traceback.print_exception(type(error), error, frames, file=sys.__stderr__)


def once(path: str) -> None:
    names = new_main()
    names["__file__"] = path
    sys.argv = [path]
    with open(path, encoding="utf-8-sig") as file:
        source = file.read()
    try:
        exec(compile(source, path, "exec", dont_inherit=True), names)
    except Exception as error:
        print_error(error)
        sys.exit(1)


def run_cell(source: str, filename: str, names: dict[str, Any]) -> None:
    """Run code, and show the value of its last expression."""
    linecache.cache[filename] = (len(source), None, source.splitlines(True), filename)
    importlib.invalidate_caches()  # Another tool may have written a module since the last call.
    tree: Any = compile(source, filename, "exec", ast.PyCF_ONLY_AST, dont_inherit=True)
    last = tree.body.pop() if tree.body and isinstance(tree.body[-1], ast.Expr) else None
    exec(compile(tree, filename, "exec", dont_inherit=True), names)
    if last:
        exec(compile(ast.Interactive([last]), filename, "single", dont_inherit=True), names)


def status_of_cell(source: str, filename: str, names: dict[str, Any]) -> int:
    try:
        try:
            signal.signal(signal.SIGINT, signal.default_int_handler)
            run_cell(source, filename, names)
        finally:
            # Unlike SIG_IGN, a handler is not passed on to child processes.
            signal.signal(signal.SIGINT, lambda *_: None)
    except SystemExit as stop:
        if stop.code is None or isinstance(stop.code, int):
            return (stop.code or 0) % 256
        print(stop.code, file=sys.__stderr__)
        return 1
    except BaseException as error:
        print_error(error)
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
    os.killpg(own_pid, signal.SIGKILL)  # The host has died.


if __name__ == "__main__":
    if sys.argv[1] == "once":
        once(sys.argv[2])
    else:
        session(int(sys.argv[2]))
