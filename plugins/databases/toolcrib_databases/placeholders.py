"""Rewriting `%s` as a server's own placeholder, outside literals and comments.

The server binds the values, so a misreading here can fail a query but cannot inject into it.
"""

import re
from collections.abc import Callable, Container

_POSTGRESQL = re.compile(
    r"""
      [eE]'(?>[^'\\]|\\.|'')*+'? | '[^']*+'? | "[^"]*+"? | --[^\r\n]*+ | /\*
    | (?P<tag>\$(?:[^\W\d]\w*+)?\$) .*? (?:(?P=tag)|\Z)
    | [^\W\d][\w$]*+ | \$(?P<number>[0-9]{1,5}) | %% | %s(?!\w)
    """,
    re.VERBOSE | re.DOTALL,
)
_MYSQL = re.compile(
    r"""
      '(?>[^'\\]|\\.)*+'? | "(?>[^"\\]|\\.)*+"? | `[^`]*+`?
    | (?:--\s|\#)[^\n]*+ | /\*.*?(?:\*/|\Z) | %% | %s(?!\w) | \?
    """,
    re.VERBOSE | re.DOTALL,
)
_COMMENT_EDGE = re.compile(r"/\*|\*/")


def for_postgresql(query: str) -> tuple[str, int]:
    """The query, and the number of values that it takes."""
    return _rewrite(query, _POSTGRESQL, "${}".format)


def for_mysql(query: str, in_hex: Container[int]) -> tuple[str, int]:
    """The same. `in_hex` numbers, from 1, the values that stand for bytes."""
    return _rewrite(query, _MYSQL, lambda number: "UNHEX(?)" if number in in_hex else "?")


def _rewrite(query: str, tokens: re.Pattern[str], spell: Callable[[int], str]) -> tuple[str, int]:
    parts = []
    count = copied = position = 0
    while token := tokens.search(query, position):
        position = token.end()
        if token[0] == "/*":
            position = _end_of_nested_comment(query, position)
        elif token.lastgroup == "number":
            count = max(count, int(token["number"]))
        elif token[0] in ("%s", "?", "%%"):
            count += token[0] != "%%"
            parts += [query[copied : token.start()], "%" if token[0] == "%%" else spell(count)]
            copied = position
    return "".join(parts) + query[copied:], count


def _end_of_nested_comment(query: str, position: int) -> int:
    depth = 1
    for edge in _COMMENT_EDGE.finditer(query, position):
        depth += 1 if edge[0] == "/*" else -1
        if not depth:
            return edge.end()
    return len(query)
