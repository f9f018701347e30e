"""Parameters of built-in types, which most tools share, so that each type is described once."""

from __future__ import annotations

import math
import types
import typing
from typing import Annotated, Any, Literal

from toolcrib.validation.signatures import EMPTY, Parameter

_SCALARS = (str, int, float, bool, type(None))
_CONTAINERS = (list, dict, typing.Union, types.UnionType)


def is_plain(parameter: Parameter) -> bool:
    """Whether its schema is just its type's, and a default that is already JSON."""
    default = parameter.default
    if type(default) is float and not math.isfinite(default):
        return False
    return (default is EMPTY or type(default) in _SCALARS) and _is_plain(parameter.annotation)


def _is_plain(annotation: Any) -> bool:
    if type(annotation) is type:
        return annotation in (*_SCALARS, list, dict)
    origin, parts = typing.get_origin(annotation), typing.get_args(annotation)
    if origin is Literal:
        return all(type(choice) in _SCALARS for choice in parts)
    if origin is Annotated:
        return _is_plain(parts[0]) and all(type(note) is str for note in parts[1:])
    return annotation is Any or (origin in _CONTAINERS and all(map(_is_plain, parts)))
