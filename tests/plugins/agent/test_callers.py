"""Whose a run is, and what an approver can do with its calls."""

import time
from contextlib import closing

import pytest

from tests.plugins.agent.test_resuming import restore
from tests.plugins.agent.test_saving import leftovers
from tests.plugins.agent.tools import add, note, notes
from toolcrib import Approve, open_store
from toolcrib_agent import Agent


@pytest.fixture
def agent_of(crib):
    def make(server, caller, tools=(add, note), **options):
        box = crib.toolbox(tools, session="s", mode="ask", **options).derive(caller=caller)
        return Agent(tools=box, model=server.model(), enable_planning=True)

    return make


def waiting_ids(result):
    assert result.status == "needs_approval"
    return [call["id"] for call in result.pending_approval]


@pytest.mark.parametrize(("owner", "other"), [("alice", "bob"), ("alice", None), (None, "bob")])
def test_another_caller_can_neither_resume_a_run_nor_see_it(openai_server, agent_of, owner, other):
    openai_server.reply(("note", {"text": "private"}))
    openai_server.reply(text="Done.")
    own, stranger = agent_of(openai_server, owner), agent_of(openai_server, other)
    paused = own.run("Go")
    own.toolbox.resolve(*waiting_ids(paused), True)

    for run_id in (None, paused.run_id):
        with pytest.raises(ValueError, match="no unfinished run") as refusal:
            stranger.resume(run_id=run_id)
        assert run_id or paused.run_id not in str(refusal.value)

    assert (paused.pending_approval[0]["caller"], notes()) == (owner, [])
    assert (own.resume().status, notes()) == ("done", ["private"])


def test_each_caller_resumes_their_own_latest_run(openai_server, agent_of):
    agents = [agent_of(openai_server, caller) for caller in ("alice", "bob", None)]
    for _ in agents:
        openai_server.reply(("note", {"text": "the same"}))
    runs = [agent.run("Go") for agent in agents]

    agents[0].toolbox.resolve(*waiting_ids(runs[0]), True)

    assert [agent.resume().run_id for agent in agents[1:]] == [run.run_id for run in runs[1:]]
    assert notes() == []


def test_a_run_from_format_1_goes_on_for_any_caller_and_becomes_theirs(openai_server, agent_of):
    restore("format-1-approval.json")
    openai_server.reply(text="Done.")
    alice = agent_of(openai_server, "alice")

    paused = alice.resume()
    with pytest.raises(ValueError, match="no unfinished run"):
        agent_of(openai_server, "bob").resume(run_id=paused.run_id)
    alice.toolbox.resolve(*waiting_ids(paused), True)

    assert (alice.resume().status, notes()) == ("done", ["second"])
    assert openai_server.answers()[1:] == ["noted first", "noted second"]
    with closing(open_store(None)) as store:
        assert leftovers(store) == []


def test_an_edit_is_run_and_reported_and_its_siblings_run_once(server, agent_of):
    server.reply(*[("note", {"text": text}) for text in "abc"])
    server.reply(text="Done.")
    agent = agent_of(server, "alice")
    a, b, c = waiting_ids(agent.run("Go"))

    agent.toolbox.resolve(a, True)
    assert waiting_ids(agent.resume()) == [b, c]
    agent.toolbox.resolve(b, True, by="dana", arguments={"text": "B"})
    assert waiting_ids(agent.resume()) == [c]
    agent.toolbox.resolve(c, True)
    result = agent_of(server, "alice").resume()

    assert notes() == [entry["args"]["text"] for entry in result.tools_executed] == ["a", "B", "c"]
    assert ['text = "B"' in answer for answer in server.answers()] == [False, True, False]


def test_a_callback_can_edit_a_call(openai_server, agent_of):
    openai_server.reply(("note", {"text": "a"}))
    openai_server.reply(text="Done.")

    def approve(call):
        return Approve(by="dana", arguments={"text": f"for {call.caller}"})

    result = agent_of(openai_server, "alice", approve=approve).run("Go")

    assert notes() == [result.tools_executed[0]["args"]["text"]] == ["for alice"]
    assert "for alice" in openai_server.answers()[0]


def test_the_approver_sees_the_preview_and_the_model_does_not(openai_server, agent_of):
    def preview(text: str, password: str = "") -> str:
        return f"Would write {text.upper()}"

    openai_server.reply(("note", {"text": "a"}))
    openai_server.reply(text="Done.")
    agent = agent_of(openai_server, "alice", [note.replace(preview=preview)])
    (waiting,) = agent.run("Go").pending_approval
    agent.toolbox.resolve(waiting["id"], True)

    assert (waiting["preview"], agent.resume().status) == ("Would write A", "done")
    assert "Would write" not in repr(openai_server.requests)


def test_a_run_waits_again_when_its_approval_has_expired(openai_server, agent_of):
    openai_server.reply(("note", {"text": "a"}))
    agent = agent_of(openai_server, "alice")

    agent.toolbox.resolve(*waiting_ids(agent.run("Go")), True, expires_in=0.01)
    time.sleep(0.02)

    assert (agent.resume().status, notes()) == ("needs_approval", [])


def test_a_remembered_approval_covers_only_that_callers_later_steps(openai_server, agent_of):
    for text in "ab":
        openai_server.reply(("note", {"text": text}))
    openai_server.reply(text="Done.")
    openai_server.reply(("note", {"text": "c"}))
    alice = agent_of(openai_server, "alice")

    alice.toolbox.resolve(*waiting_ids(alice.run("Go")), True, remember=True)

    assert alice.resume().status == "done"
    assert agent_of(openai_server, "bob").run("Go").status == "needs_approval"
    assert notes() == ["a", "b"]
