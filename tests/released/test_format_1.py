"""What the first release saved still opens: nothing finished runs again, and an approval runs once.

These tests look only at behaviour, so they hold across a migration of the stored format. Never
rewrite the files in `format-1`: they stand for what users have on their disks.
"""

import json
import os
import shutil
import sqlite3
from contextlib import closing
from functools import partial
from pathlib import Path

import pytest

from tests.released import program
from tests.released.program import FORMATS, PICTURE, SHIPMENT, ScriptedModel, agent_on, effects
from toolcrib import ApprovalRequired, open_store
from toolcrib.testing import scripted_response

SAVED = Path(__file__).with_name("format-1")
KEPT = json.loads((SAVED / "kept.json").read_text(encoding="utf-8"))
IDS = KEPT["call_ids"]
ANSWERS = ['["tea"]', "saw stock", "sent first", "sent second", "noted last"]
IN_A_PROCESS = {"process_id": {"runner": "process"}}


@pytest.fixture
def store(tmp_path):
    path = tmp_path / "sessions.db"
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript((SAVED / "sessions.sql").read_text(encoding="utf-8"))
    return path


@pytest.fixture
def reopen(crib, store):
    crib.enable("agent", "isolation", "telemetry", "workflows")
    effects.clear()
    return partial(program.open_toolbox, store)


@pytest.fixture
def sessions_command(crib, store):
    def run(*words):
        result = crib.run("sessions", *words, "--store", store, "--json")
        assert result.exit_code == 0, result.stderr
        return json.loads(result.stdout)

    return run


def send(box, text, **options):
    return box.call("send", {"text": text}, **options)


def approve_the_one_waiting(box):
    (waiting,) = box.pending
    box.resolve(waiting.id, True)


def tool_answers(messages):
    return [message["content"] for message in messages if message["role"] == "tool"]


def test_state_the_working_directory_and_plugin_data_are_as_they_were(reopen):
    with reopen("state") as box:
        assert box["basket"]("milk") == ["tea", "東京", "milk"]
    with reopen("state") as box:
        assert box["basket"]("jam") == ["tea", "東京", "milk", "jam"]
        assert box.cwd == Path("/usr")
        assert box.session.get("planner/plan") == {"steps": ["brew", "pour"], "done": 1}


def test_an_approval_holds_only_in_the_directory_that_it_was_given_for(reopen):
    with reopen("state") as box:
        box["move"]("/")
        assert send(box, "from usr").error.kind == "approval_required"
        box["move"]("usr")
        assert send(box, "from usr").value == "sent from usr"
    assert effects == ["send from usr"]


def test_a_keyed_success_is_replayed_with_its_image(reopen):
    first = KEPT["results"]["picture"]
    with reopen("keyed") as box:
        again = box.call("draw", {"title": "a cup"}, key="picture")
    assert (again.error, list(again.images), effects) == (None, [PICTURE], [])
    assert (again.call_id, again.data, again.text) == (
        first["call_id"],
        first["data"],
        first["text"],
    )


def test_a_keyed_failure_is_replayed(reopen):
    with reopen("keyed") as box:
        again = box.call("fail", {"text": "milk"}, key="failure")
    assert (again.error.kind, again.error.message) == ("failed", "There is no milk left.")
    assert (again.call_id, effects) == (KEPT["results"]["failure"]["call_id"], [])


def test_a_keyed_call_with_typed_arguments_is_replayed_without_asking(reopen):
    with reopen("keyed") as box:
        assert box.call("ship", SHIPMENT, key="shipment").value == "shipped"
        assert (box.pending, effects) == ([], [])


def test_a_key_is_refused_for_other_arguments(reopen):
    with reopen("keyed") as box:
        assert box.call("draw", {"title": "a pot"}, key="picture").error.kind == "invalid_arguments"
    assert effects == []


def test_a_keyed_call_that_was_cut_short_runs_again_only_if_it_is_read_only(reopen):
    with reopen("keyed") as box:
        for _ in range(2):
            assert box.call("note", {"text": "cut"}, key="cut write").error.kind == "interrupted"
            assert box.call("look", {"text": "cut"}, key="cut read").value == "saw cut"
    assert effects == ["look cut"]


def test_a_waiting_call_still_waits_under_its_id_and_runs_once_when_approved(reopen):
    with reopen("approvals") as box:
        (waiting,) = box.pending
        assert (waiting.id, waiting.tool.name) == (IDS["waiting"], "send")
        assert (waiting.arguments, waiting.cwd) == ({"text": "waiting"}, Path("/"))
        assert (send(box, "waiting").call_id, effects) == (waiting.id, [])
        box.resolve(waiting.id, True)
    with reopen("approvals") as box:
        assert send(box, "waiting").value == "sent waiting"
        assert send(box, "waiting").error.kind == "approval_required"
    assert effects == ["send waiting"]


def test_a_waiting_call_can_be_withdrawn(reopen):
    with reopen("approvals") as box:
        box.withdraw(IDS["waiting"])
        assert box.pending == []
        assert send(box, "waiting").call_id != IDS["waiting"]
    assert effects == []


@pytest.mark.parametrize(
    ("saved_as", "name", "arguments", "effect"),
    [
        ("approved", "send", {"text": "approved"}, "send approved"),
        ("ship", "ship", SHIPMENT, "ship 東京"),
        ("book", "book", {"booking": {"room": "attic"}}, "book attic"),
    ],
    ids=["plain arguments", "typed arguments", "a default from a factory"],
)
def test_an_unspent_approval_runs_its_call_once(reopen, saved_as, name, arguments, effect):
    with reopen("approvals") as box:
        result = box.call(name, arguments)
        assert (result.error, result.call_id) == (None, IDS[saved_as])
    with reopen("approvals") as box:
        assert box.call(name, arguments).error.kind == "approval_required"
    assert effects == [effect]


def test_an_approved_keyed_call_runs_once_and_is_then_replayed(reopen):
    for _ in range(2):
        with reopen("approvals") as box:
            result = send(box, "keyed", key="message")
        assert (result.value, result.call_id) == ("sent keyed", IDS["keyed"])
    assert effects == ["send keyed"]


@pytest.mark.parametrize("text", ["refused", "taken back"])
def test_a_refusal_reaches_the_model_once(reopen, text):
    with reopen("approvals") as box:
        result = send(box, text)
        assert (result.error.kind, result.call_id) == ("denied", IDS[text])
        assert "Not today." in result.text
        assert send(box, text).error.kind == "approval_required"
    assert effects == []


@pytest.mark.parametrize(("text", "approved"), [("spent", True), ("spent refusal", False)])
def test_a_spent_decision_is_remembered_and_covers_no_other_call(reopen, text, approved):
    with reopen("approvals") as box:
        box.resolve(IDS[text], approved)
        with pytest.raises(ValueError, match="was already"):
            box.resolve(IDS[text], not approved)
        assert send(box, text).error.kind == "approval_required"
    assert effects == []


def test_an_approval_holds_only_for_the_runner_that_it_was_given_for(reopen):
    with reopen("runner") as box:
        assert box.call("process_id").error.kind == "approval_required"
    with reopen("runner", settings=IN_A_PROCESS) as box:
        result = box.call("process_id")
        assert (result.error, result.call_id) == (None, IDS["runner"])
        assert result.value != os.getpid()
        assert box.call("process_id").error.kind == "approval_required"


@pytest.mark.parametrize("format", FORMATS)
def test_a_paused_response_goes_on_without_repeating_its_finished_calls(reopen, format):
    response = KEPT["responses"][format]
    with reopen(f"response-{format}") as box:
        (waiting,) = box.pending
        with pytest.raises(ApprovalRequired) as paused:
            box.respond(response, format)
        assert ([call.id for call in paused.value.calls], effects) == ([waiting.id], ["send first"])
        box.resolve(waiting.id, True)
        messages = box.respond(response, format)
        assert effects == ["send first", "send second", "note last"]
        assert (box.pending, box["basket"]("milk")) == ([], ["tea", "milk"])
    with reopen("a new session", approve=lambda call: True) as box:
        assert messages == box.respond(response, format)


def test_a_paused_keyed_response_goes_on_and_is_then_replayed(reopen):
    with reopen("response-keyed") as box:
        approve_the_one_waiting(box)
        for _ in range(2):
            messages = box.respond(KEPT["responses"]["openai"], "openai", key="turn 1")
            assert tool_answers(messages) == ANSWERS
    assert effects == ["send first", "send second", "note last"]


def test_an_answered_keyed_response_is_replayed(reopen):
    with reopen("response-answered") as box:
        messages = box.respond(KEPT["responses"]["openai"], "openai", key="turn 1")
    assert (messages, effects) == (KEPT["messages"], [])


def test_an_agent_run_goes_on_from_an_approval(reopen):
    model = ScriptedModel(scripted_response("openai", text="Everyone knows."))
    with reopen("agent-approval") as box:
        paused = agent_on(box, model).resume()
        assert (paused.status, effects) == ("needs_approval", ["send first"])
        approve_the_one_waiting(box)
    with reopen("agent-approval") as box:
        result = agent_on(box, model).resume(run_id=KEPT["agent"]["paused"])

    answers = ["noted earlier turn", "noted same turn", "sent first", "sent second"]
    assert (result.status, result.content) == ("done", "Everyone knows.")
    assert [entry["output"] for entry in result.tools_executed] == answers
    assert [step["description"] for step in result.plan] == ["Tell everyone"]
    assert tool_answers(model.requests[0])[1:] == answers
    assert effects == ["send first", "send second"]


def test_an_agent_run_goes_on_from_a_question(reopen):
    model = ScriptedModel(scripted_response("openai", text="Two cups."))
    with reopen("agent-question") as box:
        assert agent_on(box, model).resume({"cups": "2"}).status == "done"
    assert tool_answers(model.requests[0]) == ["noted earlier turn", '{"cups": 2}']
    assert effects == []


def test_a_finished_agent_run_stays_finished_and_its_conversation_goes_on(reopen):
    model = ScriptedModel(
        scripted_response("openai", ("basket", {"item": "milk"})),
        scripted_response("openai", text="Milk is in."),
    )
    with reopen("agent-finished") as box:
        agent = agent_on(box, model)
        for run_id in (None, KEPT["agent"]["finished"]):
            with pytest.raises(ValueError, match="no unfinished run"):
                agent.resume(run_id=run_id)
        result = agent.run("And milk", history=KEPT["agent"]["history"])
    assert tool_answers(result.messages) == ['["tea"]', '["tea","milk"]']
    assert effects == ["basket milk"]


@pytest.mark.parametrize(("session", "key"), [("workflow", None), ("workflow-keyed", "nightly")])
def test_a_paused_workflow_goes_on_without_repeating_its_finished_steps(reopen, session, key):
    with reopen(session) as box:
        (waiting,) = box.pending
        paused = box.call("announce", {"news": "tea"}, key=key)
        assert (paused.error.kind, paused.call_id, effects) == ("approval_required", waiting.id, [])
        box.resolve(waiting.id, True)
        assert box.call("announce", {"news": "tea"}, key=key).value == "sent sent noted tea"
    assert effects == ["send sent noted tea", "note done"]


def test_a_finished_keyed_workflow_is_replayed(reopen):
    with reopen("workflow-finished") as box:
        result = box.call("announce", {"news": "tea"}, key="nightly")
    assert (result.value, effects) == ("sent sent noted tea", [])


def test_an_audit_log_is_added_to_and_its_new_lines_lose_no_key(reopen, tmp_path):
    log = Path(shutil.copy(SAVED / "audit.jsonl", tmp_path))
    before = log.read_bytes()
    telemetry = {"audit_log": str(log), "write_ahead": True, "content": True}
    with reopen("approvals", settings={"telemetry": telemetry}) as box:
        send(box, "approved")

    assert log.read_bytes().startswith(before)
    added = [json.loads(line) for line in log.read_bytes().removeprefix(before).splitlines()]
    saved = [json.loads(line) for line in before.splitlines()]
    # The call that sent "spent" was approved and run in the same way, by the first release.
    alike = [line for line in saved if (line["id"], line["decision"]) == (IDS["spent"], "approved")]
    assert [line["event"] for line in added] == ["started", "finished"]
    assert [line["id"] for line in added] == [IDS["approved"]] * 2
    for old, new in zip(alike, added, strict=True):
        assert old.keys() - new.keys() == set()
        lasting = old.keys() - {"format", "time", "pid", "id", "arguments", "duration", "result"}
        assert {key: new[key] for key in lasting} == {key: old[key] for key in lasting}


def test_sessions_still_resume_after_being_copied_to_another_store(reopen, store, tmp_path):
    moved = tmp_path / "moved.db"
    with closing(open_store(store)) as old, closing(open_store(moved)) as new:
        for name in old.sessions():
            new.put(name, {key: old.get(name, key) for key in old.keys(name)})

    with program.open_toolbox(moved, "response-openai") as box:
        approve_the_one_waiting(box)
        assert tool_answers(box.respond(KEPT["responses"]["openai"], "openai")) == ANSWERS
    assert effects == ["send first", "send second", "note last"]


def test_the_command_line_lists_every_session_with_its_waiting_calls(sessions_command):
    responses = [f"response-{name}" for name in (*FORMATS, "keyed")]
    one_waits = ["approvals", "agent-approval", "workflow", "workflow-keyed", *responses]
    none_waits = ["state", "keyed", "runner", "response-answered", "workflow-finished"]
    none_waits += ["agent-question", "agent-finished"]

    listed = {row["session"]: row["pending"] for row in sessions_command("list")}

    assert listed == dict.fromkeys(one_waits, 1) | dict.fromkeys(none_waits, 0)


def test_the_command_line_shows_state_and_decisions(sessions_command):
    state, approvals = sessions_command("show", "state"), sessions_command("show", "approvals")

    assert (state["cwd"], list(state["state"].values())) == ("/usr", [{"items": ["tea", "東京"]}])
    assert [(call["id"], call["arguments"]) for call in approvals["pending"]] == [
        (IDS["waiting"], {"text": "waiting"})
    ]
    assert {call["id"]: (call["approved"], call["reason"]) for call in approvals["decided"]} == {
        **{IDS[name]: (True, "Dana agreed.") for name in ("approved", "keyed", "ship", "book")},
        **{IDS[name]: (False, "Not today.") for name in ("refused", "taken back")},
    }


def test_the_command_line_describes_a_waiting_call_to_a_person(crib, store):
    result = crib.run("sessions", "show", "approvals", "--store", store)

    assert result.exit_code == 0
    assert f"Waiting as {IDS['waiting']}" in result.stdout


@pytest.mark.parametrize(("verb", "ran"), [("approve", ["send waiting"]), ("deny", [])])
def test_the_command_line_decides_a_waiting_call(sessions_command, reopen, verb, ran):
    sessions_command(verb, "approvals", IDS["waiting"])

    with reopen("approvals") as box:
        assert box.pending == []
        assert (send(box, "waiting").call_id, effects) == (IDS["waiting"], ran)


def test_the_command_line_deletes_a_session_and_prunes_none_too_soon(sessions_command):
    names = {row["session"] for row in sessions_command("list")}

    assert sessions_command("delete", "state") == ["state"]
    # A session that had lost its time would date from 1970, which is older than this.
    assert sessions_command("prune", "--older-than", "18000d") == []
    assert {row["session"] for row in sessions_command("list")} == names - {"state"}
