"""The call journal: which keyed calls have started, and what they gave."""

from __future__ import annotations

from toolcrib.sessions.fingerprints import digest
from toolcrib.sessions.records import Items, Records
from toolcrib.sessions.ring import Ring


class Journal:
    """A session's newest keyed calls. Hold the session's lock to change it.

    A scope is a model's response, or a call of a tool that delegates. The calls made inside it are
    forgotten together when it ends.
    """

    def __init__(self, records: Records) -> None:
        self._records = records
        self._ring = Ring(records, counter="journal", places="place")

    def recall(self, key: str) -> Items | None:
        record: Items | None = self._records.get(_call_name(key))
        return record

    def scope(self, scope: str) -> Items | None:
        """A scope's record, which has its `calls` and their `caller`."""
        record: Items | None = self._records.get(_scope_name(scope))
        return record

    def claim(self, scope: str, caller: str | None) -> None:
        """Make a scope this caller's own, before any call in it has run."""
        with self._records.editing():
            if self.scope(scope) is None:
                items: Items = {}
                self._ring.admit(items, _scope_name(scope), {"calls": [], "caller": caller})
                self._records.put(items)

    def begin(self, key: str, scope: str | None, record: Items) -> Items:
        """Save that a call is about to run, and return its record for `finished`."""
        name = _call_name(key)
        with self._records.editing():
            items: Items = {}
            if scope is not None:
                members = self._records.get(_scope_name(scope))
                if members is None:
                    first = {"calls": [], "caller": record["caller"]}
                    members = self._ring.admit(items, _scope_name(scope), first)
                items[_scope_name(scope)] = {**members, "calls": [*members["calls"], name]}
            record = self._ring.admit(items, name, record)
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
        return self._dropped([_scope_name(scope), *members["calls"]])

    def forgotten_call(self, key: str) -> Items:
        """The items that drop one call."""
        return self._dropped([_call_name(key)])

    def _dropped(self, names: list[str]) -> Items:
        items: Items = {}
        for name in names:
            if (record := self._records.get(name)) is not None:
                items[name] = items[self._ring.place(record["n"])] = None
        return items


def _call_name(key: str) -> str:
    return f"call/{digest(key)}"


def _scope_name(scope: str) -> str:
    return f"scope/{digest(scope)}"
