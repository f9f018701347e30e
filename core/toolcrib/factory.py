"""`ToolFactory`: enumerate the installed tools, and get one as a callable."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from toolcrib.discovery.registry import process_tools

if TYPE_CHECKING:
    from toolcrib.call.handle import ToolHandle

KINDS = ("stateless", "stateful")


def checked_kind(tool_type: str | None) -> None:
    if tool_type not in (None, *KINDS):
        raise ValueError(f"tool_type must be 'stateless' or 'stateful', not {tool_type!r}.")


class ToolFactory:
    """The installed tools, and those registered in this process."""

    @staticmethod
    def list_tools(tool_type: str | None = None) -> dict[str, list[str]]:
        """The names under `stateless` and `stateful`, or under just one. Imports no plugin.

        A name that two plugins share is listed for each, as `source:name`.
        """
        checked_kind(tool_type)
        shelf = process_tools.shelf()
        names: dict[str, list[str]] = {kind: [] for kind in KINDS}
        for listing in shelf.unshadowed():
            names[KINDS[listing.stateful]].append(shelf.label(listing))
        return {kind: sorted(names[kind]) for kind in KINDS if tool_type in (None, kind)}

    @staticmethod
    def get_tool(name: str, tool_type: str | None = None, **settings: Any) -> ToolHandle:
        """A toolbox of one tool, as a callable that returns the value or raises `ToolError`.

        It has the definition's attributes, and `acall`, `reset` and `close`. Each stateful
        one has fresh state.

        Raises:
            ValueError: For an unknown name, the wrong `tool_type`, or a wrong setting.
        """
        from toolcrib.toolbox import Toolbox

        checked_kind(tool_type)
        listing, *others = process_tools.shelf().select(name)
        if others:
            raise ValueError(f"{name!r} matches several tools. Give them to a Toolbox.")
        if tool_type not in (None, KINDS[listing.stateful]):
            raise ValueError(f"{name} is {KINDS[listing.stateful]}, not {tool_type}.")
        toolbox = Toolbox([listing.load()], settings={listing.name: settings} if settings else None)
        return toolbox[next(iter(toolbox.tools))]
