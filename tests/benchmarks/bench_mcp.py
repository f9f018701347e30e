"""A stdio server, beside the SDK's low-level server and FastMCP, each in its own environment.

The client writes lines of JSON itself, because the SDK's would add its time to every side.
"""

import json
import subprocess
from contextlib import ExitStack, contextmanager
from functools import partial
from statistics import median
from time import perf_counter

from tests.benchmarks.harness import Row, environment, seconds_each
from tests.outside import REPOSITORY

FUNCTIONS = """
def add(a: int, b: int) -> int:
    return a + b

async def add_async(a: int, b: int) -> int:
    return a + b
"""
OURS = f"""{FUNCTIONS}
from toolcrib_mcp import serve_stdio
serve_stdio([add, add_async])
"""
FASTMCP = f"""{FUNCTIONS}
from fastmcp import FastMCP
FastMCP("sums", tools=[add, add_async]).run(show_banner=False, log_level="ERROR")
"""
# It validates nothing, and runs even the sync function on its event loop.
LOW_LEVEL = f"""{FUNCTIONS}
import anyio
from mcp import types
from mcp.server import Server
from mcp.server.stdio import stdio_server

SCHEMA = dict(type="object", properties=dict.fromkeys("ab", dict(type="integer")))

async def list_tools(context, params):
    tools = [types.Tool(name=name, input_schema=SCHEMA) for name in ("add", "add_async")]
    return types.ListToolsResult(tools=tools)

async def call_tool(context, params):
    given = params.arguments
    value = add(**given) if params.name == "add" else await add_async(**given)
    return types.CallToolResult(content=[types.TextContent(text=str(value))])

async def main():
    server = Server("sums", on_list_tools=list_tools, on_call_tool=call_tool)
    async with stdio_server() as streams:
        await server.run(*streams, server.create_initialization_options())

anyio.run(main)
"""
META = {
    "io.modelcontextprotocol/protocolVersion": "2026-07-28",
    "io.modelcontextprotocol/clientCapabilities": {},
}


@contextmanager
def started(command):
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as server:
        try:
            assert request(server, "tools/list")["tools"]
            yield server
        finally:
            server.kill()


def request(server, method, **params):
    message = {"jsonrpc": "2.0", "id": 1, "method": method, "params": {**params, "_meta": META}}
    server.stdin.write(json.dumps(message).encode() + b"\n")
    server.stdin.flush()
    return json.loads(server.stdout.readline())["result"]


def call(server, name):
    result = request(server, "tools/call", name=name, arguments={"a": 1, "b": 2})
    assert result["content"][0]["text"] == "3"


def seconds_to_list(command):
    begun = perf_counter()
    with started(command):
        return perf_counter() - begun


def beside_both(work, ours, low_level, fastmcp):
    yield Row(work, ours, "the SDK's low-level server", low_level, 1.15)
    yield Row(work, ours, "FastMCP", fastmcp, 1)


def rows():
    plugins = (str(REPOSITORY / "plugins" / name) for name in ("mcp", "basics"))
    python = environment("toolcrib-mcp", "--no-sources", str(REPOSITORY), *plugins)
    commands = [
        [python, "-c", OURS],
        [environment("mcp", "mcp"), "-c", LOW_LEVEL],
        [environment("fastmcp", "fastmcp"), "-c", FASTMCP],
    ]
    command_line = [python.with_name("toolcrib"), "mcp", "serve", "basics:*"]
    rounds = [[seconds_to_list(c) for c in (command_line, *commands)] for _ in range(10)]
    by_command, by_script, *peers = map(median, zip(*rounds[1:], strict=True))
    yield from beside_both("MCP: spawn to first tool list, `serve_stdio`", by_script, *peers)
    yield from beside_both("MCP: spawn to first tool list, the command", by_command, *peers)
    with ExitStack() as stack:
        servers = [stack.enter_context(started(command)) for command in commands]
        for kind, name in (("a sync", "add"), ("an async", "add_async")):
            times = seconds_each(*(partial(call, s, name) for s in servers), calls=50, rounds=41)
            yield from beside_both(f"MCP: a call of {kind} tool over stdio", *times)
