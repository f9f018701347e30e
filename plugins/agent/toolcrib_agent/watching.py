"""The hooks through which a run follows its calls, and intercepts its signals."""

from __future__ import annotations

import copy
import json
import logging
import threading
from collections.abc import Awaitable, Callable, Collection
from dataclasses import dataclass, field
from typing import NamedTuple

from toolcrib import Call, Deny, Toolbox, ToolError, ToolResult, hookimpl
from toolcrib.support import in_thread
from toolcrib_agent.dialects import ModelCall, as_object
from toolcrib_agent.results import Event, Json
from toolcrib_agent.signals import replanned

_SKIPPED = "you asked the user a question in this turn. Call it again if you still need it."
_NOT_SAVED = "its arguments held a secret, which is never saved with a run. Send the call again."


class Finished(NamedTuple):
    entry: Json
    error_kind: str | None


@dataclass
class Turn:
    """What is seen while the calls of one reply are answered.

    Attributes:
        asking: Whether the reply holds a question for the user.
        unsaved: The tools of the calls whose real arguments were left in another process.
    """

    plan: list[Json] = field(default_factory=list)
    asking: bool = False
    unsaved: Collection[str] = ()
    asked: Json | None = None
    finished: list[Finished] = field(default_factory=list)

    def by_position(self, calls: list[ModelCall], toolbox: Toolbox) -> dict[int, Finished]:
        """Match what finished to the model's calls, since those that overlap end in any order."""
        left, found = list(self.finished), {}
        for position, call in enumerate(calls):
            name = toolbox[call.name].name if call.name in toolbox else toolbox.mask(call.name)
            sent = as_object(call.arguments)
            if alike := [item for item in left if item.entry["tool_name"] == name[:200].strip()]:
                found[position] = min(alike, key=lambda item: _distance(sent, item.entry["args"]))
                left.remove(found[position])
        return {**found, **dict(enumerate(left, len(calls)))}


class Watcher:
    """A plugin for the view that one run calls through."""

    view: Toolbox

    def __init__(
        self,
        signals: Collection[str],
        on_event: Callable[[Event], object] | None,
        is_driver: Callable[[], bool],
    ) -> None:
        self._is_driver = is_driver
        self.turn = Turn()
        self._signals = signals
        self._on_event = on_event
        self._one_at_a_time = threading.RLock()

    def emit(self, type: str, **data: object) -> None:
        if self._on_event is None:
            return
        try:
            with self._one_at_a_time:
                self._on_event(Event(type, copy.deepcopy(data)))
        except Exception as error:
            cause = self.view.mask(f"{error.__class__.__name__}: {error}")
            logging.getLogger("toolcrib").warning("An agent's on_event raised %s", cause)

    @hookimpl
    def toolcrib_validate_call(self, call: Call) -> Deny | None:
        turn, name = self.turn, call.tool.name
        if not self._is_from_the_model(call):
            return None
        if name in turn.unsaved and "***" in json.dumps(call.to_dict()["arguments"]):
            return Deny(_NOT_SAVED)
        if name not in self._signals:
            return Deny(_SKIPPED) if turn.asking else None
        return Deny(_SKIPPED) if name == "ask_user" and turn.asked else None

    @hookimpl
    def toolcrib_middleware(self) -> Callable[..., Awaitable[ToolResult]]:
        return self._only_for_the_driver

    async def _only_for_the_driver(
        self, call: Call, proceed: Callable[[], Awaitable[ToolResult]]
    ) -> ToolResult:
        """Whoever took the run over may have made this call, and dropped the journal's record."""
        if self._is_from_the_model(call):
            is_saved = self.view.session.id is not None
            if not (await in_thread(self._is_driver) if is_saved else self._is_driver()):
                raise ToolError("The run was resumed elsewhere.", "interrupted")
        return await proceed()

    @hookimpl
    def toolcrib_around_call(self, call: Call) -> None:
        if self._on_event is not None and call.tool.name not in self._signals:
            self.emit("call_started", **self._described(call.redacted()))

    @hookimpl
    def toolcrib_call_finished(self, call: Call, result: ToolResult) -> None:
        kind = result.error.kind if result.error else None
        if kind == "approval_required":
            return
        if call.tool.name in self._signals:
            if result.ok and self._is_from_the_model(call):
                self._intercept(call)
            return
        status = "success" if result.ok else "denied" if kind == "denied" else "error"
        if kind == "denied" and result.text.endswith(_SKIPPED):
            status = "skipped"
        outcome = {"status": status, "output": result.text}
        if self._is_from_the_model(call):
            entry = {"tool_name": call.tool.name, "args": call.arguments, **outcome}
            self.turn.finished.append(Finished(entry, kind))
        if call.decision != "replayed":
            self.emit("call_finished", **self._described(call), **outcome)

    def _intercept(self, call: Call) -> None:
        turn = self.turn
        if call.tool.name == "ask_user":
            turn.asked = {key: call.arguments.get(key) for key in ("questions", "reason")}
            return
        before, turn.plan = turn.plan, replanned(turn.plan, call.tool.name, call.arguments)
        if turn.plan != before and call.decision != "replayed":
            self.emit("plan", plan=turn.plan)

    def _is_from_the_model(self, call: Call) -> bool:
        # A call can have a parent and still be the model's, when the agent runs inside a tool.
        parent = call.parent
        return call.toolbox is self.view and (parent is None or parent.toolbox is not self.view)

    def _described(self, call: Call) -> Json:
        parent = call.parent.id if call.parent and not self._is_from_the_model(call) else None
        return {
            "call_id": call.id,
            "tool_name": call.tool.name,
            "args": call.arguments,
            "parent": parent,
        }


def _distance(sent: Json, validated: Json) -> tuple[int, int]:
    """How unlike two sets of arguments are, given that validation mends and fills in."""
    differing = [name for name, value in sent.items() if str(validated.get(name)) != str(value)]
    return len(differing), len(validated.keys() - sent.keys())
