"""Which tools and hooks a toolbox, or a view of it, ends up with."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from toolcrib.contracts.errors import did_you_mean
from toolcrib.discovery.hooks import Hooks
from toolcrib.execution.choosing import Chooser, duplicate
from toolcrib.execution.slots import Slot
from toolcrib.policy.rules import Rules, covers
from toolcrib.tools.names import wire_names

Slots = dict[str, Slot]


def added_to(slots: Slots, added: list[Slot]) -> Slots:
    """The slots by wire name, with more. A new tool takes the place of one of its name."""
    by_name: dict[str, Slot] = {}
    for slot in added:
        if by_name.setdefault(slot.tool.name, slot) is not slot:
            raise duplicate(slot.tool.name)
    kept = {wire: by_name.pop(slot.tool.name, slot) for wire, slot in slots.items()}
    wires = wire_names(by_name, taken=kept)
    return {**kept, **{wires[name]: slot for name, slot in by_name.items()}}


def shown_of(
    slots: Slots, before: Slots, in_sight: Slots, show: str | Iterable[str] | None
) -> Slots:
    """What a view shows: the tools that it added, and those of its base that `show` keeps."""
    new = {w for w, slot in slots.items() if w not in before or slot.holder is not before[w].holder}
    if show is None:
        return {wire: slot for wire, slot in slots.items() if wire in new or wire in in_sight}
    kept: set[str] = set()
    for selector in [show] if isinstance(show, str) else show:
        found = {w for w, slot in slots.items() if w == selector or covers(selector, slot.tool)}
        if not found:
            hint = did_you_mean(selector, (slot.tool.name for slot in slots.values()))
            raise ValueError(f"No tool in this toolbox matches {selector!r}.{hint}")
        kept |= found
    return {wire: slot for wire, slot in slots.items() if wire in new or wire in kept}


def check_rules(rules: Rules, slots: Mapping[str, Slot], chooser: Chooser) -> None:
    """Refuse a rule that can match nothing, here or installed: a typo would leave a tool open."""
    for rule, selectors in rules.items():
        for selector in selectors:
            if any(covers(selector, slot.tool) for slot in slots.values()):
                continue
            if not chooser.could_match(selector):
                names = {slot.tool.name for slot in slots.values()} | chooser.known_names()
                hint = did_you_mean(selector, names)
                raise ValueError(f"The {rule} rule {selector!r} matches no tool.{hint}")


def with_policy(hooks: Hooks, mode: str, rules: Rules) -> Hooks:
    if mode == "auto" and not (rules.get("ask") or rules.get("deny")):
        return hooks
    from toolcrib.policy import plugin

    return hooks.with_built_in(plugin)
