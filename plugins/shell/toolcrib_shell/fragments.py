"""Finding the pieces of a secret that a program printed when it was itself cut short.

A program that is ended in mid-write leaves the start of a value, and pytest shows a long one as
`start...end`. The rest never arrives, so such a cut can be marked only for a value that the tool
passed to the program. The toolbox masks the piece if that value is a secret.
"""

import re
from collections.abc import Iterable, Iterator
from itertools import product

from toolcrib.support import mark_cut

# A shorter piece, such as "http", is likely to be ordinary text.
_SHORTEST_PIECE = 8
_ELLIPSIS = re.compile(r"\.\.\.+")


def mark_fragments(values: Iterable[str], *texts: str) -> None:
    """Mark each piece of a value that runs from its start or its end to a gap, or between gaps."""
    for value, text in product(values, texts):
        size = len(value)
        backwards = [(size - end, size - start) for start, end in _pieces(value[::-1], text[::-1])]
        # The start of a URL is ordinary text too.
        scheme_end = value.find("://") + len("://")
        for start, end in {*_pieces(value, text), *backwards}:
            if end > scheme_end:
                mark_cut(value, start)
                mark_cut(value, end)


def _pieces(value: str, text: str) -> Iterator[tuple[int, int]]:
    """The start and end, in the value, of each piece that a gap follows in the text."""
    for gap in _gaps(text):
        at = gap - _SHORTEST_PIECE
        if at >= 0 and (start := value.find(text[at:gap])) >= 0:
            end = start + _SHORTEST_PIECE
            while start and at and value[start - 1] == text[at - 1]:
                start, at = start - 1, at - 1
            if not start or text.endswith("...", 0, at):
                yield start, end


def _gaps(text: str) -> Iterator[int]:
    """The places after which text may be missing."""
    for found in _ELLIPSIS.finditer(text):
        # The first dot may be the value's own, and a note such as " [...]" starts earlier.
        yield from (found.start(), found.start() + 1, found.start() - len(" ["))
    yield len(text)
