"""The providers' wire formats, one a file. None of them imports an SDK."""

from __future__ import annotations

from collections.abc import Mapping
from importlib import import_module
from typing import TYPE_CHECKING

from toolcrib.contracts.errors import did_you_mean
from toolcrib.formats.common import Format, Json

if TYPE_CHECKING:
    from toolcrib.tools.tool import Tool

FORMATS = ("openai", "openai-responses", "anthropic", "gemini", "bedrock", "mcp")


def format_named(name: str) -> Format:
    if name not in FORMATS:
        hint = did_you_mean(str(name), FORMATS)
        raise ValueError(f"{name!r} is not a format.{hint} Use one of: {', '.join(FORMATS)}.")
    return import_module(f"{__name__}.{name.replace('-', '_')}")


def define(format: str, tools: Mapping[str, Tool], strict: bool) -> list[Json]:
    wire = format_named(format)
    try:
        return wire.define(tools, strict)
    except (AttributeError, TypeError):
        # Exporting skips the cost of compiling raw schemas. Compile them now, to name the bad one.
        for tool in tools.values():
            _ = tool._arguments
        raise
