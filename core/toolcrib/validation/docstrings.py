"""Descriptions from Google, NumPy and Sphinx docstrings."""

from __future__ import annotations

import inspect
from functools import lru_cache
from typing import NamedTuple


class Docstring(NamedTuple):
    description: str
    parameters: dict[str, str]


@lru_cache(maxsize=256)
def read_docstring(text: str | None) -> Docstring:
    """Split a docstring into its prose and its parameters' descriptions."""
    cleaned = inspect.cleandoc(text or "")
    if "\n" not in cleaned and not cleaned.startswith(":"):
        return Docstring(cleaned, {})
    import docstring_parser

    try:
        parsed = docstring_parser.parse("\n" + cleaned)
    except (docstring_parser.ParseError, IndexError):
        return Docstring(cleaned, {})
    if not parsed.meta:
        return Docstring(cleaned, {})
    parameters = {
        name.strip(): " ".join(parameter.description.split())
        for parameter in parsed.params
        if parameter.description
        for name in parameter.arg_name.split(",")
    }
    return Docstring((parsed.description or "").strip(), parameters)
