import json

import pytest

from tests.plugins.agent.tools import note, notes
from toolcrib import Toolbox
from toolcrib_agent import Agent

SIZES = [{"value": "s", "label": "Small"}, {"value": "m", "label": "Medium"}]


def asking(server, *questions, also=()):
    server.reply(*also, ("ask_user", {"questions": list(questions), "reason": "To order."}))
    server.reply(text="Ordered.")
    return Agent(tools=[note], model=server.model(), enable_user_questions=True)


def test_a_question_pauses_the_run_and_the_answers_are_its_result(server):
    agent = asking(server, {"id": "who", "text": "For whom?"}, also=[("note", {"text": "a"})])

    paused = agent.run("Order")

    assert (paused.status, paused.content) == ("needs_input", "To order.\nFor whom?")
    assert paused.questions == [
        {"id": "who", "text": "For whom?", "type": "text", "options": None, "required": True}
    ]
    assert [(e["tool_name"], e["status"]) for e in paused.tools_executed] == [("note", "skipped")]
    assert agent.resume().questions == paused.questions
    result = agent.resume({"who": "Zoë"})
    assert (result.content, result.questions, notes()) == ("Ordered.", [], [])
    assert server.answers()[1] == '{"who": "Zoë"}'


@pytest.mark.parametrize(
    ("question", "wrong", "right", "sent"),
    [
        ({"type": "number"}, "nan", "2.5", 2.5),
        ({"type": "number"}, True, 0, 0),
        ({"type": "boolean"}, "perhaps", "No", False),
        ({"type": "single_choice", "options": SIZES}, "xl", "m", "m"),
        ({"type": "multi_choice", "options": SIZES}, ["s", "xl"], "s, m", ["s", "m"]),
        ({"type": "single_choice", "options": SIZES}, "Large", "medium", "m"),
        ({"type": "single_choice", "options": SIZES}, "s (Medium)", "s (Small)", "s"),
        ({"type": "multi_choice", "options": SIZES}, "Small, xl", ["Small", "M"], ["s", "m"]),
        ({"options": [*SIZES, {"value": "xs", "label": "Small"}]}, "Small", "xs", "xs"),
        ({"type": "single_choice", "options": ["plus", "minus"]}, "times", "plus", "plus"),
        ({"options": [1, 2]}, "3", 2, "2"),
        ({"required": False}, 7, "", None),
        ({}, "", "text", "text"),
    ],
)
def test_an_answer_that_does_not_fit_loses_nothing(openai_server, question, wrong, right, sent):
    agent = asking(openai_server, {"id": "q", "text": "Which?", **question})
    agent.run("Order")

    with pytest.raises(ValueError, match="'q'"):
        agent.resume({"q": wrong})
    with pytest.raises(ValueError, match="No question has the id 'other'"):
        agent.resume({"other": right})

    assert agent.resume({"q": right}).status == "done"
    assert json.loads(openai_server.answers()[0]) == {"q": sent}


def test_a_malformed_question_is_an_error_like_any_other(server):
    choice = {"id": "q", "text": "Which?", "type": "single_choice"}

    result = asking(server, choice, also=[("note", {"text": "a"})]).run("Order")

    assert (result.status, notes()) == ("done", ["a"])
    assert "needs options" in server.answers()[1]


def test_only_the_first_question_of_a_turn_is_put(server):
    first = ("ask_user", {"questions": [{"id": "a", "text": "First?"}]})
    agent = asking(server, {"id": "b", "text": "Second?"}, also=[first])

    assert [question["id"] for question in agent.run("Order").questions] == ["a"]
    agent.resume({"a": "yes"})
    assert server.answers()[0] == '{"a": "yes"}'
    assert "was not run" in server.answers()[1]


@pytest.mark.parametrize("mode", ["auto", "ask", "plan"])
def test_the_plan_follows_its_signals_in_every_mode(server, mode):
    server.reply(
        ("set_plan", {"steps": ["Look", "Fix"]}),
        ("update_step", {"step": 1, "status": "done"}),
        ("update_step", {"step": 9, "status": "error"}),
    )
    server.reply(text="Done.")
    events = []
    agent = Agent(model=server.model(), mode=mode, enable_planning=True, on_event=events.append)

    result = agent.run("Go")

    assert result.plan == [
        {"step": 1, "description": "Look", "status": "done"},
        {"step": 2, "description": "Fix", "status": "pending"},
    ]
    assert [event.type for event in events] == ["reply", "plan", "plan", "reply"]
    assert (server.offered(), result.tools_executed) == (["set_plan", "update_step"], [])


def test_a_plan_survives_a_pause_in_its_own_turn(openai_server):
    openai_server.reply(("set_plan", {"steps": ["Note"]}), ("note", {"text": "a"}))
    openai_server.reply(text="Done.")
    box = Toolbox([note], mode="ask")
    agent = Agent(tools=box, model=openai_server.model(), enable_planning=True)

    paused = agent.run("Go")
    box.resolve(paused.pending_approval[0]["id"], True)

    assert agent.resume().plan == paused.plan != []
    assert list(box.tools) == ["note"]
