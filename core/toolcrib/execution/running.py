"""Running a tool: inline, or through its runner."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

from toolcrib.contracts.errors import ToolError
from toolcrib.contracts.extensions import Runner
from toolcrib.execution.jobs import Job, running
from toolcrib.execution.results import failure_of, masked
from toolcrib.execution.slots import Slot
from toolcrib.execution.waiting import AWAITING, BLOCKING, Step, TimedOut, Waiter, start_thread

SETTLED = frozenset({str, int, float, bool, type(None), dict, list})


@contextmanager
def surrounded(job: Job) -> Iterator[None]:
    """Hold the plugins' context managers. They see a failure masked, and cannot swallow it."""
    masker = job.shared.masker
    failed: BaseException | None = None
    shown: BaseException | None = None
    try:
        with ExitStack() as stack:
            for around in job.hooks.around:
                if (manager := around(call=job.call)) is not None:
                    stack.enter_context(manager)
            try:
                yield
            except BaseException as error:
                failed = shown = error
                if isinstance(error, ToolError):
                    shown = masked(error, masker.for_observers(job.call.arguments))
            if shown is not None:
                raise shown  # Outside the handler, so that the unmasked error is not its context.
    except Exception as error:
        if error is not shown:
            raise failure_of("A plugin's toolcrib_around_call", error, masker) from error.__cause__
    if failed is not None:
        raise failed


async def run(job: Job) -> Any:
    """The tool's value. Any failure comes out as a `ToolError`."""
    tool = job.call.tool
    token = running.set(job)
    try:
        if job.hooks.stands_in:
            value = job.hooks.relay.toolcrib_run_call(call=job.call)
            if value is not None:
                return value
        runner = job.slot.runner
        return await (_inline(job) if runner is None else _through(runner, job))
    except TimedOut:
        raise timeout_error(job) from None
    except BaseException as error:
        failed = failure_of(tool.name, error, job.shared.masker)
    finally:
        running.reset(token)
    raise failed


def timeout_error(job: Job) -> ToolError:
    tool = job.call.tool
    return ToolError(
        f"{tool.name} did not finish within {tool.timeout:g} seconds, and may have done part of "
        "its work. Ask it for less.",
        "timeout",
    )


async def settle(value: Any, waiter: Waiter, timeout: float | None = None) -> Any:
    """Finish a value that is still work to do, as a plain wrapper of an async function gives."""
    if hasattr(type(value), "__await__"):
        awaitable = value
        value = await waiter.run(lambda: awaitable, timeout)
    return list(value) if hasattr(type(value), "__next__") else value


def across(slot: Slot, values: dict[str, Any], waiter: Waiter) -> Step[Any]:
    """Run a bare async tool for a sync caller, or a sync one for an async caller."""
    invoke = partial(slot.direct, **values)
    return waiter.run(invoke) if slot.is_async else waiter.block(invoke, undo=lambda: None)


async def _inline(job: Job) -> Any:
    call, waiter, timeout = job.call, job.waiter, job.call.tool.timeout
    assert job.slot.instance is not None
    invoke = partial(job.slot.instance.invoke, call.arguments, call.context)
    if job.slot.is_async:
        value = await waiter.run(invoke, timeout)
    elif waiter is BLOCKING and timeout is None:
        value = invoke()
    else:
        future = start_thread(invoke)
        try:
            await waiter.wait(future, timeout)
        finally:
            if abandoned := not future.done():
                call.context._abandoned = True
                job.slot.holder.straggler = future if call.tool.stateful else None
        if abandoned:
            raise TimedOut
        value = future.result()
    return value if type(value) in SETTLED else await settle(value, waiter, timeout)


async def _through(runner: Runner, job: Job) -> Any:
    call, holder = job.call, job.slot.holder
    progress = call.context.progress
    state = holder.dump() if call.tool.stateful else None

    async def prepare_and_run() -> tuple[Any, Any]:
        if prepare := getattr(runner, "prepare", None):
            await prepare(call, progress)
        start = partial(runner.run, call, holder.settings, state, progress)
        return await AWAITING.run(start, call.tool.timeout)

    value, state = await job.waiter.run(prepare_and_run)
    if call.tool.stateful:
        holder.load(state)
    return value
