"""Bounding what a server's answers cost, before the SDK validates them.

Pydantic describes every fault that it finds, so a long list of bad entries takes hundreds of times
its size in memory. Here the entries are validated one at a time.
"""

from __future__ import annotations

import json
from typing import Any

from mcp import types
from mcp.client import ClientSession, MCPMessage, SendNext
from mcp.types.methods import validate_server_result
from pydantic import ValidationError

from toolcrib import ToolError

MOST_TOOLS = 10_000
MAX_TOOL_BYTES = 1 << 20
MAX_LIST_BYTES = 32 << 20


class Screen:
    """Middleware for the SDK's client, for one session.

    Attributes:
        left_out: How many of the listed entries were not valid tools.
    """

    def __init__(self) -> None:
        self.left_out = 0
        self._entries = self._bytes = 0

    async def __call__(self, message: MCPMessage[ClientSession], send: SendNext) -> dict[str, Any]:
        result = await send(message)
        version = message.context.protocol_version or "2025-11-25"
        if message.method == "tools/list" and isinstance(result.get("tools"), list):
            if not message.params.get("cursor"):
                self.left_out = self._entries = self._bytes = 0
            return {**result, "tools": self._valid_tools(result, version)}
        if message.method == "tools/call" and isinstance(result.get("content"), list):
            for block in result["content"][:-1]:  # The SDK's own check finds one fault cheaply.
                validate_server_result(message.method, version, {**result, "content": [block]})
        return result

    def _valid_tools(self, page: dict[str, Any], version: str) -> list[Any]:
        self._entries += len(page["tools"])
        if self._entries > MOST_TOOLS:
            raise ToolError(f"It lists more than {MOST_TOOLS:,} tools. Make it offer fewer.")
        validate_server_result("tools/list", version, {**page, "tools": []})
        valid = []
        for entry in page["tools"]:
            size = len(json.dumps(entry))
            self._bytes += size
            if self._bytes > MAX_LIST_BYTES:
                raise ToolError(
                    f"Its list of tools is over {MAX_LIST_BYTES >> 20} MiB. Make it offer fewer."
                )
            if size <= MAX_TOOL_BYTES and _is_valid({**page, "tools": [entry]}, version):
                valid.append(entry)
            else:
                self.left_out += 1
        return valid


def _is_valid(page: dict[str, Any], version: str) -> bool:
    try:
        validate_server_result("tools/list", version, page)
    except ValidationError:
        return False
    return True


def only_progress(message: MCPMessage[ClientSession]) -> MCPMessage[ClientSession] | None:
    """Drop the notifications that nothing here reads. The SDK would log bad ones, unmasked."""
    if message.method != "notifications/progress":
        return None
    try:
        types.ProgressNotificationParams.model_validate(message.params)
    except ValidationError:
        return None
    return message
