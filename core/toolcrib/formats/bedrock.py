"""Amazon Bedrock Converse."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from toolcrib.formats.anthropic import CUT_OFF, specifications
from toolcrib.formats.common import (
    Answers,
    Json,
    ModelCall,
    Turn,
    field,
    has_calls_of_another_format,
    items,
    not_this_format,
)

if TYPE_CHECKING:
    from toolcrib.tools.tool import Tool


def define(tools: Mapping[str, Tool], strict: bool) -> list[Json]:
    return [
        {"toolSpec": {**fields, "inputSchema": {"json": schema}}}
        for fields, schema in specifications(tools, strict)
    ]


def read(response: Any) -> Turn:
    message = field(field(response, "output"), "message") or response
    content = field(message, "content")
    if content is None or has_calls_of_another_format(message, "bedrock"):
        raise not_this_format("bedrock", "output.message, or that message")
    calls = [
        ModelCall(field(use, "toolUseId"), field(use, "name") or "", field(use, "input"))
        for block in items(content)
        if (use := field(block, "toolUse")) and field(use, "type") != "server_tool_use"
    ]
    return Turn(calls, field(response, "stopReason") in CUT_OFF)


def write(answers: Answers) -> list[Json]:
    blocks = []
    for call, result in answers:
        images = [
            {"image": {"format": i.media_type.removeprefix("image/"), "source": {"bytes": i.data}}}
            for i in result.images
        ]
        answer = {"toolUseId": call.id, "content": [{"text": result.text}, *images]}
        blocks.append({"toolResult": answer if result.ok else {**answer, "status": "error"}})
    return [{"role": "user", "content": blocks}]
