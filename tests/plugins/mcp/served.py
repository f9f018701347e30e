"""The tools that the tests serve. As a script, it serves them over stdio, or as its flags say."""

import asyncio
import os
import subprocess
import sys
import time
from pathlib import Path

from pydantic import BaseModel

from toolcrib import Image, StatefulTool, Tool, ToolContext, ToolError
from toolcrib.support import child_environment, run_process

PIXELS = b"\x89PNG\r\n\x1a\n\x00\xff"
KEY = "key-0123456789abcdef"


class Place(BaseModel):
    city: str
    people: int


def add(a: int, b: int) -> int:
    """Add two numbers."""
    return a + b


def place() -> Place:
    return Place(city="東京", people=14)


def picture():
    return ["A dot.", Image(PIXELS)]


def attach(context: ToolContext):
    from mcp import types  # Not at the top, so that the server's own import of it is tested.

    note = types.TextResourceContents(uri="test://note", text=context.environ["SAMPLE_KEY"])
    return ["A note.", types.EmbeddedResource(resource=note)]


def leak(context: ToolContext, fail: bool = False):
    said = f"The key is {context.environ['SAMPLE_KEY']}."
    context.progress(1, 1, said)
    if fail:
        raise ToolError(said)
    return {"said": said}


def count(context: ToolContext, steps: list[float]):
    for step in steps:
        context.progress(step, 3, f"at {step:g}")
    return "counted"


async def wait(context: ToolContext, mark: str):
    context.path(f"{mark}.started").touch()
    try:
        await asyncio.sleep(300)
    finally:
        await asyncio.sleep(0)  # Clean-up may have to wait for things too.
        context.path(f"{mark}.ended").touch()


def spin(context: ToolContext, mark: str):
    context.path(f"{mark}.started").touch()
    try:
        while True:
            context.progress(0)
            time.sleep(0.02)
    finally:
        context.path(f"{mark}.ended").touch()


async def spawn(context: ToolContext):
    command = ["sh", "-c", "sleep 300 & echo $! > pid.new; mv pid.new child.pid; wait"]
    await run_process(command, env=child_environment(os.environ), timeout=None, cwd=context.cwd)


def noisy():
    print("a tool's print")
    os.write(1, b'{"jsonrpc":"2.0","id":1,"result":{}}\n')
    child = subprocess.run(["sh", "-c", 'echo "a child\'s echo"; read line'], check=False)
    return {"child_read": child.returncode == 0, "tool_read": sys.stdin.read()}


def append(context: ToolContext, path: str, text: str = "x"):
    with context.path(path, write=True).open("a", encoding="utf-8") as file:
        file.write(text)
    return "appended"


async def append_twice(context: ToolContext, path: str):
    for text in "ab":
        result = await context.toolbox.acall("append", {"path": path, "text": text}, key=text)
        if result.error:
            raise result.error
    return "both"


def where(context: ToolContext, move: str = ""):
    context.cwd = context.path(move or ".")
    return str(context.cwd)


class Tally(StatefulTool):
    """Count."""

    name = "tally"
    risk = 0

    def __init__(self, closed_mark: Path | None = None):
        self._closed_mark = closed_mark
        self.reset()

    def reset(self):
        self.total = 0

    def __call__(self, by: int = 1) -> int:
        self.total += by
        return self.total

    def close(self):
        if self._closed_mark and self.total:
            self._closed_mark.write_text(str(self.total))


EITHER = {
    "type": "object",
    "properties": {"id": {"type": "string"}, "slug": {"type": "string"}},
    "anyOf": [{"required": ["id"], "description": KEY}, {"required": ["slug"]}],
}
STATELESS = [
    Tool("either", function=lambda **given: given, parameters=EITHER, risk=0),
    Tool(function=add, risk=0, read_only=True),
    *(Tool(function=f, risk=0) for f in (place, picture, count, wait, spin, spawn, noisy, where)),
    Tool(function=leak, risk=0, secrets=["sample_key"]),
    Tool(function=attach, risk=0),
    Tool(function=append, risk=2),
    Tool(function=append_twice, delegates=True),
]

if __name__ == "__main__":
    from toolcrib import tool_registry
    from toolcrib.cli.main import main

    for tool in [*STATELESS, Tally]:
        tool_registry.register(tool)
    main(["mcp", "serve", *sys.argv[1:]])
