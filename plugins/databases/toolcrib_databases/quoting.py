"""Error messages that quote a part of a statement or a value, and so may cut a secret."""

import re
from collections.abc import Iterable
from typing import Any

from toolcrib.support import mark_cut

# Servers quote at most a few hundred characters. A shorter piece than this gives little away.
_SHORTEST_PIECE = 4
_MOST_QUOTED = 1000
_SHORTENED_WORD = re.compile(r"""(?<![^\s'"(])[^\s'"(]{4,}\.\.\.(?=['"),])""")


def without_split_secrets(message: str, query: str, values: Iterable[Any]) -> str:
    """A server's message, with the cuts that the server made in what it quotes marked.

    The rest of a stored value that the server shortened is unknown, so its last word is dropped.
    """
    sent = [query, *(value for value in values if isinstance(value, str))]
    for opening in list(re.finditer(r"""['"]""", message))[:20]:
        quoted = message[opening.end() :][:_MOST_QUOTED]
        for text in sent:
            _mark_the_longest_start(quoted, text)
    return _SHORTENED_WORD.sub("...", message)


def _mark_the_longest_start(quoted: str, text: str) -> None:
    length, place = _SHORTEST_PIECE - 1, -1
    while length < len(quoted) and (found := text.find(quoted[: length + 1], max(place, 0))) >= 0:
        length, place = length + 1, found
    if place >= 0:
        mark_cut(text, place)
        mark_cut(text, place + length)
