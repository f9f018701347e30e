"""The output of a process that outlives a call, handed out one portion at a time."""

import codecs
from collections.abc import Callable
from typing import NamedTuple

from toolcrib.support import BoundedOutput, mark_cut

# How many bytes `mark_cut` looks at on each side of a cut.
_MARGIN = 4096

# Given the newest bytes of a stream, says how many of them must wait for the next portion.
HoldBack = Callable[[bytes], int]


class Portion(NamedTuple):
    """What one stream got between two reads.

    Attributes:
        edges: The bytes around its start and around its end, each with the place of the cut.
    """

    output: BoundedOutput
    edges: tuple[tuple[bytes, int], ...]

    def text(self) -> str:
        """Call this in the tool's own call. Cuts that another thread marks are not heard."""
        for around, at in self.edges:
            mark_cut(around, at)
        return self.output.text


class Unread:
    """What a stream has got since it was last read, in bounded memory.

    Attributes:
        recent: The last bytes of the stream, whether or not they were read.
    """

    def __init__(self, limit: int) -> None:
        self.recent = b""
        self._limit = limit
        self._output = BoundedOutput(limit)
        # How many of the recent bytes are unread. Older unread ones are in `_output`.
        self._waiting = 0
        # The bytes on the two sides of the place where the last read stopped.
        self._before = self._after = b""

    def write(self, chunk: bytes) -> None:
        self._after += chunk[: _MARGIN - len(self._after)]
        unread = self.recent[len(self.recent) - self._waiting :] + chunk
        self.recent = (self.recent + chunk[-2 * _MARGIN :])[-2 * _MARGIN :]
        self._waiting = min(len(unread), _MARGIN)
        self._output.write(unread[: len(unread) - self._waiting])

    def take(self, hold_back: HoldBack | None = None) -> Portion:
        recent = self.recent
        held = min(hold_back(recent), self._waiting) if hold_back else 0
        end = len(recent) - held
        self._output.write(recent[len(recent) - self._waiting : end])
        start_edge = (self._before + self._after, len(self._before))
        portion = Portion(self._output, (start_edge, (recent, end)))
        self._output, self._waiting = BoundedOutput(self._limit), held
        self._before, self._after = recent[:end][-_MARGIN:], recent[end:]
        return portion


def unfinished_character(recent: bytes) -> int:
    """How many of the last bytes are the start of a UTF-8 character whose rest has not come."""
    decoder = codecs.getincrementaldecoder("utf-8")("replace")
    decoder.decode(recent[-3:])
    return len(decoder.getstate()[0])
