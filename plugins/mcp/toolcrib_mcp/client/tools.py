"""A server's tools as `Tool`s, and its results as values."""

from __future__ import annotations

import json
import logging
from base64 import b64decode
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from mcp import types

from toolcrib import Image, Tool, ToolContext, ToolError
from toolcrib_mcp.client.connection import Connection
from toolcrib_mcp.hooks import SOURCE_PREFIX

_log = logging.getLogger("toolcrib.mcp")


def remote_tools(connection: Connection, mask: Callable[[str], str]) -> list[Tool]:
    """One tool that is defined wrongly is left out, so that it cannot spoil a whole request."""
    tools = []
    for listed in {listed.name: listed for listed in connection.tools()}.values():
        try:
            tools.append(_checked(_tool(connection, listed)))
        except ValueError as error:
            _log.warning("Left out a tool of MCP server %r: %s", connection.name, mask(str(error)))
    return tools


def _tool(connection: Connection, listed: types.Tool) -> Tool:
    # The server's own arguments may have any name, such as "context".
    async def call(_toolcrib_context: ToolContext, **arguments: Any) -> Any:
        return _value(await connection.call(listed.name, arguments, _toolcrib_context.progress))

    # A server's word can raise the risk, and never lower it.
    destructive = listed.annotations is not None and listed.annotations.destructive_hint
    return Tool(
        listed.name,
        listed.description or listed.title or "",
        function=call,
        parameters=listed.input_schema,
        risk=2 if destructive else 1,
        runner="inline",
        source=SOURCE_PREFIX + connection.name,
    )


def _checked(tool: Tool) -> Tool:
    try:
        tool.validate_inputs({})
    except ToolError as error:
        if error.kind != "invalid_arguments":
            raise
    return tool


def _value(result: types.CallToolResult) -> Any:
    parts = [_part(block) for block in result.content]
    content: Any = parts[0] if len(parts) == 1 else parts
    if all(isinstance(part, str) for part in parts):
        content = "\n".join(parts)
    structured = result.structured_content
    if result.is_error:
        said = [part for part in parts if isinstance(part, str)]
        if structured is not None and not _restates(content, structured):
            said.append(json.dumps(structured, ensure_ascii=False))
        raise ToolError("\n".join(said))
    if structured is None:
        return content
    if not parts or _restates(content, structured):
        return structured
    return {"content": content, "structured_content": structured}


def _part(block: types.ContentBlock) -> Any:
    if isinstance(block, types.TextContent):
        return block.text
    if isinstance(block, types.ImageContent):
        with suppress(ValueError):  # Not a kind that providers take.
            return Image(b64decode(block.data), block.mime_type)
    return block.model_dump(mode="json", by_alias=True, exclude_none=True)


def _restates(content: Any, structured: Any) -> bool:
    """Whether the content only spells out the data. The SDKs wrap a bare value as `result`."""
    same = [structured]
    if isinstance(structured, dict) and list(structured) == ["result"]:
        same.append(structured["result"])
    with suppress(TypeError, ValueError, RecursionError):
        return content in same or json.loads(content) in same
    return False
