"""Finding where each hunk belongs in a file's text, and applying them there."""

import unicodedata
from functools import cached_property
from itertools import islice
from typing import NamedTuple

from toolcrib.support import mark_cut
from toolcrib_files import text
from toolcrib_files.patches.parsing import Hunk

_MOST_NAMED = 10
_MOST_WEIGHED = 200
_NARROW_IT = "Give it more lines of context, or the right line number."
_MOST_QUOTED = 200
_MOST_TRIED_FOR_A_HINT = 100
# A wrong line number chooses a place only if every other place is this many times as far away.
_CLEARLY_NEARER = 4


class Misfit(Exception):
    """Some hunks do not fit. Each argument is a sentence about one of them."""


class _Placed(NamedTuple):
    """The old lines that a hunk covers, and those from its first change to its last."""

    start: int
    end: int
    changed: tuple[int, int]
    hunk: Hunk

    def clashes_with(self, other: "_Placed") -> bool:
        (start, end), (other_start, other_end) = self.changed, other.changed
        return self.changed == other.changed or (other_start < end and start < other_end)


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
            if len(faults) == _MOST_NAMED:
                break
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
        """Where these lines are; failing that, where lines that look the same are."""
        return self._exact.find(wanted) or self._loose.find(list(map(_as_it_looks, wanted)))

    def ending_at(self, index: int) -> str:
        return self.stored[index][len(self.lines[index]) :] if index < len(self.lines) else ""

    @cached_property
    def _exact(self) -> "_Index":
        return _Index(self.lines)

    @cached_property
    def _loose(self) -> "_Index":
        return _Index(list(map(_as_it_looks, self.lines)))


class _Index:
    """Finds a run of lines by looking only where its rarest line is."""

    def __init__(self, lines: list[str]) -> None:
        self._lines = lines
        self._places: dict[str, list[int]] = {}
        for at, line in enumerate(lines):
            self._places.setdefault(line, []).append(at)

    def find(self, wanted: list[str]) -> list[int]:
        places = [self._places.get(line, []) for line in wanted]
        rarest = min(range(len(wanted)), key=lambda index: len(places[index]))
        starts = (at - rarest for at in places[rarest] if at >= rarest)
        found = (at for at in starts if self._lines[at : at + len(wanted)] == wanted)
        return list(islice(found, _MOST_WEIGHED + 1))


def _as_it_looks(line: str) -> str:
    """A model cannot see a line's last spaces, a no-break space, or how an accent is stored."""
    return unicodedata.normalize("NFC", line).replace("\xa0", " ").rstrip()


def _bare(line: str) -> str:
    """git shows a file's CR and its BOM as a part of the line."""
    return line.removesuffix("\r").removeprefix("\ufeff")


def _place(file: _File, hunk: Hunk, earlier: list[_Placed]) -> _Placed:
    old = [_bare(line) for sign, line in hunk.lines if sign != "+"]
    lead, trail = _context_lengths(hunk)
    found = file.places(old) if old else _insertion_point(file, hunk)
    if not found:
        raise Misfit(f"does not fit: {_hint(file, old)}")
    if len(found) > _MOST_WEIGHED:
        if hunk.start is None or file.lines[hunk.start : hunk.start + len(old)] != old:
            raise Misfit(f"fits in over {_MOST_WEIGHED} places. {_NARROW_IT}")
        found = [hunk.start]
    if hunk.heading:
        found = _not_above_the_heading(file, hunk, len(old), found)
    # Neighbouring hunks may repeat each other's context, so long as they change different lines.
    options = [_Placed(at, at + len(old), (at + lead, at + len(old) - trail), hunk) for at in found]
    free = {new.start: new for new in options if not any(map(new.clashes_with, earlier))}
    if not free:
        raise Misfit("changes the same lines as an earlier hunk. Merge the two.")
    if len(chosen := _narrowed(file, hunk, len(old), list(free), earlier)) > 1:
        lines = ", ".join(str(at + 1) for at in islice(free, _MOST_NAMED))
        raise Misfit(f"fits in {len(free)} places (lines {lines}). {_NARROW_IT}")
    return free[chosen[0]]


def _not_above_the_heading(file: _File, hunk: Hunk, length: int, places: list[int]) -> list[int]:
    """A heading opens the code that the hunk is in, so a place above it is in other code."""
    heading = _block_under(file, hunk.heading).start
    if below := [at for at in places if at + length >= heading]:
        return below
    if hunk.start in places:  # Its lines and its number agree, so it is the heading that is wrong.
        return [hunk.start]
    raise Misfit(
        f"fits only above line {heading + 1}, which its @@ line names. Read the file again, and "
        "correct the one or the other."
    )


def _context_lengths(hunk: Hunk) -> tuple[int, int]:
    """How many lines of context come before the hunk's first change, and after its last."""
    signs = "".join(sign for sign, _ in hunk.lines)
    return len(signs) - len(signs.lstrip()), len(signs) - len(signs.rstrip())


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
        return f"its old lines are not in the file. {text.hint_about_numbers(old[0]) or advice}"
    start = max(tried, key=score)
    index, line = next(
        (index, line)
        for index, line in enumerate(old, start)
        if index >= len(file.lines) or _as_it_looks(file.lines[index]) != _as_it_looks(line)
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
    for index, end, _, hunk in placed:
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
