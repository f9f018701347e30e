"""The SDK's server, given what to list and how to call."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from importlib.metadata import version
from typing import Any

from mcp import MCPError, types
from mcp.server import Server
from mcp.server.context import ServerRequestContext

from toolcrib import ToolError
from toolcrib_mcp.server.calls import Outcome
from toolcrib_mcp.server.definitions import Definition
from toolcrib_mcp.server.results import refusal

Context = ServerRequestContext[Any]


def new_server(
    definitions: Callable[[Context], list[Definition]],
    call: Callable[[Context, types.CallToolRequestParams], Awaitable[Outcome]],
    mask: Callable[[str], str],
) -> Server[Any]:
    async def list_tools(
        context: Context, params: types.PaginatedRequestParams | None
    ) -> types.ListToolsResult:
        if params is not None and params.cursor:
            raise MCPError(types.INVALID_PARAMS, "The list has one page. Send no cursor.")
        return types.ListToolsResult.model_validate({"tools": definitions(context)})

    async def call_tool(context: Context, params: types.CallToolRequestParams) -> Outcome:
        try:
            return await call(context, params)
        except ToolError as error:  # From the store, say. The SDK would hide the message.
            return refusal(ToolError(mask(error.message), error.kind))

    return Server(
        "toolcrib",
        version=version("toolcrib-mcp"),
        on_list_tools=list_tools,
        on_call_tool=call_tool,
    )
