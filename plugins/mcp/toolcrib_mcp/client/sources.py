"""One toolbox's MCP servers, each the source `mcp.NAME`."""

from __future__ import annotations

import weakref
from collections.abc import Generator, Iterable, Mapping, Sequence
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING, Any

from toolcrib import Tool, Toolbox, ToolError, hookimpl
from toolcrib_mcp.client.credentials import secrets_of
from toolcrib_mcp.client.hints import may_mean_another, meant_by
from toolcrib_mcp.client.runners import RunnerCheck
from toolcrib_mcp.client.settings import read_servers
from toolcrib_mcp.hooks import SOURCE_PREFIX

if TYPE_CHECKING:
    from toolcrib_mcp.client.connection import Connection


class StartError(ToolError, ValueError):
    """A selected server could not be reached, so its selector stands for nothing."""


class Sources:
    """Starts a server when a selector first names it. A toolbox's views share its servers."""

    def __init__(self, toolbox: Toolbox, settings: Mapping[str, Any]) -> None:
        self._settings = settings
        self._servers = read_servers(settings["mcp"])
        self._owner = weakref.ref(toolbox)
        self._connections: dict[str, Connection] = {}
        self._tools: dict[str, list[Tool]] = {}
        for server in self._servers.values():
            for secret in secrets_of(server):
                toolbox.conceal(secret)

    @hookimpl(wrapper=True)
    def toolcrib_collect_tools(
        self,
        toolbox: Toolbox,
        selectors: Sequence[str],
        tool_settings: Mapping[str, Mapping[str, Any]],
        given: Sequence[Tool],
    ) -> Generator[None, list[Iterable[Tool]], list[Iterable[Tool]]]:
        """A wrapper, since a selector is wrong only if no other plugin has a tool for it."""
        others = [tool for offer in (yield) for tool in offer]
        enabled = [name for name, server in self._servers.items() if not server.disabled]
        sections = set(self._settings) - {"mcp"}
        for selector in selectors:
            meant = meant_by(selector, enabled)
            # A section of that name may be a copy's. Reading it would spare its keys a check.
            if meant and not (selector in sections or may_mean_another(selector, others)):
                raise ValueError(
                    f"No tool matches {selector!r}. An MCP server's source is {SOURCE_PREFIX}NAME. "
                    f"Did you mean {' or '.join(map(repr, meant))}?"
                )
        chosen = list(dict.fromkeys(n for each in selectors for n in self._selected_by(each)))
        runners = RunnerCheck(self._servers, tool_settings)
        for name in chosen:
            runners.before_start(name, [*others, *given])
        tools = self._collect(toolbox, chosen)
        for name in chosen:
            selected = (tool for tool in self._tools[name] if any(map(tool.matches, selectors)))
            runners.after_listing(name, selected)
        return [tools, others]

    def _collect(self, toolbox: Toolbox, chosen: list[str]) -> list[Tool]:
        left_out = {SOURCE_PREFIX + name for name in self._servers.keys() - set(chosen)}
        for section in self._settings:
            # Reading a section marks it as no mistake: one config serves many toolboxes.
            if section.partition(":")[0] in left_out:
                self._settings.get(section)
        for name in chosen:  # They start side by side.
            if name not in self._connections:
                self._start(name, self._owner() or toolbox)
        for name in chosen:
            if name not in self._tools:
                self._tools[name] = self._list(name, toolbox)
        return [tool for tools in self._tools.values() for tool in tools]

    def _selected_by(self, selector: str) -> list[str]:
        """A bare name selects no server: each would have to start, to say whether it has it."""
        pattern, colon, _ = selector.partition(":")
        if not colon and selector != "*":
            if selector.removeprefix(SOURCE_PREFIX) in self._servers.keys() - {selector}:
                raise ValueError(f"{selector!r} is a source. Select its tools as '{selector}:*'.")
            return []
        pattern = pattern.replace("_", "-")
        enabled = [name for name, server in self._servers.items() if not server.disabled]
        found = [n for n in enabled if fnmatchcase(SOURCE_PREFIX + n.replace("_", "-"), pattern)]
        if not found and pattern.startswith(SOURCE_PREFIX):
            known = ", ".join(SOURCE_PREFIX + name for name in enabled) or "none"
            raise ValueError(f"No enabled MCP server matches {selector!r}. Enabled: {known}.")
        return found

    def _start(self, name: str, toolbox: Toolbox) -> None:
        server = self._servers[name].expanded(name, toolbox.environ)
        for secret in secrets_of(server):
            toolbox.conceal(secret)
        from toolcrib_mcp.client.connection import Connection

        connection = Connection(name, server, toolbox)
        self._connections[name] = connection
        connection.start()

    def _list(self, name: str, toolbox: Toolbox) -> list[Tool]:
        from toolcrib_mcp.client.tools import remote_tools

        try:
            return remote_tools(self._connections[name], toolbox.mask)
        except ToolError as error:
            self._connections.pop(name).close()
            raise StartError(toolbox.mask(error.message), "not_configured") from None
