"""Callers, approvals and events, through `call_tool`."""

import time

import pytest

from toolcrib import Tool, ToolContext
from toolcrib_search import searchable

REFUND = {"name": "refund", "arguments": {"pence": 900}}


@pytest.fixture
def paid():
    return []


@pytest.fixture
def view(crib, paid):
    def refund(context: ToolContext, pence: int) -> str:
        """Pay money back."""
        context.emit("paying\n")
        paid.append((context.caller, context.app, pence))
        return "Paid"

    def preview(pence: int) -> str:
        return f"£{pence / 100:.2f}"

    return searchable(crib.toolbox([Tool(function=refund, preview=preview)], mode="ask"))


def test_the_inner_call_is_previewed_and_edited_and_is_its_callers_own(view, paid):
    alice, bob = view.derive(caller="alice", context="shop"), view.derive(caller="bob")
    alice.call("call_tool", REFUND)
    (waiting,) = view.pending
    assert (waiting.tool.name, waiting.caller, waiting.preview) == ("refund", "alice", "£9.00")

    view.resolve(waiting.id, True, by="dana", arguments={"pence": 500})

    assert bob.call("call_tool", REFUND).error.kind == "approval_required"
    result = alice.call("call_tool", REFUND)
    assert (result.data, "pence = 500" in result.text) == ("Paid", True)
    assert paid == [("alice", "shop", 500)]


def test_an_expired_approval_is_void_and_a_remembered_one_lasts(view, paid):
    view.resolve(view.call("call_tool", REFUND).call_id, True, expires_in=0.01)
    time.sleep(0.02)
    waiting = view.call("call_tool", REFUND)
    assert paid == []

    view.resolve(waiting.call_id, True, remember=True)

    assert [view.call("call_tool", REFUND).ok for _ in range(2)] == [True, True]


def test_the_inner_calls_output_is_live(view):
    events = []
    view.call("call_tool", REFUND, approve=lambda call: True, on_event=events.append)

    output = [(e.data["tool_name"], e.data["text"]) for e in events if e.type == "output"]
    assert output == [("refund", "paying\n")]


def test_a_view_for_each_caller_shares_one_index(view, monkeypatch):
    def search(caller):
        return view.derive(caller=caller).call("search_tools", {"query": "money"}).data

    first = search("alice")
    monkeypatch.setattr("toolcrib_search.index.ToolIndex", None)

    assert search("bob") == first
