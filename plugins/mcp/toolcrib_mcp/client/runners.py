"""Refusing a `runner` setting that cannot confine a server.

A server's tool runs in the server's process, wherever the call to it is made from.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from typing import Any

from toolcrib import Tool
from toolcrib_mcp.client.hints import names_another
from toolcrib_mcp.client.settings import ServerSettings
from toolcrib_mcp.hooks import SOURCE_PREFIX


class RunnerCheck:
    """Raises `ValueError` for a section of the settings that gives a server's tool a runner."""

    def __init__(
        self, servers: Mapping[str, ServerSettings], sections: Mapping[str, Mapping[str, Any]]
    ) -> None:
        self._servers = servers
        self._runners = {
            name: keys["runner"] for name, keys in sections.items() if "runner" in keys
        }
        # What each section that asks for isolation is about. A copy's is about its original.
        self._subjects = {
            name: str(sections[name].get("use", name))
            for name, runner in self._runners.items()
            if runner != "inline"
        }

    def before_start(self, name: str, other_tools: Collection[Tool]) -> None:
        source, sources = SOURCE_PREFIX + name, {SOURCE_PREFIX + each for each in self._servers}
        for section, subject in self._subjects.items():
            if section == "*":
                # A server with a URL runs nothing here, so there is nothing of it to confine.
                applies = bool(self._servers[name].command) and source not in self._runners
            elif (prefix := subject.partition(":")[0]) in sources:
                applies = prefix == source
            else:  # A name that nothing else has can only be meant for a server's tool.
                applies = not names_another(subject, other_tools)
            if applies:
                raise self._refusal(name, section)

    def after_listing(self, name: str, tools: Iterable[Tool]) -> None:
        """Catch a bare name that both the server and something else have."""
        names = {tool.name for tool in tools}
        for section, subject in self._subjects.items():
            if subject in names and f"{SOURCE_PREFIX}{name}:{section}" not in self._runners:
                raise ValueError(
                    f"{self._fault(name, section)}, which has a tool called {subject!r}. If the "
                    f"setting is for another tool, put its source in front: 'SOURCE:{subject}'."
                )

    def _refusal(self, name: str, section: str) -> ValueError:
        if self._servers[name].url:
            return ValueError(
                f"{self._fault(name, section)}, which runs wherever its url leads. Remove the "
                "setting, and limit the server's tools with `rules` or a narrower selector."
            )
        step = "remove the setting"
        if section == "*":
            step = f"set runner = 'inline' under {SOURCE_PREFIX + name!r}"
        return ValueError(
            f"{self._fault(name, section)}, which is a program of its own. To confine it, make its "
            f"command start it in a container or a sandbox. Then, or to run it as it is, {step}."
        )

    def _fault(self, name: str, section: str) -> str:
        setting = f"runner = {self._runners[section]!r} under {section!r}"
        return f"The setting {setting} cannot confine MCP server {name!r}"
