"""Finding the lines of one file that match, in bounded memory and linear time."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from typing import Any, NamedTuple

import re2  # type: ignore[import-untyped]

from toolcrib import ToolError
from toolcrib_files import text

_LONGEST_TERM = 2000
_LONGEST_WHOLE_LINE = 4 << 20
_OVERLAP = 1 << 16
_SHOWN = 400
_MARGIN = 8192


class Block(NamedTuple):
    """Whole lines of a file as UTF-8, or else one window on a very long line."""

    data: bytes
    resumes: bool = False
    breaks_off: bool = False


class Hit(NamedTuple):
    """A matching line: its number, and its bytes around the match, which is at `offset`."""

    number: int
    around: bytes
    offset: int

    @property
    def whole(self) -> bool:
        """Whether the line is too short to have been cut, perhaps inside a character."""
        return len(self.around) < _MARGIN


def compile_term(term: str, regex: bool, case_sensitive: bool) -> Any:
    """The term for RE2, which takes linear time whatever the pattern."""
    if not term or len(term) > _LONGEST_TERM:
        raise ToolError(f"`term` has 1 to {_LONGEST_TERM} characters.", "invalid_arguments")
    if "\n" in term:
        raise ToolError("Each line is searched alone. Send one line.", "invalid_arguments")
    options = re2.Options()
    options.literal, options.case_sensitive = not regex, case_sensitive
    options.never_nl = options.never_capture = True
    options.log_errors = False
    try:
        return re2.compile(f"(?m){term}".encode() if regex else term.encode(), options)
    except UnicodeEncodeError:
        raise ToolError("`term` is not valid Unicode.", "invalid_arguments") from None
    except re2.error as error:
        fault = error.args[0].decode(errors="replace").replace("(?m)", "", 1)
        raise ToolError(
            f"The regex is not valid: {fault}. The syntax is RE2's, which has no look-around or "
            "back-references. To find the text as it is, set regex=false.",
            "invalid_arguments",
        ) from None


def blocks(path: str, encoding: str | None) -> Iterator[Block]:
    """A file's text. A binary file has none."""
    descriptor = text.open_to_read(path)
    try:
        head = os.read(descriptor, text.CHUNK)
        coding = text.coding_of(head, encoding)
        if text.is_binary(head, coding):
            return
        pieces = text.chunks(descriptor, head.removeprefix(coding.bom))
        if coding.codec != "utf-8":
            decoded = text.decoded(pieces, coding.codec, "replace")
            pieces = (piece.encode(errors="replace") for piece in decoded)
        held, resumes = b"", False
        for piece in pieces:
            # Most files are one piece, which this passes on without a copy.
            if len(held) >= text.CHUNK and (end := held.rfind(b"\n") + 1):
                yield Block(_with_lf(held[:end]), resumes)
                held, resumes = held[end:], False
            elif len(held) > _LONGEST_WHOLE_LINE:
                yield Block(held, resumes, breaks_off=True)
                held, resumes = held[-_OVERLAP:], True
            held += piece
        yield Block(_with_lf(held), resumes)
    finally:
        os.close(descriptor)


def _with_lf(data: bytes) -> bytes:
    return data.replace(b"\r\n", b"\n") if b"\r" in data else data


def hits(pattern: Any, source: Iterable[Block]) -> Iterator[Hit]:
    """Each matching line, once."""
    number, last_hit, counted, data = 1, 0, 0, b""
    for block in source:
        number += data.count(b"\n", counted)
        data, counted = block.data, 0
        # RE2 sees the bytes outside these bounds, so `^` and `$` cannot match at a window's edge.
        position = int(block.resumes)
        end = len(data) - 2 if block.breaks_off else len(data) - data.endswith(b"\n")
        while data and position <= end and (found := pattern.search(data, position, end)):
            at = found.start()
            number += data.count(b"\n", counted, at)
            counted = at
            line_end = data.find(b"\n", at)
            line_end = len(data) if line_end < 0 else line_end
            if number != last_hit:
                last_hit = number
                start = max(data.rfind(b"\n", 0, at) + 1, at - _MARGIN)
                yield Hit(number, data[start : min(line_end, at + _MARGIN)], at - start)
            position = line_end + 1


class Surroundings:
    """The starts of a file's lines, for ranges that are asked for in order."""

    def __init__(self, source: Iterable[Block], reach: int) -> None:
        self._source = (block for block in source if block.data)
        self._behind: deque[bytes] = deque(maxlen=2 * reach + 1)
        self._lines: list[bytes] = []
        self._first = 1
        self._reach = reach

    def around(self, number: int) -> tuple[int, list[bytes]]:
        """The lines around one, and the number of the first."""
        start, end = max(number - self._reach, 1), number + self._reach
        while self._first + len(self._lines) <= end and (block := next(self._source, None)):
            self._behind.extend(line[:_MARGIN] for line in self._lines[-2 * self._reach - 1 :])
            self._first += len(self._lines)
            self._lines = block.data.removesuffix(b"\n").split(b"\n")[block.resumes :]
        earlier = list(self._behind)[start - self._first :] if start < self._first else []
        later = self._lines[max(start - self._first, 0) : max(end - self._first + 1, 0)]
        return start, [line[:_MARGIN] for line in chain(earlier, later)][: end - start + 1]


def excerpt(line: bytes, offset: int, mask: Callable[[str], str]) -> str:
    """A line as text. Of a long one, only the part around `offset`."""
    whole = line.decode(errors="backslashreplace")
    if len(whole) <= _SHOWN:
        return whole
    at = len(line[:offset].decode(errors="backslashreplace"))
    start = text.safe_cut(whole, max(at - _SHOWN // 4, 0), mask)
    end = len(whole) if start + _SHOWN >= len(whole) else text.safe_cut(whole, start + _SHOWN, mask)
    return f"{'…' if start else ''}{whole[start:end]}{'…' if end < len(whole) else ''}"
