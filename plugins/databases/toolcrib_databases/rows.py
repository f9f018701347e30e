"""A result of bounded size."""

import json
from collections.abc import Iterable, Sequence
from typing import Any, NotRequired

from typing_extensions import TypedDict

from toolcrib.support import mark_cut
from toolcrib_databases.settings import Limits
from toolcrib_databases.values import marked

# Drivers hold a row whole, so this is what bounds memory.
LARGEST_ROW = 16 << 20

_encode = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode


class Table(TypedDict):
    columns: list[str]
    rows: list[list[Any]]
    truncated: bool
    rows_affected: NotRequired[int]
    note: NotRequired[str]


def collect(columns: list[str], rows: Iterable[Sequence[Any]], limits: Limits) -> Table:
    """Take rows until a limit is reached, and leave the rest unread."""
    table = Table(columns=columns, rows=[], truncated=False)
    kept = table["rows"]
    room = limits.max_characters - size(columns)
    for values in rows:
        row = [marked(value) if isinstance(value, bytes) else value for value in values]
        needed = size(row)
        if kept and (needed > room or len(kept) == limits.max_rows):
            note = (
                f"These are the first {len(kept):,} rows. For the rest, use ORDER BY with LIMIT "
                "and OFFSET, or filter or aggregate."
            )
        elif needed > room:
            kept.append(_shortened(row, room))
            note = (
                "This is the first row, with long values cut, and there may be more rows. Read "
                "long values in parts with substr(), or leave them out."
            )
        else:
            kept.append(row)
            room -= needed
            continue
        table["truncated"], table["note"] = True, note
        break
    return table


def size(value: Any) -> int:
    """The characters that a value takes in a JSON list."""
    return len(_encode(value)) + 1


def _shortened(row: list[Any], room: int) -> list[Any]:
    """Keep the short values whole, and share the room that is left between the long ones."""
    sizes = [size(value) for value in row]
    for done, place in enumerate(sorted(range(len(row)), key=sizes.__getitem__)):
        share = room // (len(row) - done)
        if sizes[place] > max(share, 60):
            text = row[place] if isinstance(row[place], str) else _encode(row[place])
            head = text[: max(share - 60, 0)]
            while head and size(head) > share - 50:  # Escapes take more room than characters.
                head = head[: len(head) * 3 // 4]
            mark_cut(text, len(head))
            row[place] = f"{head}[... {len(text) - len(head):,} more characters]"
        room -= size(row[place])
    return row
