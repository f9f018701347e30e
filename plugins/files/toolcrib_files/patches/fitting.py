"""Finding where each hunk belongs in a file's text, and applying them there."""

from collections.abc import Iterator
from functools import cached_property
from itertools import islice
from typing import NamedTuple

from toolcrib.support import mark_cut
from toolcrib_files import text
from toolcrib_files.patches.parsing import Hunk

_MOST_PLACES = 10
_MOST_QUOTED = 200
_MOST_TRIED_FOR_A_HINT = 100
# A wrong line number chooses a place only if every other place is this many times as far away.
_CLEARLY_NEARER = 4


class Misfit(Exception):
    """Some hunks do not fit. Each argument is a sentence about one of them."""


class _Placed(NamedTuple):
    start: int
    end: int
    hunk: Hunk


def apply_hunks(name: str, stored: str, hunks: list[Hunk]) -> tuple[str, list[int]]:
    """The new text, and the old line that each hunk was found at. Raises `Misfit`."""
    file = _File(stored)
    placed: list[_Placed] = []
    faults = []
    for number, hunk in enumerate(hunks, 1):
        try:
            placed.append(_place(file, hunk, placed))
        except Misfit as misfit:
            faults.append(f"Hunk {number} of {name!r} {misfit}")
    if faults:
        raise Misfit(*faults)
    return _rewritten(file, placed), [place.start + 1 for place in placed]


class _File:
    """`stored` has the lines with their endings, and `lines` has them without."""

    def __init__(self, content: str) -> None:
        self.ending = text.line_ending(content)
        separator = self.ending[-1]
        *whole, last = content.split(separator)
        self.stored = [line + separator for line in whole] + ([last] if last else [])
        self.lines = [line.removesuffix("\r") for line in whole] + ([last] if last else [])
        self.has_final_newline = not last

    def places(self, wanted: list[str]) -> list[int]:
        """Where these lines are; failing that, where they are but for spaces at their ends."""
        return list(_find(self._exact, wanted)) or list(
            _find(self._trimmed, [line.rstrip() for line in wanted])
        )

    def ending_at(self, index: int) -> str:
        return self.stored[index][len(self.lines[index]) :] if index < len(self.lines) else ""

    @cached_property
    def _exact(self) -> str:
        return "\n".join(["", *self.lines, ""])

    @cached_property
    def _trimmed(self) -> str:
        return "\n".join(["", *map(str.rstrip, self.lines), ""])


def _find(joined: str, wanted: list[str]) -> Iterator[int]:
    needle = "\n".join(["", *wanted, ""])
    index, counted, at = 0, 0, -1
    while (at := joined.find(needle, at + 1)) >= 0:
        index, counted = index + joined.count("\n", counted, at), at
        yield index


def _bare(line: str) -> str:
    """git shows a file's CR and its BOM as a part of the line."""
    return line.removesuffix("\r").removeprefix("\ufeff")


def _place(file: _File, hunk: Hunk, earlier: list[_Placed]) -> _Placed:
    old = [_bare(line) for sign, line in hunk.lines if sign != "+"]
    if not (found := file.places(old) if old else _insertion_point(file, hunk)):
        raise Misfit(f"does not fit: {_hint(file, old)}")
    free = [at for at in found if not any(p.start < at + len(old) and at < p.end for p in earlier)]
    # Neighbouring hunks may repeat each other's context, so long as they change different lines.
    lead, trail = _context_lengths(hunk)
    found = free or [
        at for at in found if _changes_other_lines(at + lead, at + len(old) - trail, earlier)
    ]
    if not found:
        raise Misfit("changes the same lines as an earlier hunk. Merge the two.")
    if len(chosen := _narrowed(file, hunk, len(old), found, earlier)) > 1:
        lines = ", ".join(str(at + 1) for at in found[:_MOST_PLACES])
        raise Misfit(
            f"fits in {len(found)} places (lines {lines}). Give it more lines of context, or the "
            "right line number."
        )
    return _Placed(chosen[0], chosen[0] + len(old), hunk)


def _context_lengths(hunk: Hunk) -> tuple[int, int]:
    """How many lines of context come before the hunk's first change, and after its last."""
    signs = "".join(sign for sign, _ in hunk.lines)
    return len(signs) - len(signs.lstrip()), len(signs) - len(signs.rstrip())


def _changes_other_lines(start: int, end: int, earlier: list[_Placed]) -> bool:
    for place in earlier:
        lead, trail = _context_lengths(place.hunk)
        other = (place.start + lead, place.end - trail)
        if other == (start, end) or (other[0] < end and start < other[1]):
            return False
    return True


def _insertion_point(file: _File, hunk: Hunk) -> list[int]:
    if hunk.at_end or not file.lines:
        return [len(file.lines)]
    if hunk.is_insertion and hunk.start is not None and hunk.start <= len(file.lines):
        return [hunk.start]
    raise Misfit("has no lines of context to show where it goes. Add some from the file.")


def _narrowed(
    file: _File, hunk: Hunk, length: int, places: list[int], earlier: list[_Placed]
) -> list[int]:
    """The places that are left once all that the patch says of the hunk has been weighed."""
    last = earlier[-1] if earlier else None
    if hunk.at_end or hunk.no_newline:
        places = [at for at in places if at + length == len(file.lines)] or places
    expected = hunk.start
    if expected is not None and last and last.hunk.start is not None:
        expected += last.start - last.hunk.start  # Its number is likely to be as wrong as the last.
    for exact in (expected, hunk.start):
        if exact is not None and exact in places:
            return [exact]
    if len(places) > 1 and hunk.heading:
        block = _block_under(file, hunk.heading)
        places = [at for at in places if at in block] or places
    if last:
        places = [at for at in places if at >= last.start] or places
    if len(places) > 1 and expected is not None:
        (nearest, at), (second, _) = sorted((abs(at - expected), at) for at in places)[:2]
        if nearest * _CLEARLY_NEARER <= second:
            return [at]
    return places


def _block_under(file: _File, heading: str) -> range:
    """The one line that starts with the heading, and the lines that are indented below it."""
    starts = [at for at, line in enumerate(file.lines) if line.lstrip().startswith(heading)]
    if len(starts) != 1:
        return range(0)
    depth = _indentation(file.lines[starts[0]])
    for at in range(starts[0] + 1, len(file.lines)):
        line = file.lines[at]
        # A bracket at the heading's own depth ends its arguments, or opens its body.
        if line.strip()[:1] not in ("", ")", "{") and _indentation(line) <= depth:
            return range(starts[0], at)
    return range(starts[0], len(file.lines))


def _indentation(line: str) -> int:
    return len(line) - len(line.lstrip())


def _hint(file: _File, old: list[str]) -> str:
    """Name the first line that differs, at the place where most of the hunk's lines are."""
    stripped = [line.strip() for line in old]
    offsets = {line: index for index, line in enumerate(stripped) if line}
    starts = (
        at - offsets[s] for at, line in enumerate(file.lines) if (s := line.strip()) in offsets
    )

    def score(start: int) -> int:
        return sum(
            a.strip() == b
            for a, b in zip(file.lines[start : start + len(old)], stripped, strict=False)
        )

    advice = "Read the file again, and copy its lines exactly, with their indentation."
    tried = [start for start in islice(starts, _MOST_TRIED_FOR_A_HINT) if start >= 0]
    if not tried:
        return f"its old lines are not in the file. {advice}"
    start = max(tried, key=score)
    index, line = next(
        (index, line)
        for index, line in enumerate(old, start)
        if index >= len(file.lines) or file.lines[index].rstrip() != line.rstrip()
    )
    mark_cut(line, _MOST_QUOTED)
    return (
        f"it comes closest at line {start + 1}, but line {index + 1} is not "
        f"{line[:_MOST_QUOTED]!r}. {advice}"
    )


def _rewritten(file: _File, placed: list[_Placed]) -> str:
    """Context comes from the file and not from the patch, so its bytes stay as they were."""
    removed: set[int] = set()
    added: dict[int, list[str]] = {}
    final_newline = file.has_final_newline
    for index, end, hunk in placed:
        for sign, line in hunk.lines:
            if sign == "-":
                removed.add(index)
            if sign != "+":
                index += 1
            elif file.lines:
                ending = file.ending_at(max(index - 1, 0)) or file.ending
                added.setdefault(index, []).append(_bare(line) + ending)
            else:  # A new file has the patch's own line endings.
                added.setdefault(index, []).append(f"{line}\n")
        if hunk.no_newline and end == len(file.lines):
            final_newline = hunk.no_newline == {"-"}
    lines: list[str] = []
    for index, line in enumerate(file.stored):
        lines += added.get(index, ())
        if index not in removed:
            lines.append(line if file.ending_at(index) else line + file.ending)
    content = "".join([*lines, *added.get(len(file.stored), ())])
    return content if final_newline else content.removesuffix("\n").removesuffix("\r")
