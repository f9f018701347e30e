"""The one path: resolve the name, validate the arguments, supervise the call, tell observers."""

from __future__ import annotations

import logging
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from time import perf_counter
from typing import TYPE_CHECKING, Any

from toolcrib.contracts.call import Ask, Call, new_call_id
from toolcrib.contracts.errors import ArgumentsError, ToolError, describe_exception, did_you_mean
from toolcrib.contracts.extensions import Progress
from toolcrib.contracts.result import ToolResult
from toolcrib.discovery.hooks import Hooks
from toolcrib.execution.jobs import Approver, Job, running
from toolcrib.execution.judging import check_configured, hold, judge
from toolcrib.execution.results import failure, failure_of, redacted, success
from toolcrib.execution.running import SETTLED, across, settle
from toolcrib.execution.shared import Shared
from toolcrib.execution.slots import Slot
from toolcrib.execution.supervising import supervise
from toolcrib.execution.waiting import AWAITING, Waiter
from toolcrib.support.context import ToolContext
from toolcrib.support.jsondata import encodable
from toolcrib.tools.tool import Tool

if TYPE_CHECKING:
    from toolcrib.toolbox import Toolbox

_log = logging.getLogger("toolcrib")

CUT_OFF: Any = object()
"""In place of arguments that the model did not get to finish."""


class Pipeline:
    """The calls of one toolbox or view.

    Args:
        slots: The tools that can be called, by wire name.
        unavailable: Names that cannot, with what to answer.
    """

    def __init__(
        self,
        toolbox: Toolbox,
        shared: Shared,
        hooks: Hooks,
        slots: Mapping[str, Slot],
        unavailable: Mapping[str, ToolError],
        approve: Approver | None,
    ) -> None:
        self.shared = shared
        self.hooks = hooks
        self.by_name = {f"{s.tool.source}:{s.tool.name}": s for s in slots.values()}
        self.by_name.update(slots)
        self.by_name.update({slot.tool.name: slot for slot in slots.values()})
        self._toolbox = toolbox
        self._unavailable = unavailable
        self._approve = approve
        self._masker = shared.masker
        self._unsupervised = not hooks.on_calls and not shared.records.saved

    async def perform(
        self,
        waiter: Waiter,
        name: str,
        arguments: Any,
        key: str | None = None,
        approve: Approver | None = None,
        progress: Progress | None = None,
        scope: str | None = None,
    ) -> ToolResult:
        started = perf_counter()
        job = slot = None
        try:
            slot = self.by_name.get(name)
            if slot is None or arguments is CUT_OFF:
                raise self._not_callable(name, slot)
            try:
                values = slot.validate(arguments)
            except Exception as error:
                raise self._invalid(slot, error) from error.__cause__
            if slot.is_bare and key is None and self._unsupervised:
                # Every supervised step would do nothing for this call, so none is paid for.
                try:
                    if slot.is_async is not (waiter is AWAITING):
                        value = await across(slot, values, waiter)
                    elif slot.is_async:
                        value = await slot.direct(**values)
                    else:
                        value = slot.direct(**values)
                    if type(value) not in SETTLED:
                        value = await settle(value, waiter)
                except BaseException as error:
                    failed = failure_of(slot.tool.name, error, self._masker)
                    raise failed from failed.__cause__
                result = success(slot, value, self._masker)
            else:
                job = self._job(waiter, slot, arguments, values, key, approve, progress, scope)
                result = await supervise(job)
        except ToolError as error:
            result = failure(error, self._masker)
        except BaseException:
            cancelled = failure(ToolError("The call was cancelled.", "interrupted"), self._masker)
            cancelled.duration = perf_counter() - started
            self._end(job, slot, name, arguments, cancelled)
            raise
        result.duration = perf_counter() - started
        if not self._unsupervised or job is not None:
            self._end(job, slot, name, arguments, result)
        return result

    async def hold_if_asked(
        self, waiter: Waiter, name: str, arguments: Any, key: str, scope: str
    ) -> str | None:
        """Without running a call, make it wait if it would have to. Gives the id to resolve."""
        with suppress(Exception):
            if job := await self.if_asked(waiter, name, arguments, key, scope):
                return await hold(job)
        return None

    async def if_asked(
        self,
        waiter: Waiter,
        name: str,
        arguments: Any,
        key: str | None = None,
        scope: str | None = None,
    ) -> Job | None:
        """The job for a call, if policy would ask about it. Nothing runs or is recorded."""
        with suppress(Exception):  # Whatever is wrong with it is reported when it is made.
            slot = self.by_name[name]
            values = slot.validate(arguments)
            job = self._job(waiter, slot, arguments, values, key, None, None, scope)
            job.call.cwd = await self.shared.io(waiter, self.shared.current_directory)
            if isinstance(verdict := judge(job), Ask):
                check_configured(job)
                job.call.reason = verdict.reason
                return job
        return None

    def new_call(
        self, tool: Tool, arguments: dict[str, Any], progress: Progress | None = None
    ) -> Call:
        shared, call_id = self.shared, new_call_id()
        context = ToolContext(
            call_id=call_id,
            app=shared.app,
            toolbox=self._toolbox._unhidden,
            environ=shared.environ,
            root=shared.root,
            cwd=shared.cwd,
            protected=shared.protected,
            progress=progress and partial(self._report, progress),
        )
        return Call(call_id, tool, arguments, shared.cwd, self._toolbox, context, self._masker)

    def waiting_call(self, saved: dict[str, Any]) -> Call:
        """A pending call, from its record. This toolbox need not have its tool."""
        slot = self.by_name.get(saved["tool"])
        tool = (
            slot.tool if slot else Tool(saved["tool"], source=saved["source"], risk=saved["risk"])
        )
        if saved.get("runner", tool.runner) != tool.runner:
            tool = tool.replace(runner=saved["runner"])
        call = self.new_call(tool, saved["arguments"])
        call.id, call.cwd, call.reason = saved["id"], Path(saved["cwd"]), saved["reason"]
        call.decision = "pending"
        return call

    def _job(
        self,
        waiter: Waiter,
        slot: Slot,
        given: Any,
        values: dict[str, Any],
        key: str | None,
        approve: Approver | None,
        progress: Progress | None,
        scope: str | None,
    ) -> Job:
        parent = running.get()
        if parent is not None and parent.ended:  # A task that outlived the call that made it.
            parent = None
        if parent is not None and parent.shared is self.shared:
            approve, progress = approve or parent.approve, progress or parent.progress
            scope = scope or parent.own_scope
        call = self.new_call(slot.tool, values, progress)
        call.parent = parent.call if parent else None
        if key is not None and scope is None and self.shared.records.store_is_idle:
            _log.warning("A store saves nothing without a session, so this key is only in memory.")
        key = None if key is None else f"{scope or 'key'}/{key}"
        approve = approve or self._approve
        return Job(
            call,
            given,
            slot,
            self.shared,
            self.hooks,
            waiter,
            parent,
            key,
            scope,
            approve,
            progress,
        )

    def _report(self, progress: Progress, done: float, total: float | None, message: str) -> None:
        try:
            progress(done, total, self._masker.text(encodable(str(message))))
        except Exception as error:
            self._warn("The progress callback", error)

    def _not_callable(self, name: str, slot: Slot | None) -> ToolError:
        if slot is not None:
            return ArgumentsError(
                f"{slot.tool.name} was not run: the response was cut off at its token limit, so "
                "the arguments may be incomplete. Send the call again, shorter if it was long."
            )
        if (known := self._unavailable.get(name)) is not None:
            return ToolError(known.message, known.kind)
        offered = list(self._toolbox.offered)
        hint = did_you_mean(str(name), offered)
        return ToolError(f"No tool is called {name!r}.{hint} {_listing(offered)}", "unknown_tool")

    def _invalid(self, slot: Slot, error: Exception) -> ToolError:
        if isinstance(error, ArgumentsError):
            return ArgumentsError(f"Invalid arguments for {slot.tool.name}: {error}")
        return failure_of(f"Checking the arguments of {slot.tool.name}", error, self._masker)

    def _end(
        self, job: Job | None, slot: Slot | None, name: str, arguments: Any, result: ToolResult
    ) -> None:
        if job is not None:
            job.ended = True
            result._call_id = result._call_id or job.call.id
        if not self.hooks.finished:
            return
        call = job.call if job else self._refused_call(slot, name, arguments, result)
        for observe in self.hooks.finished:
            try:
                masker = self._masker.for_observers(call.arguments)
                observe(call=call.redacted(), result=redacted(result, masker))
            except Exception as error:
                self._warn(f"Plugin {observe.plugin!r}, in toolcrib_call_finished,", error)

    def _refused_call(
        self, slot: Slot | None, name: str, arguments: Any, result: ToolResult
    ) -> Call:
        from toolcrib.validation.parsing import as_text, parse

        try:
            given = parse(as_text(arguments))
        except ArgumentsError:
            given = {}
        label = self._masker.text(encodable(str(name)))[:200].strip() or "(no name)"
        call = self.new_call(slot.tool if slot else Tool(label), given)
        call.id = result.call_id
        return call

    def _warn(self, who: str, error: Exception) -> None:
        _log.warning("%s raised %s", who, self._masker.text(describe_exception(error)))


def _listing(names: Iterable[str]) -> str:
    names = list(names)
    more = f", and {len(names) - 30} more" if len(names) > 30 else ""
    return f"The tools are: {', '.join(names[:30])}{more}." if names else "There are no tools."
