"""`toolcrib mcp`. The SDK is imported only to serve."""

from __future__ import annotations

import json
import os
import sys
from contextlib import redirect_stdout

import click
from click.core import ParameterSource

from toolcrib import ToolboxOptions
from toolcrib_mcp.server import IDLE_SECONDS, MAX_BODY_BYTES

_HTTP_ONLY = ("host", "port", "hosts", "origins", "idle_seconds", "max_body_bytes")

_selectors = click.argument("selectors", nargs=-1, metavar="[SELECTOR]...")
_search = click.option(
    "--search", is_flag=True, help="Show only search_tools and call_tool (needs toolcrib-search)."
)


@click.group("mcp")
def command() -> None:
    """Serve tools to MCP hosts."""


@command.command()
@_selectors
@_search
@click.option("--http", is_flag=True, help="Serve streamable HTTP at /mcp, in place of stdio.")
@click.option("--host", default="127.0.0.1", show_default=True, help="The address to listen on.")
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    default=8000,
    show_default=True,
    help="The port; 0 takes a free one.",
)
@click.option("--allow-host", "hosts", multiple=True, help="A Host header to accept.")
@click.option("--allow-origin", "origins", multiple=True, help="An Origin header to accept.")
@click.option(
    "--idle-seconds",
    type=float,
    default=IDLE_SECONDS,
    show_default=True,
    help="How long a client's state outlives its last use.",
)
@click.option(
    "--max-body-bytes", default=MAX_BODY_BYTES, show_default=True, help="The largest request."
)
@ToolboxOptions.add_to
def serve(
    selectors: tuple[str, ...],
    search: bool,
    http: bool,
    host: str,
    port: int,
    hosts: tuple[str, ...],
    origins: tuple[str, ...],
    idle_seconds: float,
    max_body_bytes: int,
    options: ToolboxOptions,
) -> None:
    """Serve tools over stdio or HTTP. The root defaults to the current directory.

    Over HTTP, clients must send the bearer token in TOOLCRIB_MCP_TOKEN, if that is set. Any
    address but loopback needs it.

    \b
    Examples:
      toolcrib mcp serve 'files:*' --mode ask
      toolcrib mcp serve --config toolcrib.toml --http --port 8000
    """
    from toolcrib_mcp.server.recipe import Recipe

    if http:
        from toolcrib_mcp.server.app import App
        from toolcrib_mcp.server.listening import listen
        from toolcrib_mcp.server.underway import Underway

        token = os.environ.get("TOOLCRIB_MCP_TOKEN", "").strip() or None

        def make_app(name: str, underway: Underway) -> App:
            recipe = Recipe(selectors, options, search)
            return App(
                recipe, underway, token, [name, *hosts], origins, idle_seconds, max_body_bytes
            )

        return listen(make_app, host, port, has_token=token is not None)
    context = click.get_current_context()
    for parameter in context.command.params:
        if parameter.name in _HTTP_ONLY:
            if context.get_parameter_source(parameter.name) is ParameterSource.COMMANDLINE:
                raise ValueError(f"{parameter.opts[0]} is for HTTP. Add --http.")
    from toolcrib_mcp.server import launch

    launch.serve(lambda: Recipe(selectors, options, search))


@command.command()
@_selectors
@_search
@click.option("--name", default="toolcrib", show_default=True, help="The server's name.")
@ToolboxOptions.add_to
def config(selectors: tuple[str, ...], search: bool, name: str, options: ToolboxOptions) -> None:
    """Print the entry for a host's mcpServers, which serves these tools over stdio.

    \b
    Example:
      toolcrib mcp config 'files:*' --root ~/notes --mode ask
    """
    from toolcrib_mcp.entry import host_entry

    with redirect_stdout(sys.stderr):
        entry = host_entry(selectors, options, search)
    click.echo(json.dumps({"mcpServers": {name: entry}}, indent=2))
    if unfilled := [key for key, value in entry.get("env", {}).items() if value == f"${{{key}}}"]:
        advice = "If your host does not expand ${...}, put the values in"
        click.echo(f"{advice}: {', '.join(unfilled)}.", err=True)
