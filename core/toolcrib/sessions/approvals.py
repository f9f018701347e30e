"""Calls that wait for a decision, and the decisions."""

from __future__ import annotations

import time
from collections.abc import Callable
from typing import Any, NamedTuple

from toolcrib.sessions.fingerprints import digest
from toolcrib.sessions.records import Items, Records
from toolcrib.sessions.ring import Ring

MOST_WAITING = 1_000
APPROVALS = "approvals"


class Request(NamedTuple):
    """What a decision is bound to, and which call asked for it.

    Attributes:
        fingerprint: Stands for the call, and where it would run.
        anywhere: Stands for the call alone.
    """

    fingerprint: str
    anywhere: str
    key: str | None
    scope: str | None


class Spent(NamedTuple):
    """A decision that a call has used up, with the records that would restore it."""

    entry: Items
    call: Items
    decision: Items


class Approvals:
    """A session's waiting calls.

    They have a lock of their own, held only for a few reads and a write, so that an approver never
    waits for a running call.
    """

    def __init__(self, records: Records) -> None:
        self._records = records
        self._spent = Ring(records, counter="decisions", places="decided")

    def is_empty(self) -> bool:
        return not self._index()

    def waiting(self) -> list[Items]:
        """The undecided calls, oldest first, each as `Call.to_dict` gave it."""
        ids = [entry["id"] for entry in self._index() if self._decision(entry["id"]) is None]
        return [call for call_id in ids if (call := self._records.get(f"pending/{call_id}"))]

    def decided(self) -> list[Items]:
        """The decisions that no call has spent yet, each with its call's id and tool."""
        calls = (self._records.get(f"pending/{entry['id']}") for entry in self._index())
        return [
            {"id": call["id"], "tool": call["tool"], **decision}
            for call in calls
            if call and (decision := self._decision(call["id"]))
        ]

    def approved_elsewhere(self, request: Request) -> Items | None:
        """The same call, if it was approved for another folder or runner."""
        for entry in self._index():
            is_alike = entry.get("anywhere") == request.anywhere
            is_moved = is_alike and entry["fingerprint"] != request.fingerprint
            if is_moved and (self._decision(entry["id"]) or {}).get("approved"):
                call: Items | None = self._records.get(f"pending/{entry['id']}")
                return call
        return None

    def decide(self, call_id: str, approved: bool, reason: str) -> None:
        if not isinstance(approved, bool):
            raise ValueError(f"approved must be True or False, not {approved!r}.")
        with self._records.exclusive(APPROVALS):
            self._decide(call_id, approved, reason)

    def _decide(self, call_id: str, approved: bool, reason: str) -> None:
        if self._records.get(f"pending/{call_id}") is not None:
            earlier = self._decision(call_id)
            if approved and earlier and not earlier["approved"]:
                why = f" ({earlier['reason']})" if earlier["reason"] else ""
                raise ValueError(
                    f"Call {call_id} was already refused{why}. Its caller must ask anew."
                )
            if not (earlier and earlier["approved"] == approved and not reason):
                name = f"{'decision' if approved else 'refusal'}/{call_id}"
                self._records.put({name: {"approved": approved, "reason": reason}})
            return
        spent = self._records.get(f"spent/{call_id}")
        if spent is None:
            waiting = ", ".join(call["id"] for call in self.waiting()) or "none"
            raise ValueError(f"No call {call_id!r} is waiting for approval. Waiting: {waiting}.")
        if spent["approved"] != approved:
            was = "approved, and has run" if spent["approved"] else "refused, and the model told"
            raise ValueError(f"Call {call_id} was already {was}.")

    def spend(self, request: Request) -> Spent | None:
        """Use up the decision on this call, if there is one."""
        with self._records.exclusive(APPROVALS):
            index = self._index()
            alike = [entry for entry in index if entry["fingerprint"] == request.fingerprint]
            own = [entry for entry in alike if entry["key"] == _hashed(request.key)]
            for entry in own or alike:
                if (decision := self._decision(entry["id"])) is not None:
                    items = self._without(index, [entry])
                    self._spent.admit(items, f"spent/{entry['id']}", decision)
                    call = self._records.get(f"pending/{entry['id']}")
                    self._records.put(items)
                    return Spent(entry, call, decision)
        return None

    def give_back(self, spent: Spent) -> None:
        """Restore an approval whose call did not run after all."""
        call_id = spent.entry["id"]
        with self._records.exclusive(APPROVALS):
            self._records.put(
                {
                    # With no scope, it outlives the response that asked, for the model's next try.
                    "pending": [*self._index(), {**spent.entry, "scope": None}],
                    f"pending/{call_id}": spent.call,
                    f"decision/{call_id}": spent.decision,
                    f"spent/{call_id}": None,
                }
            )

    def hold(self, request: Request, call: Items) -> str:
        """Make the call wait, unless it does already. Gives the id that it waits under."""
        with self._records.exclusive(APPROVALS):
            index = self._index()
            if own := self._own(index, request):
                return str(own[0]["id"])
            identity = {"key": _hashed(request.key), "scope": _hashed(request.scope)}
            bound = {"fingerprint": request.fingerprint, "anywhere": request.anywhere}
            index.append({"id": call["id"], **bound, **identity})
            items = self._without(index, index[:-MOST_WAITING])
            items[f"pending/{call['id']}"] = {**call, "since": time.time()}
            self._records.put(items)
        return str(call["id"])

    def drop_request(self, request: Request) -> None:
        """Drop a waiting call that a callback is about to answer."""
        self._drop(lambda index: self._own(index, request))

    def drop_call(self, call_id: str) -> None:
        """Drop a waiting call and any decision on it."""
        self._drop(lambda index: [entry for entry in index if entry["id"] == call_id])

    def drop_scope(self, scope: str) -> None:
        """Drop what still waits in a response or a delegating call that has ended."""
        self._drop(lambda index: [entry for entry in index if entry["scope"] == _hashed(scope)])

    def _drop(self, choose: Callable[[list[Items]], list[Items]]) -> None:
        if choose(self._index()):  # Most often there is nothing, and no need to lock.
            with self._records.exclusive(APPROVALS):
                index = self._index()
                self._records.put(self._without(index, choose(index)))

    def _index(self) -> list[Items]:
        return self._records.get("pending") or []

    def _decision(self, call_id: str) -> Any:
        return self._records.get(f"refusal/{call_id}") or self._records.get(f"decision/{call_id}")

    @staticmethod
    def _own(index: list[Items], request: Request) -> list[Items]:
        identity = (request.fingerprint, _hashed(request.key))
        return [entry for entry in index if (entry["fingerprint"], entry["key"]) == identity]

    @staticmethod
    def _without(index: list[Items], gone: list[Items]) -> Items:
        items: Items = {"pending": [entry for entry in index if entry not in gone] or None}
        for entry in gone:
            for kind in ("pending", "decision", "refusal"):
                items[f"{kind}/{entry['id']}"] = None
        return items


def _hashed(name: str | None) -> str | None:
    return name and digest(name)
