"""Answering every call in a model's response."""

from __future__ import annotations

import logging
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import Any

from toolcrib.build.views import ToolTable
from toolcrib.call.dispatch import CUT_OFF, Dispatcher
from toolcrib.call.invocation import CallOptions, new_lock_scope
from toolcrib.concurrency.waiter import CannotWait, Waiter
from toolcrib.contracts.call import ApprovalRequired
from toolcrib.contracts.extensions import Format
from toolcrib.errors import AwaitingApproval, ToolError
from toolcrib.formats.common import ModelCall
from toolcrib.result import ToolResult
from toolcrib.sessions.fingerprints import digest

MOST_AT_ONCE = 16


async def respond(
    dispatcher: Dispatcher, waiter: Waiter, response: Any, format: Format, options: CallOptions
) -> list[dict[str, Any]]:
    """Run a response's calls, and give the messages that answer them.

    Raises:
        ApprovalRequired: If a call waits. Those that finished are kept for the repeat.
    """
    found, is_cut_off = format.read(response)
    calls = [ModelCall(call_id, str(name), arguments) for call_id, name, arguments in found]
    if not calls:
        return []
    scope = _scope(dispatcher, calls, options.key)
    if is_cut_off:
        calls[-1] = calls[-1]._replace(arguments=CUT_OFF)
    session = dispatcher.session
    results: list[ToolResult] = []
    async with new_lock_scope(waiter) as locks:

        def request(index: int) -> tuple[Waiter, str, Any, CallOptions]:
            own = options._replace(key=str(index) if scope else None, scope=scope, locks=locks)
            return waiter, calls[index].name, calls[index].arguments, own

        if scope:
            await locks.acquire((session, scope))
            # Each call will meet the same failure, and report it in its own result.
            with suppress(ToolError, CannotWait):
                await session.lock(locks)
        for batch in _batches(dispatcher.table, calls):
            starts = [partial(dispatcher.perform, *request(index)) for index in batch]
            results += await waiter.gather(starts) if starts[1:] else [await starts[0]()]
            if waiting := {r.call_id for r in results if isinstance(r.error, AwaitingApproval)}:
                # Show the approver everything in this response at once, to save them a round.
                for index in range(len(results), len(calls)) if scope else ():
                    waiting.add(await dispatcher.hold_if_asked(*request(index)) or "")
                pending = await session.access(locks, dispatcher.pending)
                raise ApprovalRequired([call for call in pending if call.id in waiting])
        if scope:
            await session.access(locks, partial(_end, dispatcher, scope, options.key is None))
    return format.write(list(zip(calls, results, strict=True)))


def _scope(dispatcher: Dispatcher, calls: list[ModelCall], key: str | None) -> str | None:
    """The response's id in the journal; None if no pause or crash could leave it half done."""
    if key is not None:
        return f"response/{key}"
    if not dispatcher.session.saved:
        tools = dispatcher.table.all.values()
        if len(calls) == 1 or not (dispatcher.might_ask(tools) or _delegates(dispatcher, calls)):
            return None
    try:
        return f"response/{digest(calls)}"
    except (RecursionError, ValueError):  # The arguments are far past the limits.
        return f"response/{digest([call[:2] for call in calls])}"


def _delegates(dispatcher: Dispatcher, calls: list[ModelCall]) -> bool:
    tools = dispatcher.table.by_name
    return any(call.name in tools and tools[call.name].tool.delegates for call in calls)


def _batches(table: ToolTable, calls: list[ModelCall]) -> Iterator[list[int]]:
    """Neighbouring read-only calls run side by side. Any other call runs alone."""
    batch: list[int] = []
    for index, call in enumerate(calls):
        bound = table.by_name.get(call.name)
        may_overlap = bound is None or (bound.tool.read_only and not bound.tool.stateful)
        if batch and (not may_overlap or len(batch) == MOST_AT_ONCE):
            yield batch
            batch = []
        if may_overlap:
            batch.append(index)
        else:
            yield [index]
    if batch:
        yield batch


def _end(dispatcher: Dispatcher, scope: str, forget_results: bool) -> None:
    session = dispatcher.session
    try:
        session.approvals.drop_scope(scope)
        with session.records.editing():
            if forget_results and (items := session.journal.forgotten(scope)):
                session.records.put(items)
    except ToolError as error:
        # The calls have run, and their answers must not be lost to a failure in tidying up.
        cause = dispatcher.masker.text(str(error))
        logging.getLogger("toolcrib").warning(
            "An answered response stays in the journal: %s", cause
        )
