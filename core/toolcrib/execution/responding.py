"""Answering every call in a model's response."""

from __future__ import annotations

import logging
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from functools import partial
from typing import TYPE_CHECKING, Any

from toolcrib.contracts.errors import ApprovalRequired, ToolError
from toolcrib.contracts.extensions import Progress
from toolcrib.contracts.result import ToolResult
from toolcrib.execution.jobs import Approver
from toolcrib.execution.pipeline import CUT_OFF, Pipeline
from toolcrib.execution.waiting import Step, Waiter
from toolcrib.formats import format_named
from toolcrib.formats.common import ModelCall
from toolcrib.sessions.fingerprints import digest

if TYPE_CHECKING:
    from toolcrib.toolbox import Toolbox

MOST_AT_ONCE = 16

_log = logging.getLogger("toolcrib")


async def respond(
    toolbox: Toolbox,
    waiter: Waiter,
    response: Any,
    format: str,
    key: str | None,
    approve: Approver | None,
    progress: Progress | None,
) -> list[dict[str, Any]]:
    pipeline, shared = toolbox._pipeline, toolbox._pipeline.shared
    wire = format_named(format)
    turn = wire.read(response)
    calls = [call._replace(name=str(call.name)) for call in turn.calls]
    if not calls:
        return []
    # The journal is needed only if the response can be left half done, by a pause or a crash.
    resumable = key is not None or shared.records.saved or (calls[1:] and pipeline.hooks.validate)
    scope = f"response/{_identity(calls) if key is None else key}" if resumable else None
    if turn.cut_off:
        calls[-1] = calls[-1]._replace(arguments=CUT_OFF)

    def perform(index: int) -> Step[ToolResult]:
        _, name, arguments = calls[index]
        own_key = str(index) if scope else None
        return pipeline.perform(waiter, name, arguments, own_key, approve, progress, scope)

    results: list[ToolResult] = []
    with ExitStack() as held:
        if scope:
            await shared.turns.take(scope, waiter, held)
            with suppress(ToolError):  # Each call will meet the store's failure, and report it.
                await shared.hold_session(waiter, held)
        for batch in _batches(pipeline, calls):
            starts = [partial(perform, index) for index in batch]
            results += await waiter.gather(starts) if starts[1:] else [await starts[0]()]
            if waiting := {result.call_id for result in results if _is_paused(result)}:
                # Let the approver see now all else in this response that will need them.
                for index, call in list(enumerate(calls))[len(results) :] if scope else ():
                    ask = (call.name, call.arguments, str(index), str(scope))
                    waiting.add(await pipeline.hold_if_asked(waiter, *ask) or "")
                pending = await shared.io(waiter, lambda: toolbox.pending)
                raise ApprovalRequired([call for call in pending if call.id in waiting])
        if scope:
            await shared.io(waiter, partial(_end, pipeline, scope, forget=key is None))
    return wire.write(list(zip(calls, results, strict=True)))


def _identity(calls: list[ModelCall]) -> str:
    try:
        return digest(calls)
    except (RecursionError, ValueError):  # Arguments far past the limits, which will be refused.
        return digest([call[:2] for call in calls])


def _is_paused(result: ToolResult) -> bool:
    return result.error is not None and result.error._pending_id is not None


def _batches(pipeline: Pipeline, calls: list[ModelCall]) -> Iterator[list[int]]:
    """Neighbouring read-only calls go together. Any other goes alone."""
    batch: list[int] = []
    for index, call in enumerate(calls):
        slot = pipeline.by_name.get(call.name)
        together = slot is None or (slot.tool.read_only and not slot.tool.stateful)
        if batch and (not together or len(batch) == MOST_AT_ONCE):
            yield batch
            batch = []
        if together:
            batch.append(index)
        else:
            yield [index]
    if batch:
        yield batch


def _end(pipeline: Pipeline, scope: str, forget: bool) -> None:
    shared = pipeline.shared
    try:
        with shared.records.editing:
            if items := shared.end_scope(scope, forget):
                shared.records.put(items)
    except ToolError as error:
        # The calls have run, and their answers must not be lost to a failure in tidying up.
        _log.warning(
            "An answered response stays in the journal: %s", shared.masker.text(str(error))
        )
