"""Looking at processes and files from outside."""

import time

import psutil


def eventually(condition):
    give_up = time.monotonic() + 60
    while not (outcome := condition()) and time.monotonic() < give_up:
        time.sleep(0.02)
    return outcome


def is_running(pid):
    try:
        return psutil.Process(int(pid)).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def have_ended(*pids):
    assert pids
    return eventually(lambda: not any(map(is_running, pids)))


def pids_in(path, count=1):
    """The ids that a command writes to a file, once they are all there."""
    assert eventually(lambda: path.exists() and path.read_text().count("\n") >= count)
    return path.read_text().split()


def timed_out_after(mark, call):
    """The message of a timeout that came after `mark` was printed, however slow the machine is."""
    for timeout in (0.4, 2, 10, 30):
        error = call(timeout).error
        assert error.kind == "timeout"
        if mark in error.message.partition("so far:")[2]:
            return error.message
    raise AssertionError(f"{mark!r} was not kept: {error.message}")
