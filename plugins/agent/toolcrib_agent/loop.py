"""One stretch of a run: ask the model, answer its calls, and repeat until it stops."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

from toolcrib import ApprovalRequired, Toolbox
from toolcrib.support import json_data
from toolcrib_agent.dialects import DIALECTS, ModelCall, Reply, masked
from toolcrib_agent.keeper import Keeper
from toolcrib_agent.models import Model
from toolcrib_agent.records import Record
from toolcrib_agent.results import AgentResult, Json, ModelError, Status
from toolcrib_agent.signals import ASK_USER
from toolcrib_agent.waiting import Wait
from toolcrib_agent.watching import Turn, Watcher

_ENTRY_KEYS = ("tool_name", "args", "status", "output")
_RESULT_NOT_KEPT = (
    "Error (interrupted): this call was dealt with before the run paused. Its arguments held a "
    "secret, so its result was not kept. Check whether it took effect before you repeat it."
)


@dataclass
class Loop:
    """Drives a record until the run ends or has to wait.

    Attributes:
        unmasked: This process's replies that masking altered, by their key. They are not saved.
    """

    record: Record
    keeper: Keeper
    view: Toolbox
    watcher: Watcher
    model: Model
    instructions: str
    max_steps: int
    wait: Wait
    unmasked: dict[str, Json]

    def __post_init__(self) -> None:
        self._dialect = DIALECTS[self.record.model_format]

    async def drive(self, answers: Mapping[str, Any] | None) -> AgentResult:
        record = self.record
        if answers is not None:
            await self._pass_on(answers)
        while True:
            if record.turn is not None and (paused := await self._answer_calls(record.turn)):
                return paused
            if record.asked is not None:
                return self._ask_user(record.asked)
            if record.steps_taken - record.counted_from >= self.max_steps:
                return await self._out_of_steps()
            if (result := await self._take_step()) is not None:
                return result

    async def _take_step(self) -> AgentResult | None:
        """Ask the model. Gives the result, if its reply has no calls."""
        record, reply = self.record, await self._ask_model()
        message, text = masked(reply.message, self.view.mask), self.view.mask(reply.text)
        sent, kept = self._dialect.calls(reply.message), self._dialect.calls(message)
        record.steps_taken += 1
        for name, count in reply.usage.items():
            record.token_usage[name] += count
        names = [call.name for call in kept]
        record.trace("model", calls=names, cut_off=reply.cut_off, usage=reply.usage)
        self.watcher.emit("reply", text=text, calls=names)
        if not sent:
            record.messages.append(self._dialect.echo(message))
            await self.wait(partial(self.keeper.end, record))
            return self._result("cut_off" if reply.cut_off else "done", text)
        altered = [n for n, call in enumerate(sent) if call.arguments != kept[n].arguments]
        if altered:
            self.unmasked[self._key] = reply.message
        record.turn = {"message": message, "cut_off": reply.cut_off, "altered": altered}
        await self._save()  # Before any call runs, so that a crash finds the same calls again.
        return None

    async def _ask_model(self) -> Reply:
        model = self.model
        request = (self.instructions, [*self.record.messages], self.view.schemas(model.format))
        twin = getattr(model, "acomplete", None)
        try:
            response = await self.wait(
                partial(model.complete, *request), twin and partial(twin, *request)
            )
            return self._read(response)
        except Exception as error:
            cause = str(error) if type(error) is ValueError else f"{type(error).__name__}: {error}"
            is_safe = self.view.mask(cause) == cause
            message = self.view.mask(f"The model failed. {cause}")[:1000]
            raise ModelError(self._result("failed", message)) from (error if is_safe else None)

    def _read(self, response: Json) -> Reply:
        data = json_data(response)
        try:
            return self._dialect.read(data)
        except (LookupError, TypeError, AttributeError):
            shown = self.view.mask(json.dumps(data))[:300]
            raise ValueError(f"This is no {self.model.format} response: {shown}") from None

    async def _answer_calls(self, saved: Json) -> AgentResult | None:
        """Run what has not run yet. Gives the result, if a call has to wait."""
        record, view = self.record, self.view
        message: Json = self.unmasked.get(self._key) or saved["message"]
        unsaved = () if self._key in self.unmasked else saved["altered"]
        calls = self._dialect.calls(message)
        question = self._question_among(calls[:-1] if saved["cut_off"] else calls)
        tools = {view[calls[n].name].name for n in unsaved if calls[n].name in view}
        turn = self.watcher.turn = Turn(record.plan, question is not None, tools)
        request = (self._dialect.response(message, saved["cut_off"]), record.model_format)
        # These are the events of `stream`, but `respond` keeps sync tools on the caller's thread.
        options: Json = {"key": self._key, "on_event": self.watcher.observe}
        try:
            answers = await self.wait(
                partial(view.respond, *request, **options),
                partial(view.arespond, *request, **options),
            )
        except ApprovalRequired as waiting:
            return await self._ask_approver(waiting, turn, saved)
        for n in unsaved:
            finished = turn.finished.get(view.mask(calls[n].id))
            if finished and finished["error"] == "invalid_arguments":
                self._dialect.rewrite(answers, calls[n].id, _RESULT_NOT_KEPT)
                finished["output"] = _RESULT_NOT_KEPT
        entries = list(self._entries(turn, saved).values())
        record.messages += [self._dialect.echo(saved["message"]), *masked(answers, view.mask)]
        record.tools_executed += entries
        record.trace("tools", calls=[_without_output(entry) for entry in entries])
        record.turn, record.plan = None, turn.plan
        if question is not None and turn.asked is not None:
            record.asked = {"call_id": view.mask(question.id), **turn.asked}
            record.trace("questions", **turn.asked)
        await self._save()
        self.unmasked.pop(self._key, None)
        return None

    def _entries(self, turn: Turn, saved: Json) -> dict[str, Json]:
        """What `tools_executed` says of the finished calls, by id and in the model's order."""
        entries = {}
        for call in self._dialect.calls(saved["message"]):
            if finished := turn.finished.get(self.view.mask(call.id)):
                entry = entries[call.id] = {key: finished[key] for key in _ENTRY_KEYS}
                if finished["replayed"]:  # A replay has the model's arguments, without any edit.
                    entry["args"] = saved.get("ran_with", {}).get(call.id, entry["args"])
        return entries

    def _question_among(self, calls: list[ModelCall]) -> ModelCall | None:
        tool = self.view.offered.get("ask_user")
        for call in calls if tool and tool.function is ASK_USER.function else ():
            if call.name in self.view and self.view[call.name].name == "ask_user":
                try:
                    ASK_USER.validate_inputs(call.arguments)
                except ValueError:
                    continue  # The model is told what is wrong with it, like any other call.
                return call
        return None

    async def _ask_approver(
        self, waiting: ApprovalRequired, turn: Turn, saved: Json
    ) -> AgentResult:
        record, pending = self.record, [call.to_dict() for call in waiting.calls]
        record.trace("approval", calls=[call["id"] for call in pending])
        entries = self._entries(turn, saved)
        saved["ran_with"] = {call_id: entry["args"] for call_id, entry in entries.items()}
        await self._save()
        self.watcher.emit("approval", calls=pending)
        # The saved record leaves this turn out, because resuming replays it from the journal.
        record.tools_executed += entries.values()
        record.plan = turn.plan
        names = ", ".join(f"{call['tool']} ({call['id']})" for call in pending)
        return self._result("needs_approval", f"Waiting for approval of {names}.", pending)

    def _ask_user(self, asked: Json) -> AgentResult:
        self.watcher.emit("questions", questions=asked["questions"], reason=asked["reason"])
        lines = [asked["reason"] or "", *(question["text"] for question in asked["questions"])]
        return self._result("needs_input", "\n".join(filter(None, lines)))

    async def _pass_on(self, answers: Mapping[str, Any]) -> None:
        record = self.record
        assert record.asked is not None
        text = self.view.mask(json.dumps(json_data(answers), ensure_ascii=False))
        changed = self._dialect.rewrite(record.messages, record.asked["call_id"], text)
        record.asked = None
        record.trace("answers", ids=list(answers))
        await self._save(changed)

    async def _out_of_steps(self) -> AgentResult:
        record = self.record
        record.counted_from = record.steps_taken
        record.trace("out_of_steps")
        await self._save()
        return self._result(
            "out_of_steps",
            f"Ran out of steps: the model has not finished after {record.steps_taken}. "
            "Resume the run, or allow more steps.",
        )

    @property
    def _key(self) -> str:
        return self.record.key(self.record.steps_taken)

    async def _save(self, changed_from: int | None = None) -> None:
        await self.wait(partial(self.keeper.save, self.record, changed_from))

    def _result(
        self, status: Status, content: str, pending: list[Json] | None = None
    ) -> AgentResult:
        record = self.record
        return AgentResult(
            status=status,
            content=content,
            run_id=record.run_id,
            tools_executed=record.tools_executed,
            node_trace=record.node_trace,
            token_usage=record.token_usage,
            plan=record.plan,
            questions=record.asked["questions"] if record.asked else [],
            pending_approval=pending or [],
            messages=record.messages,
        )


def _without_output(entry: Json) -> Json:
    return {key: value for key, value in entry.items() if key != "output"}
