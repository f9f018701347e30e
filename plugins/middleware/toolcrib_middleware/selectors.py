"""The selectors that key the `retry` and `rate_limit` tables."""

from collections.abc import Collection, Iterable
from difflib import get_close_matches
from fnmatch import fnmatchcase

from toolcrib import Tool, ToolFactory, tool_registry
from toolcrib_middleware.options import wrong_setting


def is_glob(selector: str) -> bool:
    return any(character in selector for character in "*?[")


def narrowest(selectors: Iterable[str], tool: Tool) -> str | None:
    """Of those that match, a name beats a glob, then the longest wins, and then the first."""
    matching = filter(tool.matches, selectors)
    return max(matching, key=lambda selector: (not is_glob(selector), len(selector)), default=None)


def check_selectors(table: str, selectors: Iterable[str], tools: Collection[Tool]) -> None:
    """Refuse a selector that can match nothing, since a typo would leave its tool unlimited.

    One that matches only installed tools is fine, so that one config can serve several toolboxes.
    """
    for selector in selectors:
        if not (any(tool.matches(selector) for tool in tools) or _is_installed(selector)):
            names = {*_installed_names(), *(tool.name for tool in tools)}
            names.update(f"{tool.source}:*" for tool in tools)
            close = get_close_matches(selector, names, n=1)
            hint = f"Did you mean {close[0]!r}?" if close else "Run `toolcrib list` to see them."
            raise wrong_setting(f"{table}.{selector}", f"matches no tool. {hint}")


def _is_installed(selector: str) -> bool:
    source, colon, _ = selector.partition(":")
    if not colon:
        return any(fnmatchcase(name, selector) for name in _installed_names())
    # Listing tools imports them, so try the one source before all the others.
    return any(
        tool.matches(selector) for only in (source, None) for tool in tool_registry.list_tools(only)
    )


def _installed_names() -> list[str]:
    kinds = ToolFactory.list_tools().values()
    return [name.rpartition(":")[2] for names in kinds for name in names]
