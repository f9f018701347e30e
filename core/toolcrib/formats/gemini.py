"""Gemini `generateContent`, with schemas in `parametersJsonSchema`."""

from __future__ import annotations

import logging
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from toolcrib.formats.common import Answers, Json, ModelCall, Turn, field, items, not_this_format
from toolcrib.formats.portable import (
    into_description,
    is_recursive,
    leads_to,
    lone_reference,
    note,
    portable,
)
from toolcrib.validation.schemas import Schema, subschemas, transform

if TYPE_CHECKING:
    from toolcrib.tools.tool import Tool

_log = logging.getLogger("toolcrib")


def define(tools: Mapping[str, Tool], strict: bool) -> list[Json]:
    declarations = [
        {
            "name": name,
            "description": tool.description.strip() or name,
            "parametersJsonSchema": _schema(tool),
        }
        for name, tool in tools.items()
    ]
    return [{"functionDeclarations": declarations}] if declarations else []


def _schema(tool: Tool) -> Schema:
    schema: Schema = transform(portable(tool.parameters), _supported)
    if is_recursive(schema):
        for node in subschemas(schema):
            properties, required = node.get("properties", {}), node.get("required", ())
            if cyclic := [
                name for name in required if leads_to(properties.get(name), node, schema)
            ]:
                _log.warning(
                    "Gemini allows cycles only in optional fields, so %r shows %s as optional.",
                    tool.name,
                    ", ".join(cyclic),
                )
                node["required"] = [name for name in required if name not in cyclic]
                note(node, f"Always give: {', '.join(cyclic)}.")
    return schema


def _supported(node: Schema) -> Schema:
    if "const" in node:
        node["enum"] = [node.pop("const")]
    unsupported: list[str] = [
        key for key in ("exclusiveMinimum", "exclusiveMaximum") if key in node
    ]
    if any(type(choice) not in (str, int, float) for choice in node.get("enum", ())):
        unsupported.append("enum")
    into_description(node, unsupported)
    return lone_reference(node)


def read(response: Any) -> Turn:
    candidates = items(field(response, "candidates"))
    candidate = candidates[0] if candidates else response
    parts = field(field(candidate, "content") or candidate, "parts")
    if parts is None and field(response, "candidates", "promptFeedback", "prompt_feedback") is None:
        raise not_this_format("gemini", "candidates[0].content, or that content")
    calls = [
        ModelCall(field(call, "id"), field(call, "name") or "", field(call, "args"))
        for part in items(parts)
        if (call := field(part, "functionCall", "function_call"))
    ]
    return Turn(calls, field(candidate, "finishReason", "finish_reason") == "MAX_TOKENS")


def write(answers: Answers) -> list[Json]:
    parts = []
    for call, result in answers:
        answer: Json = {"id": call.id} if call.id else {}
        answer.update(name=call.name, response={"output" if result.ok else "error": result.text})
        if result.images:
            answer["parts"] = [
                {"inlineData": {"mimeType": i.media_type, "data": i.base64}} for i in result.images
            ]
        parts.append({"functionResponse": answer})
    return [{"role": "user", "parts": parts}]
