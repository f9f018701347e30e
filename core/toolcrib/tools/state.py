"""An object's state: the public attributes that its `reset()` assigns."""

from __future__ import annotations

import json
from collections import deque
from functools import lru_cache
from typing import Any

from toolcrib.errors import ToolError

_NAMES = "_toolcrib_state_names"


def state_names(instance: Any) -> tuple[str, ...]:
    """Find the names by watching one `reset()`, and keep the values that were there."""
    attributes = vars(instance)
    if _NAMES not in attributes:
        before = dict(attributes)
        cls: Any = type(instance)
        assigned: dict[str, None] = {}
        attributes[_NAMES] = assigned
        object.__setattr__(instance, "__class__", _watching(cls))
        try:
            instance.reset()
        finally:
            object.__setattr__(instance, "__class__", cls)
            del attributes[_NAMES]
        public = tuple(name for name in assigned if not name.startswith("_"))
        attributes.update({name: before[name] for name in public if name in before})
        attributes[_NAMES] = public
    names: tuple[str, ...] = attributes[_NAMES]
    return names


@lru_cache(maxsize=512)
def _watching(cls: Any) -> type:
    # Comparing values before and after would miss `self.count = 0` when it was 0 already.
    def record(self: Any, name: str, value: Any) -> None:
        vars(self)[_NAMES][name] = None
        cls.__setattr__(self, name, value)

    members = {"__setattr__": record, "__slots__": (), "__module__": cls.__module__}
    watching: type = type(cls)(cls.__name__, (cls,), members)
    return watching


def dump_attributes(instance: Any) -> dict[str, Any]:
    return {name: getattr(instance, name) for name in state_names(instance)}


def load_attributes(instance: Any, state: dict[str, Any]) -> None:
    for name in state_names(instance):
        if name not in state:
            continue  # Added to the tool since the state was saved.
        current, saved = getattr(instance, name, None), state[name]
        if isinstance(current, dict) and type(current) is not dict and isinstance(saved, dict):
            current.clear()  # A Counter or a defaultdict stays one.
            for key, value in saved.items():
                current[key] = value
        else:
            setattr(instance, name, saved)


def as_saved(state: Any, tool: str) -> Any:
    """A copy of some state as it will be read back.

    Raises:
        ToolError: Naming the attribute that JSON cannot hold.
    """
    try:
        copy = json.loads(json.dumps(state, allow_nan=False))
        if copy != state:
            _check_keys(state)
    except (TypeError, ValueError, RecursionError) as error:
        if isinstance(state, dict) and len(state) > 1:
            for name, value in state.items():
                as_saved({name: value}, tool)
        named = isinstance(state, dict) and len(state) == 1
        what = f"attribute {next(iter(state))!r}" if named else "its state"
        raise ToolError(
            f"{tool} cannot save {what} as JSON ({error}). Keep JSON data there, override "
            "dump_state and load_state, or declare durable = False."
        ) from None
    return copy


def _check_keys(state: Any) -> None:
    waiting = deque([state])
    while waiting:
        node = waiting.pop()
        if isinstance(node, dict):
            if not all(isinstance(key, str) for key in node):
                raise ValueError("a key that is not a string would come back as one")
            waiting.extend(node.values())
        elif isinstance(node, list | tuple):
            waiting.extend(node)
