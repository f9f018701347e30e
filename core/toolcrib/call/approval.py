"""The approval step: use a recorded decision, or ask the callback, or make the call wait."""

from __future__ import annotations

import inspect
import logging
from functools import partial
from typing import TYPE_CHECKING, Any

from toolcrib.call.failures import failure_of
from toolcrib.call.invocation import Invocation
from toolcrib.call.policy import denial
from toolcrib.contracts.call import Approver, Deny
from toolcrib.errors import AwaitingApproval, ToolError
from toolcrib.sessions.state import SessionState
from toolcrib.support.masking import Masker

if TYPE_CHECKING:
    from toolcrib.sessions.approvals import Request, Spent


class Approval:
    def __init__(self, session: SessionState, masker: Masker) -> None:
        self._session = session
        self._masker = masker

    async def run(self, invocation: Invocation) -> None:
        call, approve = invocation.call, invocation.options.approve
        if call.decision == "allowed":
            return
        if not await self._session.access(
            invocation.locks, partial(self._use_decision, invocation)
        ):
            if approve is None:
                call.id = await self.hold(invocation)
                raise AwaitingApproval(
                    f"{call.tool.name} is waiting for approval ({call.reason}), as {call.id}. "
                    "It has not run. Repeat the same call once that is decided.",
                    call.id,
                )
            await self._ask(invocation, approve)
        call.decision = "approved"

    async def hold(self, invocation: Invocation) -> str:
        """Record the call as waiting for a decision, and give the id to resolve."""
        invocation.call.decision = "pending"
        hold = partial(
            self._session.approvals.hold, _request(invocation), invocation.call.to_dict()
        )
        return await self._session.access(invocation.locks, hold)

    def _use_decision(self, invocation: Invocation) -> bool:
        """Spend the recorded decision on this call. Says whether there was one."""
        call, approvals = invocation.call, self._session.approvals
        if approvals.is_empty():
            return False
        request = _request(invocation)
        spent = approvals.spend(request)
        if spent is None:
            if other := approvals.approved_elsewhere(request):
                call.reason += (
                    f"; it was approved only for {other['cwd']}, run by {other['runner']}"
                )
            if invocation.options.approve is not None:
                approvals.drop_request(request)
            return False
        call.id = call.context.call_id = spent.entry["id"]
        note = spent.decision["reason"]
        if not spent.decision["approved"]:
            invocation.refused = True
            raise denial(call, _refusal(note))
        call.reason += f"; the approver said: {note}" if note else ""
        invocation.locks.defer(partial(self._give_back, invocation, spent), self._session.saved)
        return True

    def _give_back(self, invocation: Invocation, spent: Spent) -> None:
        """A call that was stopped before its tool was attempted has not used its approval."""
        if not invocation.attempted:
            try:
                self._session.approvals.give_back(spent)
            except ToolError as error:
                cause = self._masker.text(error.message)
                logging.getLogger("toolcrib").warning("An unused approval was lost: %s", cause)

    async def _ask(self, invocation: Invocation, approve: Approver) -> None:
        call, waiter = invocation.call, invocation.locks.waiter
        answer: Any
        try:
            if inspect.iscoroutinefunction(approve):
                answer = approve(call)
            else:  # It may wait for a person, so it must not run on an event loop.
                answer = await waiter.block(partial(approve, call))
            if answer is not True and inspect.isawaitable(answer):
                answer = await waiter.run(lambda: answer)
        except BaseException as error:
            raise denial(call, failure_of("the approver", error, self._masker).message) from None
        if answer is not True:
            raise denial(call, _refusal(answer.reason if isinstance(answer, Deny) else ""))


def _request(invocation: Invocation) -> Request:
    from toolcrib.sessions.approvals import Request
    from toolcrib.sessions.fingerprints import digest

    call = invocation.call
    # What was approved for a sandbox must not run outside one.
    place = [str(call.cwd)] if call.tool.runner == "inline" else [str(call.cwd), call.tool.runner]
    anywhere = invocation.fingerprint
    return Request(digest(anywhere, *place), anywhere, invocation.key, invocation.options.scope)


def _refusal(reason: str) -> str:
    return f"the approver refused it: {reason}" if reason else "the approver refused it."
