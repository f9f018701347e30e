"""The tools that the conformance suite's scenarios call by name."""

import asyncio

from mcp import types

from toolcrib import Image, Tool, ToolContext, ToolError

IMAGE = Image(b"\x89PNG\r\n\x1a\n")
RESOURCE = types.EmbeddedResource(
    resource=types.TextResourceContents(uri="test://note", mime_type="text/plain", text="A note.")
)
CONTACT = {
    "$schema": "https://json-schema.org/draft/2020-12/schema",
    "type": "object",
    "$defs": {"address": {"$anchor": "addressDef", "type": "object"}},
    "properties": {
        "address": {"$ref": "#/$defs/address"},
        "phone": {"type": "string"},
        "email": {"type": "string"},
    },
    "allOf": [{"anyOf": [{"required": ["phone"]}, {"required": ["email"]}]}],
    "if": {"required": ["address"]},
    "then": {"required": ["phone"]},
    "else": {"required": ["email"]},
    "additionalProperties": False,
}
ROUTED = {"type": "object", "properties": {"region": {"type": "string", "x-mcp-header": "Region"}}}


def fail():
    raise ToolError("It failed, as it should.")


async def report(context: ToolContext):
    for done in (0, 50, 100):
        context.progress(done, 100)
        await asyncio.sleep(0.05)
    return "Done."


def done(**_):
    return "Done."


def tool(name, function, risk=0, **options):
    return Tool(name, "A fixture of the suite.", function=function, risk=risk, **options)


TOOLS = [
    tool("test_simple_text", lambda: "Some text."),
    tool("test_image_content", lambda: IMAGE),
    tool("test_audio_content", lambda: types.AudioContent(data="UklGRg==", mime_type="audio/wav")),
    tool("test_embedded_resource", lambda: RESOURCE),
    tool("test_multiple_content_types", lambda: ["Three kinds:", IMAGE, RESOURCE]),
    tool("test_error_handling", fail),
    tool("test_tool_with_progress", report),
    tool("json_schema_2020_12_tool", done, parameters=CONTACT),
    tool("test_custom_headers", done, parameters=ROUTED),
    tool("test_reconnection", done),
    tool("test_logging_tool", done),
    # In `ask` mode these need approval, which is the one question that the server asks.
    tool("test_elicitation", done, risk=1),
    tool("test_streaming_elicitation", done, risk=1),
    *(
        tool(f"test_input_required_result_{name}", done, risk=1)
        for name in ("elicitation", "request_state", "tampered_state", "capabilities")
    ),
]
