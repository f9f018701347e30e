"""Approvals that cover a caller's later calls of a tool."""

from __future__ import annotations

from toolcrib.contracts.decisions import Decision
from toolcrib.sessions.records import Items, Records

_KEY = "remembered"


class Remembered:
    """Each has the id of the call that it was given for, and a grant, which is what it covers.

    A grant has the `tool`, its `source` and `runner`, the `caller` and the `root`.
    """

    def __init__(self, records: Records) -> None:
        self._records = records

    def all(self) -> list[Items]:
        """Those that have not expired, each with its `id`, `grant` and `decision`."""
        saved = self._records.get(_KEY) or ()
        return [one for one in saved if not Decision(**one["decision"]).has_expired]

    def including(self, call_id: str, grant: Items, decision: Decision) -> Items:
        """The items that add one."""
        others = [one for one in self.all() if one["id"] != call_id]
        return {_KEY: [*others, {"id": call_id, "grant": grant, "decision": decision._asdict()}]}

    def without(self, call_id: str) -> Items:
        """The items that drop the one that was given for this call, if any was."""
        every = self.all()
        others = [one for one in every if one["id"] != call_id]
        return {} if len(others) == len(every) else {_KEY: others or None}
