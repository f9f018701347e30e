"""Values that JSON cannot hold as they are."""

import json
from base64 import b64decode, b64encode
from decimal import Decimal
from typing import Any

from toolcrib import ToolError
from toolcrib.support import mark_cut

MARK = "base64:"


def marked(data: bytes) -> str:
    return MARK + b64encode(data).decode()


def text_or_marked(data: bytes) -> str:
    try:
        return data.decode()
    except UnicodeDecodeError:
        return marked(data)


def unmarked(text: str) -> bytes:
    try:
        return b64decode(text.removeprefix(MARK), validate=True)
    except ValueError as error:
        mark_cut(text, 60)
        raise ToolError(
            f"{text[:60]!r} is not valid base64 ({error}). Send standard base64, with padding.",
            "invalid_arguments",
        ) from None


def exact_json(text: str | bytes) -> Any:
    """Parse a JSON document. A number that a float would change stays as its text."""
    try:
        return json.loads(text, parse_float=_exact_number)
    except (ValueError, ArithmeticError, RecursionError):  # It is past one of Python's limits.
        return text if isinstance(text, str) else text.decode()


def _exact_number(text: str) -> float | str:
    number = float(text)
    return number if Decimal(repr(number)) == Decimal(text) else text


def parameter(value: Any) -> Any:
    """A parameter as the model sent it, with `{"base64": ...}` as bytes."""
    match value:
        case {"base64": str(text)} if len(value) == 1:
            return unmarked(text)
    return value


def compound(values: list[Any]) -> list[int]:
    """The places of the lists and objects. Bound as text, one makes `NOT IN (?)` match all rows."""
    return [place for place, value in enumerate(values) if isinstance(value, list | dict)]
