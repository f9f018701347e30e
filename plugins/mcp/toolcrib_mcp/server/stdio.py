"""Serving one client, and one toolbox, over standard input and output."""

from __future__ import annotations

from typing import Any, cast

import anyio
from mcp import types
from mcp.server.stdio import stdio_server

from toolcrib import Toolbox
from toolcrib_mcp.server.calls import Outcome, Request, is_modern
from toolcrib_mcp.server.definitions import Definitions
from toolcrib_mcp.server.pipes import Pipes
from toolcrib_mcp.server.protocol import Context, new_server
from toolcrib_mcp.server.questions import QuestionsInMemory, answered
from toolcrib_mcp.server.stopping import Stop


async def answer_client(toolbox: Toolbox, pipes: Pipes, stop: Stop) -> None:
    questions = QuestionsInMemory()

    async def call(context: Context, params: types.CallToolRequestParams) -> Outcome:
        earlier = await answered(questions, params)
        return await Request(context, params, params.arguments, questions, earlier).run(toolbox)

    # Async tools are closed on the loop that they ran on.
    async with toolbox:
        listed = Definitions(toolbox)
        server = new_server(
            lambda c: listed.whole if is_modern(c) else listed.plain, call, toolbox.mask
        )
        with anyio.CancelScope() as serving:
            stop.call(serving.cancel)
            async with stdio_server(cast(Any, pipes), cast(Any, pipes)) as (incoming, outgoing):
                await server.run(incoming, outgoing, server.create_initialization_options())
