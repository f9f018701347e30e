"""What a mode and a set of rules say about a tool."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from types import MappingProxyType
from typing import TYPE_CHECKING

from toolcrib.contracts.call import Ask, Deny
from toolcrib.contracts.errors import did_you_mean
from toolcrib.discovery.selectors import matches

if TYPE_CHECKING:
    from toolcrib.tools.tool import Tool

MODES = ("auto", "ask", "plan")
_LISTS = ("allow", "ask", "deny")

Rules = Mapping[str, tuple[str, ...]]


def checked_mode(mode: str) -> str:
    if mode not in MODES:
        hint = did_you_mean(str(mode), MODES)
        raise ValueError(f"{mode!r} is not a mode.{hint} Use one of: {', '.join(MODES)}.")
    return mode


def checked_rules(rules: Mapping[str, Iterable[str]] | None) -> Rules:
    if not isinstance(rules, Mapping | None):
        raise ValueError('Rules are a mapping, such as {"deny": ["delete_file"]}.')
    checked = {}
    for name, given in (rules or {}).items():
        if name not in _LISTS:
            hint = did_you_mean(str(name), _LISTS)
            raise ValueError(f"{name!r} is not a rule.{hint} Use one of: {', '.join(_LISTS)}.")
        is_list = isinstance(given, Iterable) and not isinstance(given, str | Mapping)
        checked[name] = tuple(given) if is_list else ()
        if not is_list or not all(isinstance(selector, str) for selector in checked[name]):
            raise ValueError(f"The {name} rule must be a list of selectors.")
    return MappingProxyType(checked)


def covers(selector: str, tool: Tool) -> bool:
    # Where two plugins' tools clash, a toolbox names each `source:name`.
    return matches(selector, tool.source, tool.name.removeprefix(f"{tool.source}:"))


def verdict(tool: Tool, mode: str, rules: Rules) -> Deny | Ask | None:
    """The order is: deny, plan, ask, allow, the mode."""

    def listed(rule: str) -> bool:
        # A copy inherits what restricts its original, and not what frees it.
        original = None if rule == "allow" else tool._copy_of
        return any(
            covers(selector, tool) or (original and matches(selector, tool.source, original))
            for selector in rules.get(rule, ())
        )

    if listed("deny"):
        return Deny("a rule forbids this tool. Do without it.")
    if mode == "plan" and not (tool.read_only or tool.delegates):
        return Deny("only read-only tools run in plan mode. Describe this step instead.")
    if listed("ask"):
        return Ask("a rule asks for approval of this tool")
    if mode == "ask" and tool.risk > 0 and not tool.delegates and not listed("allow"):
        return Ask(f"its risk is {tool.risk}")
    return None
