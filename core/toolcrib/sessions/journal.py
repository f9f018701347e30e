"""The call journal: which keyed calls have started, and what they gave."""

from __future__ import annotations

from typing import Any

from toolcrib.sessions.fingerprints import digest
from toolcrib.sessions.records import Records

CAPACITY = 10_000

Items = dict[str, Any]


class Journal:
    """The newest `CAPACITY` records of a session. Hold the session's lock to change it.

    A scope is a response or a delegating call: its calls are forgotten together when it ends.
    """

    def __init__(self, records: Records) -> None:
        self._records = records

    def recall(self, key: str) -> Items | None:
        record: Items | None = self._records.get(_call_name(key))
        return record

    def begin(self, key: str, scope: str | None, record: Items) -> Items:
        """Save that a call is about to run, and return its record for `finished`."""
        name = _call_name(key)
        with self._records.editing:
            items: Items = {}
            if scope is not None:
                members = self._records.get(_scope_name(scope))
                if members is None:
                    members = self.admit(items, _scope_name(scope), {"calls": []})
                items[_scope_name(scope)] = {**members, "calls": [*members["calls"], name]}
            record = self.admit(items, name, record)
            self._records.put(items)
        return record

    def finished(self, key: str, record: Items, result: Items | None) -> Items:
        """The items that record a result; with None, those that let the call run again."""
        return {_call_name(key): result and {**record, "result": result}}

    def forgotten(self, scope: str) -> Items:
        """The items that drop a scope and its calls."""
        members = self._records.get(_scope_name(scope))
        if members is None:
            return {}
        items: Items = {}
        for name in (_scope_name(scope), *members["calls"]):
            if (record := self._records.get(name)) is not None:
                items[name] = items[_place(record["n"])] = None
        return items

    def admit(self, items: Items, name: str, record: Items) -> Items:
        """Add a record to `items`, with the removal of the one that it pushes out."""
        number = (items.get("journal") or self._records.get("journal") or 0) + 1
        if number > CAPACITY and (oldest := self._records.get(_place(number))) is not None:
            if (self._records.get(oldest) or {}).get("n") == number - CAPACITY:
                items[oldest] = None
        record = {**record, "n": number}
        items.update({"journal": number, _place(number): name, name: record})
        return record


def _call_name(key: str) -> str:
    return f"call/{digest(key)}"


def _scope_name(scope: str) -> str:
    return f"scope/{digest(scope)}"


def _place(number: int) -> str:
    return f"place/{number % CAPACITY}"
