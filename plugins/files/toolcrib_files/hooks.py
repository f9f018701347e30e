"""The plugin's policy. Every toolbox loads this module, so it stays light."""

from __future__ import annotations

from typing import TYPE_CHECKING

from toolcrib import Ask, Deny, Tool, hookimpl

if TYPE_CHECKING:
    from toolcrib import Toolbox

_SAME_POWERS = ("write_file", "edit_file", "delete_file")


@hookimpl
def toolcrib_judge_tool(tool: Tool, toolbox: Toolbox) -> Deny | Ask | None:
    """Keep `apply_patch` from being a way round the rules for the tools whose work it can do."""
    rules = toolbox.rules
    if not rules or not tool.matches("files:apply_patch"):
        return None
    if {tool.name, f"files:{tool.name}"}.intersection(rules.get("allow", ())):
        return None
    for kind, verdict, verb in (("deny", Deny, "forbids"), ("ask", Ask, "asks for approval of")):
        for name in _SAME_POWERS:
            if any(map(Tool(name, source="files").matches, rules.get(kind, ()))):
                return verdict(f"it can do what {name} does, and a rule {verb} that tool")
    return None
