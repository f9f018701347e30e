"""A toolbox's tools, as the OpenAI Agents SDK's."""

from __future__ import annotations

from typing import Any

from agents import FunctionTool, RunContextWrapper, Tool, ToolOutputImage, ToolOutputText
from agents.tool_context import ToolContext

from toolcrib import Call, Toolbox
from toolcrib.support import in_thread
from toolcrib_bridges.exporting import Definition, definitions
from toolcrib_bridges.handover import Handover


def tools_of(box: Toolbox) -> list[Tool]:
    handover = Handover(box)
    return [_tool(box, handover, definition) for definition in definitions(box)]


def _tool(box: Toolbox, handover: Handover, definition: Definition) -> FunctionTool:
    name = definition.name

    async def needs_approval(_: RunContextWrapper[Any], arguments: dict[str, Any], __: str) -> bool:
        return await in_thread(handover.would_ask, name, arguments)

    async def invoke(context: ToolContext[Any], arguments: str) -> Any:
        approved = context.is_tool_approved(context.tool_name, context.tool_call_id) is True
        outcome = await handover.attempt(name, arguments, approved)
        if isinstance(outcome, Call):
            # The SDK can pause only before a tool starts.
            return box.mask(
                f"Error (approval_required): {outcome.tool.name} needs approval "
                f"({outcome.reason}), and has not run. Call {name} again now, with the same "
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
