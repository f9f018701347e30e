"""Running a workflow's steps, through the toolbox that called it."""

from __future__ import annotations

import asyncio
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby
from typing import Any

from toolcrib import Ask, Call, Toolbox, ToolContext, ToolError, ToolResult, hookimpl
from toolcrib.support import in_thread
from toolcrib_workflows import saved
from toolcrib_workflows.checking import problems
from toolcrib_workflows.steps import CompiledStep
from toolcrib_workflows.templates import Template

MOST_AT_ONCE = 16
MOST_DOUBTS = 10

_KEY_TAKEN = "This key was used for another call"
_WORTH_RETRYING = ("failed", "timeout", "interrupted")
# The other kinds would have the caller look for the fault in its own call.
_PASSED_ON = ("denied", "not_configured", "timeout", "interrupted")


@dataclass(eq=False)
class Definition:
    """A checked workflow.

    Attributes:
        where: Its file, or else its name.
        steps: In the order that they start.
    """

    name: str
    where: str
    steps: list[CompiledStep]
    result: Template | None

    async def run(self, context: ToolContext, /, **inputs: Any) -> Any:
        await in_thread(self._prepare, context.toolbox)
        return await _Run(self, context, inputs).finish()

    def _prepare(self, toolbox: Toolbox) -> None:
        """Refuse as `not_configured`, because any other failure would erase a paused run."""
        if found := problems(self, toolbox):
            faults = " ".join(f"{problem.message} {problem.fix}".strip() for problem in found[:10])
            raise ToolError(f"{self.name} did not start. {faults}", "not_configured")
        if toolbox.session.id is not None:
            try:
                saved.mark_format(toolbox.session)
            except ValueError as error:
                raise ToolError(f"{self.name} did not start. {error}", "not_configured") from None


class _Run:
    """A repeat goes through every step again, and the journal answers those that had ended."""

    def __init__(self, definition: Definition, context: ToolContext, inputs: dict[str, Any]):
        self._definition = definition
        self._context = context
        self._toolbox = context.toolbox
        self._results: dict[str, Any] = {}
        self._scope = {"inputs": inputs, "steps": self._results}
        self._ran: set[str] = set()
        self._errors: dict[str, ToolError] = {}
        self._places = asyncio.Semaphore(MOST_AT_ONCE)

    async def finish(self) -> Any:
        definition = self._definition
        for batch in self._batches():
            tasks: dict[str, asyncio.Task[None]] = {}
            async with asyncio.TaskGroup() as group:
                for step in batch:
                    before = [tasks[name] for name in step.needs if name in tasks]
                    tasks[step.name] = group.create_task(self._take(step, before))
            if failed := [step for step in batch if step.name in self._errors]:
                step = min(failed, key=lambda step: _is_pause(self._errors[step.name]))
                error = self._errors[step.name]
                if not _is_pause(error):
                    raise self._failure(f"step {step.name!r}", error)
                # The error itself goes on, because it carries the id of the call that waits.
                error.message = f"{definition.where}, step {step.name!r}: {error.message}"
                error.args = (error.message,)
                raise error
        if definition.result is None:
            return {step.name: self._results[step.name] for step in definition.steps}
        try:
            return definition.result.render(self._scope)
        except ValueError as error:
            raise self._failure("result", ToolError(str(error))) from None

    def _batches(self) -> Iterator[list[CompiledStep]]:
        """Neighbouring read-only steps go together. Any other goes alone, in its turn."""

        def can_overlap(step: CompiledStep) -> bool:
            tool = self._toolbox[step.tool]
            return bool(tool.read_only and not tool.stateful)

        for together, steps in groupby(self._definition.steps, can_overlap):
            neighbours = list(steps)
            yield from [neighbours] if together else ([step] for step in neighbours)

    async def _take(self, step: CompiledStep, before: list[asyncio.Task[None]]) -> None:
        if before:
            await asyncio.wait(before)
        async with self._places:
            has_failed = not all(map(_is_pause, self._errors.values()))
            if has_failed or not step.needs <= self._results.keys():
                return
            try:
                await self._perform(step)
            except ToolError as error:
                self._errors[step.name] = error
            except ValueError as error:
                self._errors[step.name] = ToolError(str(error))

    async def _perform(self, step: CompiledStep) -> None:
        if step.when is not None and not step.when.holds(self._scope):
            self._results[step.name] = None
            self._report(step, "skipped")
            return
        result = await self._attempts(step, step.args.render(self._scope))
        if result.error is not None:
            raise result.error
        self._results[step.name] = result.data
        self._ran.add(step.name)
        self._report(step, "done")

    async def _attempts(self, step: CompiledStep, arguments: dict[str, Any]) -> ToolResult:
        retries, retried, doubt = step.step.retries, 0, None
        self._report(step, "started")
        for attempt in range(retries + MOST_DOUBTS + 1):
            result, doubt = await self._call(step, arguments, attempt, doubt), None
            kind = result.error.kind if result.error else None
            if retried < retries and kind in _WORTH_RETRYING:
                retried += 1
                self._report(step, f"retry {retried} of {retries}")
                await asyncio.sleep(min(step.step.retry_delay * 2 ** (retried - 1), 60))
            # To fail on these two would end the run, and the next would repeat finished steps.
            elif kind == "interrupted":
                doubt = "was interrupted and may have taken effect"
            elif kind == "invalid_arguments" and _KEY_TAKEN in result.text:
                is_harmless = self._toolbox[step.tool].read_only
                doubt = None if is_harmless else "has run, and has changed since"
            else:
                break
        return result

    async def _call(
        self, step: CompiledStep, arguments: dict[str, Any], attempt: int, doubt: str | None
    ) -> ToolResult:
        def progress(done: float, total: float | None, message: str) -> None:
            self._report(step, message or f"{done:g}" + (f" of {total:g}" if total else ""))

        key = saved.step_key(step.name, attempt)
        if doubt is None:
            return await self._toolbox.acall(step.tool, arguments, key=key, progress=progress)
        asking = _AskFirst(self._context.call_id, f"step {step.name!r} {doubt}; this repeats it")
        async with self._toolbox.derive(plugins=[asking]) as view:
            return await view.acall(step.tool, arguments, key=key, progress=progress)

    def _report(self, step: CompiledStep, news: str) -> None:
        total = len(self._definition.steps)
        self._context.progress(len(self._results), total, f"{step.name}: {news}")

    def _failure(self, place: str, error: ToolError) -> ToolError:
        definition = self._definition
        ran = ", ".join(step.name for step in definition.steps if step.name in self._ran)
        after = f"\nSteps that had finished, and that a new run repeats: {ran}."
        if error.kind == "not_configured":  # The toolbox keeps such a run, as it does a paused one.
            after = "\nPut that right and repeat the call, to go on from this step."
        message = f"{definition.where}, {place}: {error.message}{after if ran else ''}"
        return ToolError(message, error.kind if error.kind in _PASSED_ON else "failed")


@dataclass(frozen=True)
class _AskFirst:
    """Leaves it to a person whether a step that may have taken effect runs again."""

    workflow_call_id: str
    reason: str

    @hookimpl
    def toolcrib_validate_call(self, call: Call) -> Ask | None:
        if call.parent is None or call.parent.id != self.workflow_call_id:
            return None
        return Ask(self.reason)


def _is_pause(error: ToolError) -> bool:
    return error.kind == "approval_required"
