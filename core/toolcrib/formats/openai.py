"""OpenAI Chat Completions, and the servers that are compatible with it."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from toolcrib.formats.common import (
    Answers,
    Json,
    ModelCall,
    Turn,
    data_url,
    described,
    field,
    has_calls_of_another_format,
    items,
    not_this_format,
)
from toolcrib.formats.portable import portable

if TYPE_CHECKING:
    from toolcrib.tools.tool import Tool


def function(name: str, tool: Tool, strict: bool) -> Json:
    """What both of OpenAI's APIs say of a function."""
    schema = portable(tool.parameters)
    definition = {"name": name, **described(tool), "parameters": schema}
    if strict:
        from toolcrib.formats.strict import OpenAIStrict

        rewritten = OpenAIStrict().strict(tool.name, schema)
        definition.update(parameters=rewritten or schema, strict=rewritten is not None)
    return definition


def define(tools: Mapping[str, Tool], strict: bool) -> list[Json]:
    return [{"type": "function", "function": function(n, t, strict)} for n, t in tools.items()]


def read(response: Any) -> Turn:
    choices = items(field(response, "choices"))
    choice = choices[0] if choices else response
    message = field(choice, "message") or choice
    is_message = field(message, "role", "tool_calls", "content") is not None
    if not is_message or has_calls_of_another_format(message, "openai"):
        raise not_this_format("openai", "choices[0].message, or that message")
    calls = []
    for call in items(field(message, "tool_calls")):
        body = field(call, "function", "custom")
        name, arguments = field(body, "name") or "", field(body, "arguments", "input")
        calls.append(ModelCall(field(call, "id"), name, arguments))
    return Turn(calls, field(choice, "finish_reason") == "length")


def write(answers: Answers) -> list[Json]:
    messages: list[Json] = [
        {"role": "tool", "tool_call_id": call.id, "content": result.text}
        for call, result in answers
    ]
    # A tool message cannot hold a picture, and nothing may come between tool messages.
    parts: list[Json] = []
    for call, result in answers:
        if result.images:
            parts.append({"type": "text", "text": f"Images from tool call {call.id}:"})
            parts += [
                {"type": "image_url", "image_url": {"url": data_url(i)}} for i in result.images
            ]
    return [*messages, {"role": "user", "content": parts}] if parts else messages
