"""OpenAI Responses."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from toolcrib.formats.common import (
    Answers,
    Json,
    ModelCall,
    Turn,
    data_url,
    field,
    not_this_format,
)
from toolcrib.formats.openai import function

if TYPE_CHECKING:
    from toolcrib.tools.tool import Tool


def define(tools: Mapping[str, Tool], strict: bool) -> list[Json]:
    # This API tries strict mode unless it is told not to.
    return [
        {"type": "function", "strict": False, **function(name, tool, strict)}
        for name, tool in tools.items()
    ]


def read(response: Any) -> Turn:
    output = response if isinstance(response, list) else field(response, "output")
    if not isinstance(output, list) or any(field(item, "type", "role") is None for item in output):
        raise not_this_format("openai-responses", "an output list")
    found = [item for item in output if field(item, "type") == "function_call"]
    calls = [
        ModelCall(field(item, "call_id"), field(item, "name") or "", field(item, "arguments"))
        for item in found
    ]
    stopped = "incomplete" in (field(response, "status"), found and field(found[-1], "status"))
    return Turn(calls, stopped)


def write(answers: Answers) -> list[Json]:
    outputs = []
    for call, result in answers:
        images = [{"type": "input_image", "image_url": data_url(image)} for image in result.images]
        output = [{"type": "input_text", "text": result.text}, *images] if images else result.text
        outputs.append({"type": "function_call_output", "call_id": call.id, "output": output})
    return outputs
