import asyncio

from toolcrib import ToolContext


def add(a: int, b: int = 1) -> int:
    """Add two numbers."""
    return a + b


def echo(text: str, path: str = "") -> str:
    """Give the text back."""
    return text


def explode() -> None:
    """Fail."""
    raise KeyError("gone")


async def hang() -> None:
    """Never end."""
    await asyncio.Event().wait()


def add_twice(a: int, context: ToolContext) -> int:
    """Call another tool."""
    return context.toolbox["add"](a=context.toolbox["add"](a=a))
