"""A call's arguments as environment variables."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from typing import Any

from toolcrib import ToolError
from toolcrib.support import json_data

# Linux allows 128 KiB in one variable, and macOS 1 MiB in all.
MAX_VALUE_BYTES = 128_000
MAX_TOTAL_BYTES = 800_000
MAX_WORDS = 4_000


def variable_for(argument: str) -> str:
    return "ARG_" + re.sub(r"[^A-Za-z0-9]", "_", argument).upper()


def as_json(value: Any) -> str:
    return json.dumps(json_data(value), ensure_ascii=False, separators=(",", ":"))


def as_text(value: Any) -> str:
    """A string as it is, nothing for None, and JSON for the rest."""
    data = value if type(value) is str else json_data(value)
    return "" if data is None else data if isinstance(data, str) else as_json(data)


def as_code(value: Any, language: str, to_json: bool) -> str:
    """A value as a literal of a language. A string without `to_json` is one of the author's."""
    data = json_data(value)
    if isinstance(data, str) and not to_json:
        return data
    text = ascii(data) if language == "python" else json.dumps(data)
    # In SQL, a minus after the author's own would start a comment.
    return f" {text}" if language == "sql" and text.startswith("-") else text


class Variables:
    """`ARG_NAME` for each argument, and others for the forms that placeholders need."""

    def __init__(self, arguments: Mapping[str, Any]) -> None:
        self.all: dict[str, str] = {}
        self._size = 0
        self._names: dict[str, str] = {}
        for name, value in arguments.items():
            if variable_for(name) not in self.all:
                self._add(name, variable_for(name), as_text(value))

    def of(self, argument: str, text: str) -> str:
        """The name of a variable that holds this form of an argument."""
        if self.all[variable_for(argument)] == text:
            return variable_for(argument)
        if text not in self._names:
            self._names[text] = f"TOOLCRIB_ARG_{len(self._names)}"
            self._add(argument, self._names[text], text)
        return self._names[text]

    def words(self, argument: str, value: Any) -> list[str | None]:
        """A variable for each word or item. None is no word, but parts it from its neighbour."""
        is_list = isinstance(value, list | tuple)
        words = list(map(as_text, value)) if is_list else re.split(r"[ \t\n]+", as_text(value))
        if len(words) > MAX_WORDS:
            raise _refused(f"{argument!r} has over {MAX_WORDS:,} words. Send fewer.")
        return [self.of(argument, word) if word or is_list else None for word in words] or [None]

    def _add(self, argument: str, name: str, text: str) -> None:
        if re.search("[\0\ud800-\udfff]", text):
            raise _refused(f"{argument!r} holds a NUL or a lone surrogate. Send it without.")
        size = len(text.encode())
        self._size += size + len(name)
        if size > MAX_VALUE_BYTES or self._size > MAX_TOTAL_BYTES:
            raise _refused(
                f"{argument!r} is too long. A script takes {MAX_VALUE_BYTES:,} bytes in one "
                f"argument, and {MAX_TOTAL_BYTES:,} in all. Send less at a time."
            )
        self.all[name] = text


def _refused(message: str) -> ToolError:
    return ToolError(message, "invalid_arguments")
