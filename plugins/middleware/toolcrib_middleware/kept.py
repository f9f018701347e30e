"""The results that a session keeps. Every method may block on the session's store."""

import secrets
from collections import Counter
from typing import TypedDict

from toolcrib import Toolbox, ToolError

FORMAT = 1
# These are in characters. A short result counts as more than it is, which bounds their number.
LARGEST_RESULT = 10_000_000
_TOTAL = 20_000_000
_SMALLEST_CHARGE = 40_000

_INDEX = "middleware/results"


class _Entry(TypedDict):
    id: str
    caller: str | None
    size: int


class KeptResults:
    """One caller's view of them. An index lists all callers' results, oldest first."""

    def __init__(self, toolbox: Toolbox, caller: str | None) -> None:
        self._session = toolbox.session
        self._caller = caller

    def add(self, text: str) -> str:
        """Keep a text, dropping older ones to make room, and give its id."""
        entry = _Entry(id=f"result_{secrets.token_hex(4)}", caller=self._caller, size=len(text))
        with self._session.lock(_INDEX):
            entries = [*self._entries(), entry]
            texts: dict[str, str | None] = {_key(entry["id"]): text}
            while sum(map(_charge, entries)) > _TOTAL:
                dropped = _next_to_drop(entries)
                entries.remove(dropped)
                texts[_key(dropped["id"])] = None
            self._session.update({**texts, _INDEX: {"format": FORMAT, "entries": entries}})
        return entry["id"]

    def get(self, result_id: str) -> str | None:
        """The text; None if there is none, or if it is another caller's."""
        is_own = any(
            entry["id"] == result_id and entry["caller"] == self._caller
            for entry in self._entries()
        )
        return self._session.get(_key(result_id)) if is_own else None

    def _entries(self) -> list[_Entry]:
        index = self._session.get(_INDEX) or {"format": FORMAT, "entries": []}
        if index["format"] > FORMAT:
            raise ToolError(
                f"This session's kept results have format {index['format']}, and this "
                f"toolcrib-middleware reads up to {FORMAT}. Upgrade toolcrib-middleware."
            )
        entries: list[_Entry] = index["entries"]
        return entries


def _key(result_id: str) -> str:
    return f"{_INDEX}/{result_id}"


def _charge(entry: _Entry) -> int:
    return max(entry["size"], _SMALLEST_CHARGE)


def _next_to_drop(entries: list[_Entry]) -> _Entry:
    """The oldest result of the caller who holds the most, so that no one crowds out the others."""
    held: Counter[str | None] = Counter()
    for entry in entries:
        held[entry["caller"]] += _charge(entry)
    return max(entries[:-1], key=lambda entry: held[entry["caller"]])
