"""The steps between valid arguments and a result: replay, policy, ask, run, save."""

from __future__ import annotations

from contextlib import ExitStack, nullcontext
from pathlib import Path
from typing import Any

from toolcrib.contracts.errors import ToolError
from toolcrib.contracts.result import ToolResult
from toolcrib.execution import results
from toolcrib.execution.jobs import Job
from toolcrib.execution.judging import authorise
from toolcrib.execution.running import run, surrounded, timeout_error


async def supervise(job: Job) -> ToolResult:
    """Take a call through. Locks are taken in one order: its key, the session, its object."""
    shared, call, waiter = job.shared, job.call, job.waiter
    with ExitStack() as held:
        if name := job.key or job.own_scope:
            _refuse_reentry(job, any(name == a.key and a.shared is shared for a in job.ancestors()))
            await shared.turns.take(name, waiter, held)
            await shared.hold_session(waiter, held)
        call.cwd = call.context.cwd = await shared.io(waiter, shared.current_directory)
        if job.key and (earlier := await shared.io(waiter, lambda: _recall(job))):
            call.decision = "replayed"
            return earlier
        try:
            await authorise(job)
        except ToolError as error:
            # A repeat must not ask again for what was refused, or run it out of its order.
            if job.key and error.kind == "denied" and (job.refused or job.scope):
                refusal = _identified(job, results.failure(error, shared.masker))
                await shared.io(waiter, lambda: _begin(job, refusal))
            raise
        if call.tool.stateful:
            await _take_object(job, held)
        return await _run_and_save(job)


def _refuse_reentry(job: Job, reentered: bool) -> None:
    if reentered:
        raise ToolError(f"{job.call.tool.name} would wait for the call that it is a part of.")


def _recall(job: Job) -> ToolResult | None:
    assert job.key is not None
    record, tool = job.shared.journal.recall(job.key), job.call.tool
    if record is None:
        return None
    if record["fingerprint"] != job.fingerprint:
        raise ToolError(
            f"This key was used for another call, of {record['tool']}. Use a new key.",
            "invalid_arguments",
        )
    if "result" in record:
        return results.replayed(record["result"], job.shared.masker)
    if tool.read_only or tool.delegates:
        return None
    # The session's lock is ours, so whoever began the call is no longer running it.
    raise ToolError(
        f"{tool.name} was started, and stopped before its result was saved. It may have taken "
        f"effect: check before making the call again{'' if job.scope else ', with a new key'}.",
        "interrupted",
    )


def _begin(job: Job, result: ToolResult | None = None) -> dict[str, Any]:
    assert job.key is not None
    record: dict[str, Any] = {"fingerprint": job.fingerprint, "tool": job.call.tool.name}
    if result is not None:
        record["result"] = results.recorded(result)
    return job.shared.journal.begin(job.key, job.scope, record)


async def _take_object(job: Job, held: ExitStack) -> None:
    shared, holder, waiter = job.shared, job.slot.holder, job.waiter
    _refuse_reentry(job, any(ancestor.slot.holder is holder for ancestor in job.ancestors()))
    if saved := shared.records.saved and holder.durable:
        await shared.hold_session(waiter, held)
    await shared.turns.take(holder, waiter, held)
    if holder.straggler is not None:
        if not await waiter.wait(holder.straggler, job.call.tool.timeout):
            raise ToolError(f"An earlier call is still running. {timeout_error(job)}", "timeout")
        holder.straggler = None
    if saved:
        state = await shared.io(waiter, lambda: shared.records.get(f"state/{holder.key}"))
        try:
            holder.restore(state)
        except Exception as error:
            who = f"Loading the state of {job.call.tool.name}"
            raise results.failure_of(who, error, shared.masker) from error


async def _run_and_save(job: Job) -> ToolResult:
    shared, call = job.shared, job.call
    record = None
    changes: dict[str, Any] = {}
    try:
        with surrounded(job) if job.hooks.around else nullcontext():
            if job.key:
                record = await shared.io(job.waiter, lambda: _begin(job))
            result = results.success(job.slot, await run(job), shared.masker)
            changes = _changes(job)
    except ToolError as error:
        result, changes = results.failure(error, shared.masker), {}
    _identified(job, result)
    if changes or record or job.own_scope:
        try:
            await shared.io(job.waiter, lambda: _save(job, changes, record, result))
        except ToolError as error:
            fault = f"{call.tool.name} ran, but the outcome could not be saved. {error.message}"
            raise ToolError(f"{fault} Check what it did before repeating it.") from None
    if result.ok and call.context.cwd != call.cwd:
        shared.cwd = Path(call.context.cwd)
    return result


def _identified(job: Job, result: ToolResult) -> ToolResult:
    result._call_id = result._call_id or job.call.id
    return result


def _changes(job: Job) -> dict[str, Any]:
    """What a successful call has changed in a saved session."""
    changes: dict[str, Any] = {}
    call, holder = job.call, job.slot.holder
    if not job.shared.records.saved:
        return changes
    if call.context.cwd != call.cwd:
        changes["cwd"] = str(call.context.cwd)
    if call.tool.stateful and holder.durable:
        try:
            changes[f"state/{holder.key}"] = {"state": holder.dump()}
        except Exception as error:
            who = f"Saving the state of {call.tool.name}"
            raise results.failure_of(who, error, job.shared.masker) from error.__cause__
    return changes


def _save(
    job: Job, changes: dict[str, Any], record: dict[str, Any] | None, result: ToolResult
) -> None:
    """State and journal go in one write, so that a crash cannot part them."""
    shared = job.shared
    kind = result.error and result.error.kind
    # A delegating call that lacks a setting goes on, once that is put right, from where it was.
    delegated = job.call.tool.delegates or (job.parent is not None and job.parent.own_scope)
    paused = kind == "approval_required" or (kind == "not_configured" and delegated)
    with shared.records.editing:
        if job.own_scope and not paused:
            changes.update(shared.end_scope(job.own_scope))
        if job.key and record:
            outcome = None if paused else results.recorded(result)
            changes.update(shared.journal.finished(job.key, record, outcome))
        if changes:
            shared.records.put(changes)
