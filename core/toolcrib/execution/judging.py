"""The middle of the path: policy, then asking."""

from __future__ import annotations

import inspect
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any

from toolcrib.contracts.call import Ask, Deny
from toolcrib.contracts.errors import ToolError
from toolcrib.execution.jobs import Approver, Job
from toolcrib.execution.results import failure_of
from toolcrib.support.environment import secret_value

if TYPE_CHECKING:
    from toolcrib.sessions.approvals import Request


async def authorise(job: Job) -> None:
    """Return if the call may run, and otherwise raise why not."""
    call = job.call
    verdict = judge(job)
    if isinstance(verdict, Deny):
        raise _denial(job, verdict.reason)
    check_configured(job)
    if verdict is None:
        call.decision = "allowed"
        return
    call.reason = verdict.reason
    answer = await _ask(job)
    if isinstance(answer, Deny):
        raise _denial(job, answer.reason)
    call.decision = "approved"


def judge(job: Job) -> Deny | Ask | None:
    """The strictest of the plugins' answers."""
    if job.hooks.broken:
        return Deny(f"no call runs while a hook plugin is broken. {' '.join(job.hooks.broken)}")
    questions = []
    for validate in job.hooks.validate:
        try:
            answer = validate(call=job.call)
        except (Exception, SystemExit) as error:
            return Deny(failure_of(f"plugin {validate.plugin!r}", error, job.shared.masker).message)
        if isinstance(answer, Deny):
            return answer
        if isinstance(answer, Ask):
            questions.append(answer.reason)
        elif answer is not None:
            return Deny(f"plugin {validate.plugin!r} must answer with Deny, Ask or None.")
    return Ask("; ".join(questions)) if questions else None


def check_configured(job: Job) -> None:
    if (problem := job.slot.problem) is not None:
        raise ToolError(problem.message, problem.kind)
    tool = job.call.tool
    if missing := [n.upper() for n in tool.secrets if not secret_value(job.shared.environ, n)]:
        names = " and ".join(missing)
        raise ToolError(f"{tool.name} needs the environment variable {names}.", "not_configured")


async def hold(job: Job) -> str:
    """Make the call wait for a decision, under the session's lock. Gives the id to resolve."""
    job.call.decision = "pending"
    shared, request = job.shared, _request(job)
    return await shared.io(job.waiter, lambda: shared.approvals.hold(request, job.call.to_dict()))


def _denial(job: Job, reason: str) -> ToolError:
    job.call.decision, job.call.reason = "denied", reason
    return ToolError(f"{job.call.tool.name} was not run: {reason}", "denied")


def _request(job: Job) -> Request:
    from toolcrib.sessions.approvals import Request
    from toolcrib.sessions.fingerprints import digest

    call = job.call
    # What was approved for a sandbox must not run outside one.
    place = [str(call.cwd)] if call.tool.runner == "inline" else [str(call.cwd), call.tool.runner]
    return Request(digest(job.fingerprint, *place), job.fingerprint, job.key, job.scope)


async def _ask(job: Job) -> Deny | None:
    shared, call, request = job.shared, job.call, _request(job)
    with ExitStack() as held:
        await shared.hold_session(job.waiter, held)
        if decided := await shared.io(job.waiter, lambda: shared.approvals.spend(request)):
            call.id = call.context.call_id = decided[0]
            job.refused, note = not decided[1]["approved"], decided[1]["reason"]
            if job.refused:
                return _refusal(note)
            call.reason += f"; the approver said: {note}" if note else ""
            return None
        if other := await shared.io(
            job.waiter, lambda: shared.approvals.approved_elsewhere(request)
        ):
            call.reason += f"; it was approved only for {other['cwd']}, run by {other['runner']}"
        if job.approve is None:
            call.id = await hold(job)
            waiting = ToolError(
                f"{call.tool.name} is waiting for approval ({call.reason}), as {call.id}. "
                "It has not run. Repeat the same call once that is decided.",
                "approval_required",
            )
            waiting._pending_id = call.id
            raise waiting
        await shared.io(job.waiter, lambda: shared.approvals.withdraw(request))
    try:
        answer = await _call_back(job, job.approve)
    except BaseException as error:
        return Deny(failure_of("the approver", error, shared.masker).message)
    if answer is True:
        return None
    return _refusal(answer.reason if isinstance(answer, Deny) else "")


async def _call_back(job: Job, approve: Approver) -> Any:
    answer: Any
    if inspect.iscoroutinefunction(approve):
        answer = approve(job.call)
    else:  # It may wait for a person.
        answer = await job.waiter.block(lambda: approve(job.call), undo=lambda: None)
    return await job.waiter.run(lambda: answer) if inspect.isawaitable(answer) else answer


def _refusal(reason: str) -> Deny:
    return Deny(f"the approver refused it: {reason}" if reason else "the approver refused it.")
