"""The providers' wire formats, one to a file. None of them imports an SDK."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from toolcrib.contracts.extensions import Format
from toolcrib.discovery.catalogue import FORMATS, Catalogue
from toolcrib.errors import DefinitionError, did_you_mean

if TYPE_CHECKING:
    from toolcrib.tools.tool import Tool

BUILT_IN_FORMATS = ("openai", "openai-responses", "anthropic", "gemini", "bedrock", "mcp")


def format_names(installed: Catalogue) -> list[str]:
    """The installed formats, starting with the built-in ones."""
    names = {entry.name for entry in installed.entries(FORMATS)}
    return [*(n for n in BUILT_IN_FORMATS if n in names), *sorted(names - set(BUILT_IN_FORMATS))]


def format_named(name: str, installed: Catalogue) -> Format:
    """The format that an entry point gives this name. Raises `ValueError` if there is none."""
    key = (FORMATS, str(name))
    if key not in installed.derived:
        installed.derived[key] = _load(name, installed)
    format: Format = installed.derived[key]
    return format


def define(format: Format, tools: Mapping[str, Tool], strict: bool) -> list[dict[str, Any]]:
    """The provider's definitions of some tools, or an error that names the malformed one."""
    try:
        return format.define(tools, strict)
    except (AttributeError, TypeError):
        from toolcrib.tools.tool import spec_of

        # Exporting skips the cost of compiling raw schemas. Compile them now, to name the bad one.
        for tool in tools.values():
            _ = spec_of(tool).arguments
        raise


def _load(name: str, installed: Catalogue) -> Format:
    loaded = installed.extension(FORMATS, name)
    if loaded is None:
        known = format_names(installed)
        hint = did_you_mean(str(name), known)
        raise ValueError(f"{name!r} is not a format.{hint} Use one of: {', '.join(known)}.")
    format = loaded() if isinstance(loaded, type) else loaded
    if not isinstance(format, Format):
        raise DefinitionError(f"The format {name!r} needs define, read and write. Fix its plugin.")
    return format
