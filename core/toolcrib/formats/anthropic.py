"""Anthropic Messages."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

from toolcrib.formats.common import (
    Answers,
    Json,
    ModelCall,
    Turn,
    described,
    field,
    has_calls_of_another_format,
    items,
    not_this_format,
)
from toolcrib.formats.portable import portable, with_portable_parameters
from toolcrib.formats.strict import AnthropicStrict

if TYPE_CHECKING:
    from toolcrib.tools.tool import Tool

CUT_OFF = ("max_tokens", "model_context_window_exceeded")


def specifications(tools: Mapping[str, Tool], strict: bool) -> Iterator[tuple[Json, Json]]:
    """Each tool's fields, and its schema. Bedrock has the same rules."""
    dialect = AnthropicStrict()
    for name, tool in tools.items():
        schema = with_portable_parameters(portable(tool.parameters))
        rewritten = dialect.strict(tool.name, schema) if strict else None
        flag = {"strict": rewritten is not None} if strict else {}
        yield {"name": name, **described(tool), **flag}, rewritten or schema


def define(tools: Mapping[str, Tool], strict: bool) -> list[Json]:
    return [{**fields, "input_schema": schema} for fields, schema in specifications(tools, strict)]


def read(response: Any) -> Turn:
    content = field(response, "content")
    if content is None or has_calls_of_another_format(response, "anthropic"):
        raise not_this_format("anthropic", "a message with content blocks")
    calls = [
        ModelCall(field(block, "id"), field(block, "name") or "", field(block, "input"))
        for block in items(content)
        if field(block, "type") == "tool_use"
    ]
    return Turn(calls, field(response, "stop_reason") in CUT_OFF)


def write(answers: Answers) -> list[Json]:
    blocks = []
    for call, result in answers:
        images = [
            {
                "type": "image",
                "source": {"type": "base64", "media_type": i.media_type, "data": i.base64},
            }
            for i in result.images
        ]
        content = [{"type": "text", "text": result.text}, *images] if images else result.text
        block = {"type": "tool_result", "tool_use_id": call.id, "content": content}
        blocks.append(block if result.ok else {**block, "is_error": True})
    return [{"role": "user", "content": blocks}]
