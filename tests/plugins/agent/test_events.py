"""What `on_event` is told, and how results find their calls."""

import asyncio
import threading

import pytest

import toolcrib
import toolcrib_agent
from tests.plugins.agent.reading import Reader, page
from tests.plugins.agent.tools import add, note
from toolcrib import Tool, Toolbox, ToolContext
from toolcrib_agent import Agent


def test_the_agents_event_is_the_cores():
    assert toolcrib_agent.Event is toolcrib.Event


@pytest.mark.parametrize("is_async", [False, True])
def test_progress_and_output_arrive_while_the_tool_runs(openai_server, is_async):
    events = []

    def build(context: ToolContext) -> str:
        context.progress(1, 2, "half")
        context.emit("using known-")
        context.emit("value\n")
        return events[-1].type

    sent = openai_server.reply(("build", {}))
    openai_server.reply(text="Done.")
    agent = Agent(tools=[build], model=openai_server.model(), on_event=events.append)
    agent.toolbox.conceal("known-value")

    asyncio.run(agent.arun("Go")) if is_async else agent.run("Go")

    _, started, progress, *output, finished, _ = (event.data for event in events)
    assert (progress["done"], progress["total"], progress["message"]) == (1, 2, "half")
    assert "".join(piece["text"] for piece in output) == "using ***\n"
    assert (finished["status"], finished["output"]) == ("success", "output")
    assert {data["call_id"] for data in (progress, *output, finished)} == {started["call_id"]}
    assert started["model_call_id"] == sent["choices"][0]["message"]["tool_calls"][0]["id"]


def test_calls_whose_masked_arguments_are_alike_keep_their_own_results(openai_server):
    second_ended = threading.Event()

    def log_in(password: str) -> int:
        return len(password) if password == "second" or second_ended.wait(30) else 0

    def on_event(event):
        if event.type == "call_finished":
            second_ended.set()

    openai_server.reply(("log_in", {"password": "call"}), ("log_in", {"password": "second"}))
    openai_server.reply(text="Done.")
    tools = [Tool(function=log_in, read_only=True)]

    result = Agent(tools=tools, model=openai_server.model(), on_event=on_event).run("Go")

    assert [entry["output"] for entry in result.tools_executed] == ["4", "6"]


def test_a_call_that_finished_before_a_pause_is_reported_once(openai_server):
    openai_server.reply(("add", {"a": 1, "b": 1}), ("note", {"text": "a"}))
    openai_server.reply(text="Done.")
    events, box = [], Toolbox([add, note], mode="ask")
    agent = Agent(tools=box, model=openai_server.model(), on_event=events.append)

    box.resolve(agent.run("Go").pending_approval[0]["id"], True)
    agent.resume()

    ran = ["call_started", "call_finished"]
    assert [event.type for event in events] == ["reply", *ran, "approval", *ran, "reply"]


def test_a_sync_tool_runs_on_the_thread_that_called_run(openai_server):
    openai_server.reply(("thread", {}))
    openai_server.reply(text="Done.")
    tools = [Tool("thread", function=lambda: threading.get_ident())]

    Agent(tools=tools, model=openai_server.model(), on_event=lambda _: None).run("Go")

    assert openai_server.answers() == [str(threading.get_ident())]


def test_the_calls_of_an_agent_inside_a_tool_are_its_own_and_are_reported_outside(openai_server):
    outer, inner = [], []

    def delegate(context: ToolContext) -> list:
        helper = Agent("helper", context.toolbox, Reader(1), on_event=inner.append)
        return [entry["tool_name"] for entry in helper.run("Read").tools_executed]

    def starts(events):
        return [event.data for event in events if event.type == "call_started"]

    openai_server.reply(("delegate", {}))
    openai_server.reply(text="Done.")

    agent = Agent(tools=[page, delegate], model=openai_server.model(), on_event=outer.append)
    (entry,) = agent.run("Go").tools_executed

    assert entry["output"] == '["page"]'
    assert [data["parent"] for data in starts(inner)] == [None]
    assert [data["parent"] for data in starts(outer)] == [None, starts(outer)[0]["call_id"]]
