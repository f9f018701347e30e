"""What the formats share."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from toolcrib.result import Image, ToolResult
    from toolcrib.tools.tool import Tool

Json = dict[str, Any]


class ModelCall(NamedTuple):
    """A call as a model sent it."""

    id: str | None
    name: str
    arguments: Any


class Turn(NamedTuple):
    """The calls in a response, and whether it stopped at its token limit."""

    calls: list[ModelCall]
    cut_off: bool = False


Answers = Sequence[tuple[ModelCall, "ToolResult"]]


def field(holder: Any, *names: str) -> Any:
    """The first of these keys or attributes that is set; None if none is."""
    for name in names:
        value = holder.get(name) if isinstance(holder, Mapping) else getattr(holder, name, None)
        if value is not None:
            return value
    return None


def items(value: Any) -> Sequence[Any]:
    """A list from a response, where None or text stands for an empty one."""
    return value if isinstance(value, Sequence) and not isinstance(value, str | bytes) else ()


def not_this_format(name: str, expected: str) -> ValueError:
    return ValueError(
        f"This is not a response in the {name} format: expected {expected}. "
        "Check the format, and pass a whole response rather than a stream or a piece of one."
    )


def described(tool: Tool) -> Json:
    """The `description` field, which is left out rather than sent empty."""
    return {"description": tool.description} if tool.description.strip() else {}


def data_url(image: Image) -> str:
    return f"data:{image.media_type};base64,{image.base64}"


def has_calls_of_another_format(message: Any, own: str) -> bool:
    """Whether a bare message, which every provider has, holds some other provider's calls."""
    blocks = items(field(message, "content"))
    found = {
        "openai": field(message, "tool_calls"),
        "anthropic": any(field(block, "type") == "tool_use" for block in blocks),
        "bedrock": any(field(block, "toolUse") for block in blocks),
        "gemini": field(message, "parts"),
    }
    return any(present for name, present in found.items() if name != own)
