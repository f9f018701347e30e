"""What is particular to LangChain and LangGraph."""

import pytest
from langgraph.types import Command

from tests.plugins.bridges.loops import LangChain, LangGraph
from tests.plugins.bridges.office import ADA, approve_all, office
from toolcrib_bridges import to_langchain


def test_outside_a_graph_a_call_waits_in_the_toolbox(crib):
    box = crib.toolbox(office([]), mode="ask")
    send = to_langchain(box)[0]
    message = send.invoke({"type": "tool_call", "id": "c", "name": "send", "args": ADA})
    assert (message.status, message.tool_call_id) == ("error", "c")
    assert message.text.startswith("Error (approval_required)")
    box.resolve(box.pending[0].id, True)
    assert send.invoke(ADA) == "Sent to ada"


@pytest.mark.parametrize(
    "answer",
    [
        lambda id: True,
        lambda id: "no",
        lambda id: {"id": id, "approved": "false"},
        lambda id: {"id": "another", "approved": True},
    ],
)
def test_an_unclear_answer_asks_again(crib, answer):
    sent = []
    loop = LangChain(crib.toolbox(office(sent), mode="ask"), [("send", ADA)])
    loop.start()
    assert (loop.run(Command(resume=answer(loop.interrupts[0].value["id"]))), sent) == ([ADA], [])
    assert '"approved"' in loop.interrupts[0].value["how_to_answer"]
    assert (loop.resume(approve_all), sent) == ([], ["ada"])


def test_a_decision_made_in_the_toolbox_counts(crib):
    sent = []
    loop = LangChain(crib.toolbox(office(sent), mode="ask"), [("send", ADA)])
    loop.start()
    loop.box.resolve(loop.box.pending[0].id, True)
    assert (loop.run(None), sent) == ([], ["ada"])


@pytest.mark.parametrize("Loop", [LangChain, LangGraph])
def test_a_model_s_repeated_id_replays_nothing(crib, Loop):
    sent = []
    loop = Loop(crib.toolbox(office(sent)))
    loop.turns = [[("same", "send", ADA)], [("same", "send", ADA)]]
    loop.start()
    assert sent == ["ada", "ada"]


def test_there_and_back_again(crib):
    box = crib.toolbox(to_langchain(crib.toolbox(office([]))))
    assert (box.tools["send"].risk, box.tools["note"].risk) == (1, 0)
    assert box.call("send", ADA).value == "Sent to ada"
