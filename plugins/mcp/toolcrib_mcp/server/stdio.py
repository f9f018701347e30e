"""Serving one client, and one toolbox, over standard input and output."""

from __future__ import annotations

import asyncio
import os
from collections.abc import Callable
from typing import Any, cast

import anyio
from mcp import types
from mcp.server.stdio import stdio_server

from toolcrib import Toolbox
from toolcrib_mcp.server.calls import Outcome, Request, is_modern
from toolcrib_mcp.server.definitions import Definitions
from toolcrib_mcp.server.pipes import Pipes, claimed_pipes
from toolcrib_mcp.server.protocol import Context, new_server
from toolcrib_mcp.server.questions import QuestionsInMemory, answered
from toolcrib_mcp.server.recipe import Recipe
from toolcrib_mcp.server.stopping import Stop, until_stopped


def serve_stdio(
    tools: Any = (),
    *,
    config: str | os.PathLike[str] | None = None,
    search: bool = False,
    **options: Any,
) -> None:
    """Serve tools until the client leaves or a signal arrives.

    From here on, the process's standard input is empty and its output goes to standard error.

    Args:
        tools: As for `Toolbox`; by default, the config's.
        config: A TOML file, as for `Toolbox.from_config`.
        search: Show the tools through `toolcrib_search.searchable`.
        **options: `Toolbox` keywords, but for `approve`. `root` defaults to the current directory.
    """
    serve(lambda: Recipe.of(tools, config, search, options))


def serve(recipe: Callable[[], Recipe]) -> None:
    with until_stopped() as stop, claimed_pipes() as pipes, recipe().open() as toolbox:
        asyncio.run(_serve(toolbox, pipes, stop))


async def _serve(toolbox: Toolbox, pipes: Pipes, stop: Stop) -> None:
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
