"""Selectors that were meant for a server, and leave out part of `mcp.NAME:TOOL`."""

from __future__ import annotations

from collections.abc import Collection
from fnmatch import fnmatchcase
from importlib.metadata import distributions

from toolcrib import Tool, ToolFactory, tool_registry
from toolcrib_mcp.hooks import SOURCE_PREFIX


def meant_by(selector: str, servers: Collection[str]) -> list[str]:
    """What `time`, `time:*`, `mcp:*`, `mcp:time` and the like would be, written in full."""
    source, _, tools = selector.partition(":")
    if source == "mcp":
        server, _, rest = tools.partition(":")
        if named := _named(server, servers):
            servers, tools = named, rest
    else:
        servers = _named(source, servers)
    return [f"{SOURCE_PREFIX}{name}:{tools or '*'}" for name in servers]


def may_mean_another(selector: str, offered: Collection[Tool]) -> bool:
    """Whether something that is installed, registered or offered might match it."""
    listed = (name for names in ToolFactory.list_tools().values() for name in names)
    for name in (*listed, *(tool.name for tool in offered)):
        if fnmatchcase(name, selector) or name.endswith(f":{selector}"):
            return True
    source, colon, _ = selector.partition(":")
    if not colon:
        return False
    return bool(
        _named(source, [tool.source for tool in offered])
        or _provides(source, "toolcrib.tools.")
        or tool_registry.list_tools(source)
    )


def names_another(section: str, offered: Collection[Tool]) -> bool:
    """Whether a section of the settings might be for another tool, source or plugin."""
    selectors = (section, f"{section}:*")
    return _provides(section, "toolcrib.") or any(may_mean_another(s, offered) for s in selectors)


def _named(word: str, names: Collection[str]) -> list[str]:
    return [name for name in names if name.replace("_", "-") == word.replace("_", "-")]


def _provides(source: str, group: str) -> bool:
    """Whether it has such entry points. Metadata is read, since the registry omits broken tools."""
    return any(
        entry.group.startswith(group)
        for name in (source, f"toolcrib-{source}")
        for distribution in distributions(name=name)
        for entry in distribution.entry_points
    )
