"""Bounds on what is recorded. Mask first: a secret that is cut in two is no longer recognised."""

import json
from typing import Any

_LONGEST_VALUE = 10_000
_LONGEST_ARGUMENTS = 100_000

# `json.dumps` would build an encoder with these options on every call.
_encoder = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"))


def as_json(data: Any) -> str:
    """Compact JSON text."""
    return _encoder.encode(data)


def excerpt(data: Any, limit: int = _LONGEST_VALUE) -> Any:
    """JSON data as it is, or the two ends of its text if it is long."""
    if data is None or isinstance(data, (int, float)):
        return data
    text = data if isinstance(data, str) else as_json(data)
    if len(text) <= limit:
        return data
    half = limit // 2
    return f"{text[:half]}[... {len(text) - 2 * half:,} characters left out ...]{text[-half:]}"


def arguments_excerpt(arguments: dict[str, Any]) -> dict[str, Any]:
    """Each is cut by itself, so that a file's long content cannot push out its path."""
    if _are_short(arguments):
        return arguments
    kept = excerpt({name: excerpt(value) for name, value in arguments.items()}, _LONGEST_ARGUMENTS)
    return kept if isinstance(kept, dict) else {"...": kept}


def _are_short(arguments: dict[str, Any]) -> bool:
    """Whether they are plainly within the limits, which most are. It saves encoding them twice."""
    length = 0
    for name, value in arguments.items():
        if isinstance(value, (dict, list)):
            return False
        length += len(name) + len(str(value)) + 1
    return length <= _LONGEST_VALUE
