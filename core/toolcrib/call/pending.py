"""Deciding on a waiting call, from a toolbox that need not have its tool."""

from __future__ import annotations

from toolcrib.call.dispatch import Dispatcher
from toolcrib.call.observers import notify_of_decision
from toolcrib.contracts.decisions import Decision, check_edit
from toolcrib.sessions.records import Items


def resolve(dispatcher: Dispatcher, call_id: str, decision: Decision) -> None:
    """Record a decision, and tell the observers. Raises `ValueError` if it cannot stand."""
    masker = dispatcher.masker

    def check(call: Items, details: Items | None) -> None:
        # The first release saved no details of a waiting call.
        bound = dispatcher.table.by_name.get(call["tool"])
        if details is None and (decision.remember or (decision.arguments and bound is None)):
            raise ValueError(
                f"An earlier release of toolcrib saved {call_id}, without what that needs. "
                "Approve or refuse it as it is, or withdraw it and have it repeated."
            )
        if decision.arguments:
            masker.watch(details["secrets"] if details else (), ())
            schema = details["schema"] if details else bound and bound.tool.parameters
            check_edit(decision.arguments, call["arguments"], schema or {}, masker)

    recorded = dispatcher.session.approvals.decide(call_id, decision, check)
    if recorded is not None and dispatcher.hooks.decided:
        call, outcome = recorded
        notify_of_decision(dispatcher.hooks.decided, dispatcher.saved_call(call), outcome, masker)
