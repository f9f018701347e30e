"""Whose a paused run is, and what an approver can do with its steps."""

import json
import time

import pytest

from tests.plugins.agent.tools import notes
from tests.plugins.workflows.test_resuming import restore
from tests.plugins.workflows.tools import save, send
from toolcrib import Approve, Arg, Tool, ToolContext
from toolcrib_workflows import Step

STEPS = (
    Step("first", "note", {"text": "a"}),
    Step("second", "send", {"text": "b"}),
    Step("third", "send", {"text": "${{ steps.second }}c"}),
)


def paused(box, *arguments, **keywords):
    result = box.call("flow", *arguments, **keywords)
    assert result.error.kind == "approval_required"
    return result.call_id


@pytest.mark.parametrize("session", [None, "s"])
def test_another_caller_gets_a_run_of_their_own(box_of, session):
    def whose(context: ToolContext) -> str:
        return f"{context.caller}'s"

    steps = Step("who", "whose"), Step("tell", "send", {"text": "${{ steps.who }}"})
    box = box_of(*steps, tools=[Tool(function=whose, risk=0)], mode="ask", session=session)
    alice, bob = box.derive(caller="alice"), box.derive(caller="bob")
    box.resolve(paused(alice), True)

    paused(bob)

    assert [(call.caller, call.arguments) for call in box.pending] == [("bob", {"text": "bob's"})]
    assert (alice.call("flow").ok, notes()) == (True, ["alice's"])


def test_another_caller_cannot_go_on_with_a_keyed_run_or_read_its_result(box_of):
    box = box_of(*STEPS[:2], mode="ask", session="s")
    alice, bob = box.derive(caller="alice"), box.derive(caller="bob")
    box.resolve(paused(alice, key="k"), True)

    assert ("another caller" in bob.call("flow", key="k").text, notes()) == (True, ["a"])
    assert alice.call("flow", key="k").ok
    assert "another caller" in bob.call("flow", key="k").text


def test_a_run_from_format_1_goes_on_for_any_caller(crib):
    result = crib.run(*restore(), "--caller", "alice")

    assert json.loads(result.stdout) == {"a": "hi", "b": "at last", "c": "hi at last"}
    assert notes() == ["hi at last"]


def test_an_edited_step_feeds_the_next_and_the_model_is_told(box_of):
    box = box_of(*STEPS, mode="ask", session="s", caller="alice")

    box.resolve(paused(box), True, by="dana", arguments={"text": "B"})
    box.resolve(paused(box), True)
    result = box.call("flow")

    assert (result.data["third"], notes()) == ("Bc", ["a", "B", "Bc"])
    assert result.text.count('text = "B"') == 1


def test_a_callback_can_edit_a_step(box_of):
    box = box_of(*STEPS[:2], mode="ask", approve=lambda call: Approve(arguments={"text": "B"}))

    assert ('text = "B"' in box.call("flow").text, notes()) == (True, ["a", "B"])


def test_edited_inputs_are_not_dropped_when_a_step_then_waits(box_of):
    steps = [Step(tool, tool, {"text": "${{ inputs.word }}"}) for tool in ("note", "send")]
    box = box_of(*steps, inputs=[Arg("word")], rules={"ask": ["flow", "send"]}, session="s")
    box.resolve(paused(box, {"word": "x"}), True, arguments={"word": "y"})

    box.resolve(paused(box, {"word": "x"}), True)

    assert (box.call("flow", {"word": "x"}).ok, notes()) == (True, ["y", "y"])


def test_a_step_waits_again_when_its_approval_has_expired(box_of):
    box = box_of(*STEPS, mode="ask")

    box.resolve(paused(box), True, expires_in=0.01)
    time.sleep(0.02)

    paused(box)
    assert notes() == ["a"]


def test_a_remembered_approval_covers_later_steps(box_of):
    box = box_of(*STEPS, mode="ask", caller="alice")

    box.resolve(paused(box), True, remember=True)

    assert (box.call("flow").ok, notes()) == (True, ["a", "b", "bc"])


def test_a_remembered_approval_does_not_repeat_a_step_that_has_changed(box_of):
    options = {"rules": {"ask": ["send", "echo"]}, "session": "s"}
    box = box_of(Step("s", "send", {"text": "old"}), Step("wait", "echo"), **options)
    box.resolve(paused(box), True, remember=True)
    paused(box)

    changed = box_of(Step("s", "send", {"text": "new"}), Step("wait", "echo"), **options)
    call_id = paused(changed)

    (waiting,) = [call for call in changed.pending if call.id == call_id]
    assert ("has changed since" in waiting.reason, notes()) == (True, ["old"])
    changed.resolve(call_id, True, arguments={"text": "edited"})
    paused(changed)
    assert notes() == ["old", "edited"]


def preview(text: str) -> str:
    return f"Would send\n{text}\x1b[2J"


post = send.replace(name="post", preview=preview)


def test_the_command_shows_a_preview_and_goes_on_with_an_edit(crib):
    points = {"toolcrib.tools.stateless": {"post": "post"}}
    crib.add_plugin("mail", source=f"from {__name__} import post", entry_points=points)
    file = save('steps.s = { tool = "post", args = { text = "a" } }')
    words = ["workflow", "run", file, "--mode", "ask", "--session", "s", "--caller", "alice"]

    waiting = crib.run(*words, "--json")
    call_id = json.loads(waiting.stdout)["call_id"]
    crib.run("sessions", "approve", "s", call_id, "--by", "dana", "--args", '{"text": "b"}')

    assert "\n  Would send\n  a\\x1b[2J\n" in waiting.stderr
    assert (crib.run(*words[:-1], "bob").exit_code, notes()) == (1, [])
    assert (crib.run(*words).exit_code, notes()) == (0, ["b"])


def test_the_output_of_a_step_reaches_the_workflows_listener(box_of):
    def talk(context: ToolContext) -> None:
        context.emit("working\n")

    events = []
    box_of(Step("s", "talk"), tools=[talk]).call("flow", on_event=events.append)

    (output,) = (event.data for event in events if event.type == "output")
    assert (output["text"], output["parent"]) == ("working\n", events[0].data["call_id"])
