"""Results in pages, each of which says how to get the next."""

import json
from collections.abc import Iterable
from typing import Any


class Page:
    """The items that fit a count and a size. The first always does, so that paging ends."""

    def __init__(self, found: Iterable[dict[str, Any]], max_items: int, max_chars: int) -> None:
        self.items: list[dict[str, Any]] = []
        self.truncated = False
        for item in found:
            max_chars -= len(json.dumps(item, ensure_ascii=False, separators=(",", ":"))) + 1
            if len(self.items) == max_items or (self.items and max_chars < 0):
                self.truncated = True
                break
            self.items.append(item)

    def ending(self, offset: int, narrower: str, notes: Iterable[str] = ()) -> dict[str, Any]:
        """The keys that close a result."""
        if self.truncated:
            more = f"There are more: pass offset={offset + len(self.items)}, or {narrower}."
            notes = [more, *notes]
        return {"truncated": self.truncated, **noted(notes)}


def noted(notes: Iterable[str]) -> dict[str, str]:
    """A result's `note`, if there is anything to say."""
    return {"note": note} if (note := " ".join(notes)) else {}
