"""One `tools/call` request on one toolbox, with its progress, cancellation and approval."""

from __future__ import annotations

import asyncio
import shlex
from collections.abc import Callable, Coroutine
from dataclasses import dataclass
from typing import Any, TypeVar

import anyio
from mcp import types
from mcp.server.context import ServerRequestContext
from mcp.types.version import MODERN_PROTOCOL_VERSIONS

from toolcrib import Call, Deny, Toolbox, ToolError, ToolResult
from toolcrib.support import in_thread
from toolcrib_mcp.server import asking
from toolcrib_mcp.server.progress import ProgressRelay
from toolcrib_mcp.server.questions import Question, Questions, digest, request_digest
from toolcrib_mcp.server.results import answer, refusal

T = TypeVar("T")
Outcome = types.CallToolResult | types.InputRequiredResult

_INPUT_KEY = "approval"
_CLEAN_UP_SECONDS = 10


def is_modern(context: ServerRequestContext[Any]) -> bool:
    """Whether the request is of revision 2026-07-28 or later."""
    return context.protocol_version in MODERN_PROTOCOL_VERSIONS


@dataclass(slots=True)
class Request:
    """A call to answer.

    Attributes:
        arguments: Those meant for the tool.
        earlier: The question that this request repeats the call for.
    """

    context: ServerRequestContext[Any]
    params: types.CallToolRequestParams
    arguments: dict[str, Any] | None
    questions: Questions
    earlier: Question | None = None

    async def run(
        self, toolbox: Toolbox, shared: bool = False, handle: str | None = None
    ) -> Outcome:
        """Make the call.

        Args:
            toolbox: Where.
            shared: Whether it serves many clients, so that no decision may be left in it.
            handle: State that was made for this call alone, to come back to with the answer.
        """
        approve: Callable[[Call], Any] | None = None
        if not is_modern(self.context):
            approve = asking.approver(self.context) if asking.can_ask(self.context) else None
        elif self.earlier is not None and (decision := self._decision()) is not None:
            if shared:
                approve = _once(self.earlier, decision)
            elif not await in_thread(_resolve, toolbox, self.earlier, decision):
                return refusal(ToolError("That call was already decided. Nothing ran.", "denied"))
        result = await self._call(toolbox, approve)
        if result.error is not None and result.error.kind == "approval_required":
            return await self._ask(toolbox, result, handle)
        return answer(toolbox, self.params.name, result)

    def _decision(self) -> bool | Deny | None:
        given = (self.params.input_responses or {}).get(_INPUT_KEY)
        return asking.decision(given) if isinstance(given, types.ElicitResult) else None

    async def _call(self, toolbox: Toolbox, approve: Callable[[Call], Any] | None) -> ToolResult:
        name = self.params.name
        if (self.context.meta or {}).get("progress_token") is None:
            return await _cancelled_once(toolbox.acall(name, self.arguments, approve=approve))
        relay = ProgressRelay(self.context.session)
        try:
            call = toolbox.acall(name, self.arguments, approve=approve, progress=relay.report)
            result = await _cancelled_once(call)
            await relay.flush()
            return result
        finally:
            relay.stop()

    async def _ask(self, toolbox: Toolbox, result: ToolResult, handle: str | None) -> Outcome:
        pending = await in_thread(lambda: toolbox.pending)
        call = next((call for call in pending if call.id == result.call_id), None)
        if call is None:
            return answer(toolbox, self.params.name, result)
        if not (is_modern(self.context) and asking.can_ask(self.context)):
            return refusal(self._cannot_ask(toolbox, call))
        question = Question(request_digest(self.params), _call_digest(call), call.id, handle)
        form = types.ElicitRequestFormParams(
            message=asking.question(call.to_dict()), requested_schema=asking.FORM
        )
        return types.InputRequiredResult(
            input_requests={_INPUT_KEY: types.ElicitRequest(params=form)},
            request_state=await self.questions.keep(question),
        )

    def _cannot_ask(self, toolbox: Toolbox, call: Call) -> ToolError:
        remedy = "Tell the user to allow the tool in the server's rules, or to use another client."
        if toolbox.session.id is not None and self.context.request is None:
            command = shlex.join(["toolcrib", "sessions", "approve", toolbox.session.id, call.id])
            remedy = f"Ask the user to run `{command}`, then repeat the call."
        message = (
            f"{call.tool.name} needs approval ({call.reason}) and has not run. This client cannot "
            f"ask for it, because it lacks form elicitation. {remedy}"
        )
        return ToolError(toolbox.mask(message), "approval_required")


def _resolve(toolbox: Toolbox, question: Question, decision: bool | Deny) -> bool:
    reason = decision.reason if isinstance(decision, Deny) else ""
    try:
        toolbox.resolve(question.call_id, decision is True, reason)
    except ValueError:  # A twin of the call got the other answer.
        return False
    return True


def _once(question: Question, decision: bool | Deny) -> Callable[[Call], bool | Deny]:
    """An approver that has one decision, for the call that the user was shown."""
    unspent = {question.call: decision}
    return lambda call: unspent.pop(_call_digest(call), Deny("the user was not asked about it."))


def _call_digest(call: Call) -> str:
    shown = call.to_dict()
    return digest(shown["tool"], shown["arguments"])


async def _cancelled_once(work: Coroutine[Any, Any, T]) -> T:
    """Run work as asyncio would. The SDK cancels at every `await`, a tool's clean-up included."""
    task = asyncio.create_task(work)
    try:
        return await asyncio.shield(task)
    except asyncio.CancelledError:
        task.cancel()
        with anyio.CancelScope(shield=True):
            await asyncio.wait([task], timeout=_CLEAN_UP_SECONDS)
        raise
