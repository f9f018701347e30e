"""A toolbox, as a Pydantic AI toolset."""

from __future__ import annotations

import json
from contextlib import suppress
from typing import Any

from pydantic_ai import BinaryContent, RunContext, ToolDefinition
from pydantic_ai.exceptions import ApprovalRequired, ToolFailed
from pydantic_ai.toolsets import AbstractToolset, ToolsetTool

from toolcrib import Call, Toolbox
from toolcrib_bridges.exporting import definitions
from toolcrib_bridges.handover import Handover


class Toolset(AbstractToolset[Any]):
    def __init__(self, box: Toolbox) -> None:
        self._box = box
        self._handover = Handover(box)
        self._definitions = definitions(box)

    @property
    def id(self) -> None:
        return None

    async def get_tools(self, ctx: RunContext[Any]) -> dict[str, ToolsetTool[Any]]:
        tools = {}
        for name, description, parameters in self._definitions:
            tool = self._box.offered[name]
            definition = ToolDefinition(
                name=name,
                description=description,
                parameters_json_schema=parameters,
                sequential=tool.stateful or not tool.read_only,
            )
            tools[name] = ToolsetTool(
                toolset=self, tool_def=definition, max_retries=0, args_validator=_Unchecked()
            )
        return tools

    async def call_tool(
        self, name: str, tool_args: dict[str, Any], ctx: RunContext[Any], tool: ToolsetTool[Any]
    ) -> Any:
        arguments = tool_args["text"] if isinstance(tool_args, _Unparsed) else tool_args
        outcome = await self._handover.attempt(name, arguments, ctx.tool_call_approved)
        if isinstance(outcome, Call):
            shown = outcome.to_dict()
            parts = ("tool", "source", "risk", "arguments", "cwd", "reason")
            raise ApprovalRequired({part: shown[part] for part in parts})
        if not outcome.ok:
            raise ToolFailed(outcome.text)  # ModelRetry would end the run once retries ran out.
        images = [BinaryContent(i.data, media_type=i.media_type) for i in outcome.images]
        return [outcome.text, *images] if images else outcome.text


class _Unparsed(dict[str, Any]):
    """Text that is no JSON object, in the dict that Pydantic AI needs."""


class _Unchecked:
    """Leaves all checking to the toolbox, which mends what it can and explains the rest."""

    def validate_json(self, input: str | bytes | bytearray, **_: Any) -> Any:
        with suppress(ValueError, RecursionError):
            if isinstance(parsed := json.loads(input), dict):
                return parsed
        return _Unparsed(text=input)

    def validate_python(self, input: Any, **_: Any) -> Any:
        return input
