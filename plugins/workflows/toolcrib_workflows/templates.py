"""Data with `${{ expression }}` references in its strings."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from typing import Any

from toolcrib.support import json_data
from toolcrib_workflows.expressions import Expression

_OPENING = "${{"
# Braces count only outside JMESPath's three kinds of quotes.
_TOKEN = re.compile(r"""(['"`])(?:\\.|(?!\1)[^\\])*+\1|[{}'"`]""", re.DOTALL)


class Template:
    """A string that is one reference gives its value. In a longer one, the value becomes text.

    It is read once, when it is made, so a value that looks like a reference stays as it is.

    Attributes:
        expressions: Every reference in it.
    """

    def __init__(self, value: Any) -> None:
        self.expressions: list[Expression] = []
        self._tree = self._compile(json_data(value))

    def render(self, scope: dict[str, Any]) -> Any:
        return _render(self._tree, scope)

    def _compile(self, value: Any) -> Any:
        if isinstance(value, Mapping):
            if any(_OPENING in key for key in value):
                raise ValueError("A key cannot hold a reference. Refer to the whole table instead.")
            return {key: self._compile(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self._compile(item) for item in value]
        if not isinstance(value, str) or _OPENING not in value:
            return value
        parts = _split(value)
        self.expressions += [part for part in parts if isinstance(part, Expression)]
        return parts[0] if len(parts) == 1 else parts


def _split(text: str) -> tuple[str | Expression, ...]:
    parts: list[str | Expression] = []
    position = 0
    while (opening := text.find(_OPENING, position)) >= 0:
        start = opening + len(_OPENING)
        end = _closing(text, start)
        parts += [text[position:opening], Expression(text[start:end])]
        position = end + 2
    return tuple(part for part in (*parts, text[position:]) if part != "")


def _closing(text: str, start: int) -> int:
    depth = 0
    for token in _TOKEN.finditer(text, start):
        if depth == 0 and text.startswith("}}", token.start()):
            return token.start()
        depth += {"{": 1, "}": -1}.get(token[0], 0)
        if depth < 0 or token[0] in ("'", '"', "`"):
            break
    shown = text[start - len(_OPENING) :][:60]
    raise ValueError(f"The reference at {shown!r} is not closed. Check its quotes and its }}}}.")


def _render(tree: Any, scope: dict[str, Any]) -> Any:
    if isinstance(tree, Expression):
        return json_data(tree.evaluate(scope))  # A copy, so that no tool changes another's data.
    if isinstance(tree, tuple):
        return "".join(part if isinstance(part, str) else _as_text(part, scope) for part in tree)
    if isinstance(tree, dict):
        return {key: _render(item, scope) for key, item in tree.items()}
    return [_render(item, scope) for item in tree] if isinstance(tree, list) else tree


def _as_text(expression: Expression, scope: dict[str, Any]) -> str:
    value = _render(expression, scope)
    if value is None:
        raise ValueError(
            f"{expression} is null, so it has no text. Check its field names, or give it a "
            "fallback: ... || 'none'."
        )
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
