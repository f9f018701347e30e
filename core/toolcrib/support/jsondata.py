"""Any Python value as JSON data."""

from __future__ import annotations

import dataclasses
import math
from base64 import b64encode
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Set
from enum import Enum
from typing import Any

from toolcrib.result import Image

_NON_FINITE = {"nan": "NaN", "inf": "Infinity", "-inf": "-Infinity"}


def json_data(value: Any, on_image: Callable[[Image], Any] = repr) -> Any:
    """Convert a value to dicts, lists, strings, numbers, booleans and None.

    Bytes become text if they are UTF-8, and otherwise `base64:` and their standard base64.
    NumPy and pandas values become numbers and lists. NaN and the infinities become strings.
    An object with no JSON form becomes its `str`, if its class defines one.

    Args:
        value: What to convert.
        on_image: Gives what stands in an `Image`'s place.

    Raises:
        ValueError: If the value contains itself, or holds an object with no readable form.
    """
    try:
        return _convert(value, on_image)
    except RecursionError:
        raise ValueError("the value contains itself, or is nested too deeply") from None


def encodable(text: str) -> str:
    """The text with lone surrogates, which UTF-8 cannot carry, spelled as escapes."""
    return text if text.isascii() else text.encode(errors="backslashreplace").decode()


def _convert(value: Any, on_image: Callable[[Image], Any]) -> Any:
    if value is None or value is True or value is False:
        return value
    if isinstance(value, Enum):
        return _convert(value.value, on_image)
    if isinstance(value, str):
        return encodable(str.__str__(value))
    if isinstance(value, int):
        return int(value)
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else _NON_FINITE[repr(float(value))]
    if isinstance(value, Mapping):
        return {_key(key): _convert(item, on_image) for key, item in value.items()}
    if isinstance(value, list | tuple | Set | deque | range | Iterator):
        return [_convert(item, on_image) for item in value]
    if isinstance(value, Image):
        return on_image(value)
    return _convert(_simplify(value), on_image)


def _key(key: Any) -> str:
    plain = _convert(key, repr)
    if isinstance(plain, list):
        return ",".join(map(_key, plain))
    if plain is None:
        return "null"
    return str(plain).lower() if isinstance(plain, bool) else str(plain)


def _simplify(value: Any) -> Any:
    if isinstance(value, bytes | bytearray | memoryview):
        try:
            return bytes(value).decode()
        except UnicodeDecodeError:
            return "base64:" + b64encode(value).decode()
    kind: Any = type(value)
    if hasattr(kind, "model_dump"):
        try:
            return value.model_dump(mode="json", by_alias=True)
        except ValueError:
            return value.model_dump(by_alias=True)
    if dataclasses.is_dataclass(kind):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if kind.__module__.startswith("pandas") and hasattr(kind, "to_dict"):
        return value.to_dict("records") if hasattr(kind, "columns") else value.to_dict()
    if hasattr(kind, "tolist") and type(plain := value.tolist()) is not kind:
        return plain
    try:
        # Imported here, so that a worker with no pydantic can convert everything above.
        from pydantic_core import to_jsonable_python

        return to_jsonable_python(value)
    except (ImportError, ValueError):
        if kind.__str__ is object.__str__ and kind.__repr__ is object.__repr__:
            raise ValueError(f"the type {kind.__name__} has no JSON form") from None
        return str(value)
