"""A toolbox's tools, as the OpenAI Agents SDK's."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from typing import Any, NoReturn

from agents import (
    FunctionTool,
    RunContextWrapper,
    Tool,
    ToolApprovalItem,
    ToolOutputImage,
    ToolOutputText,
)
from agents.tool_context import ToolContext

from toolcrib import Call, Toolbox, ToolError, hookimpl
from toolcrib.support import in_thread
from toolcrib_bridges.exporting import Definition, definitions, for_run, is_paused, waiting_call
from toolcrib_bridges.handover import HELD, Handover, Paused, question_in
from toolcrib_bridges.questions import ANOTHERS, LastQuestion


def tools_of(box: Toolbox) -> list[Tool]:
    handover = Handover(holds_inner_calls=True)
    return [_tool(box, handover, definition) for definition in definitions(box)]


def hold(box: Toolbox, item: ToolApprovalItem) -> Call | None:
    """Make an interrupted call wait in the toolbox, where it is previewed and can be resolved."""
    if not isinstance(item, ToolApprovalItem):
        raise ValueError(f"Give one of a result's interruptions, not a {type(item).__name__}.")
    if item.name is None or item.name not in box.offered:
        return None
    own = _question_of(box, item.name, item.arguments, item.call_id)
    if (asked := own.get()) not in (None, ANOTHERS):
        return _held(box, asked)
    call = _held(box, LastQuestion(box, item.name, item.arguments).get())
    if call is None and box.needs_approval(item.name, item.arguments or "{}"):
        # If the call has been approved in the meantime, running it is still the SDK's business.
        with box.derive(plugins=[_NothingRuns()]) as view:
            result = view.call(item.name, item.arguments)
        call = waiting_call(box, result) if is_paused(result) else None
    if call is not None:
        own.put(HELD + call.id)
    return call


def _tool(box: Toolbox, handover: Handover, definition: Definition) -> FunctionTool:
    name = definition.name

    async def needs_approval(
        run: RunContextWrapper[Any], arguments: dict[str, Any], _: str
    ) -> bool:
        return await in_thread(_should_pause, for_run(box, run.context), name, arguments)

    async def invoke(context: ToolContext[Any], arguments: str) -> Any:
        view = for_run(box, context.context)
        approved = context.is_tool_approved(context.tool_name, context.tool_call_id) is True
        own = _question_of(view, name, arguments, context.tool_call_id)
        if approved and await in_thread(own.take) is not None:
            approved = False  # Only the toolbox's decision counts, since it may have expired.
        outcome = await handover.attempt(view, name, arguments, {} if approved else None)
        if isinstance(outcome, Paused):
            # The SDK can pause only before a tool starts.
            return box.mask(
                f"Error (approval_required): {outcome.call.tool.name} needs approval "
                f"({outcome.call.reason}), and has not run. Call {name} again now, with the same "
                "arguments, and the user will be asked."
            )
        urls = [f"data:{image.media_type};base64,{image.base64}" for image in outcome.images]
        images = [ToolOutputImage(image_url=url) for url in urls]
        return [ToolOutputText(text=outcome.text), *images] if images else outcome.text

    return FunctionTool(
        name=name,
        description=definition.description,
        params_json_schema=definition.parameters,
        on_invoke_tool=invoke,
        strict_json_schema=False,
        needs_approval=needs_approval if box.needs_approval(name) else False,
    )


def _should_pause(box: Toolbox, name: str, arguments: dict[str, Any]) -> bool:
    """Whether policy asks about a call, or its last attempt met a question that is still open."""
    last = LastQuestion(box, name, arguments)
    asked = last.get()
    if asked is not None and asked.startswith(HELD) and _held(box, asked) is not None:
        return True
    if box.needs_approval(name, arguments):
        last.put(question_in(box.mask(str(box.cwd))))
        return True
    # The first release recorded an inner call's question, and did not leave the call waiting.
    is_open = asked is not None and asked != ANOTHERS and not asked.startswith(HELD)
    return is_open and box.offered[name].delegates


def _held(box: Toolbox, asked: str | None) -> Call | None:
    return next((call for call in box.pending if asked == HELD + call.id), None)


def _question_of(box: Toolbox, name: str, arguments: Any, call_id: str | None) -> LastQuestion:
    """The record that `hold` keeps for one of the SDK's calls, and not for its identical twins."""
    return LastQuestion(box, f"{name} {call_id}", arguments)


class _NothingRuns:
    @hookimpl
    def toolcrib_middleware(self) -> Callable[..., Awaitable[NoReturn]]:
        async def stop(*_: object) -> NoReturn:
            raise ToolError("The call was only looked at. It runs when the agent's run is resumed.")

        return stop
