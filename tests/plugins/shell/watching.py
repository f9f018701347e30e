"""Watching a running command from outside."""

import asyncio

from tests.polling import wait_until


def pids_in(path, count=1):
    """The ids that a command writes to a file, once they are all there."""
    assert wait_until(lambda: path.exists() and path.read_text().count("\n") >= count)
    return path.read_text().split()


def pids_of_cancelled_call(box, tool, root):
    """Cancel a shell tool's call while its command waits for a child, and give the child's id."""

    async def cancel():
        command = "sleep 600 & echo $! > pids; wait"
        task = asyncio.create_task(box.acall(tool, {"command": command}))
        pids = await asyncio.to_thread(pids_in, root / "pids")
        task.cancel()
        await asyncio.wait([task])
        return pids

    return asyncio.run(cancel())


def timed_out_after(mark, call):
    """The message of a timeout that came after `mark` was printed, however slow the machine is."""
    for timeout in (0.4, 2, 10, 30):
        error = call(timeout).error
        assert error.kind == "timeout"
        if mark in error.message.partition("so far:")[2]:
            return error.message
    raise AssertionError(f"{mark!r} was not kept: {error.message}")
