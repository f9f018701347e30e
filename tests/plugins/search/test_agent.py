"""A searchable view under toolcrib-agent's loop."""

import json

from tests.plugins.search.catalogue import catalogue
from toolcrib.testing import scripted_response
from toolcrib_agent import Agent
from toolcrib_search import searchable


class Searcher:
    """Searches, calls the best hit, and answers with what it read last."""

    format = "openai"

    def __init__(self, query, **arguments):
        self.query, self.arguments, self.prompts = query, arguments, []

    def complete(self, instructions, messages, tools):
        self.prompts.append(json.dumps(tools))
        read = [message["content"] for message in messages if message["role"] == "tool"]
        if not read:
            return scripted_response("openai", ("search_tools", {"query": self.query}))
        if len(read) == 1 and read[0].startswith("["):
            call = {"name": json.loads(read[0])[0]["name"], "arguments": self.arguments}
            return scripted_response("openai", ("call_tool", call))
        return scripted_response("openai", text=read[-1])


def test_an_agent_finds_and_calls_a_tool_with_one_prompt(crib):
    model = Searcher("weather", city="Lima")
    result = Agent(tools=searchable(crib.toolbox(catalogue())), model=model).run("Go")
    assert (result.status, result.content) == ("done", "Lima: 20 celsius")
    [prompt] = set(model.prompts)
    assert [t["function"]["name"] for t in json.loads(prompt)] == ["search_tools", "call_tool"]


def test_a_run_pauses_on_the_inner_call_and_resumes_in_another_toolbox(crib):
    sent = []

    def agent():
        view = searchable(crib.toolbox(catalogue(sent), session="s"))
        return Agent(tools=view, model=Searcher("letter", to="ada"), mode="ask")

    [waiting] = agent().run("Go").pending_approval
    assert (waiting["tool"], waiting["arguments"], sent) == ("send_mail", {"to": "ada"}, [])
    later = agent()
    later.toolbox.resolve(waiting["id"], True)
    assert (later.resume().content, sent) == ("Sent to ada", ["ada"])


def test_a_run_in_plan_mode_finds_only_what_it_may_use(crib):
    agent = Agent(tools=searchable(crib.toolbox(catalogue())), model=Searcher("erase"))
    assert agent.run("Go", mode="plan").content.startswith("No tool matches")
    assert agent.run("Go").content == "gone"


def test_the_agent_s_own_tools_are_shown_and_not_searched(crib):
    model = Searcher("ask_user")
    view = searchable(crib.toolbox(catalogue()))
    result = Agent(tools=view, model=model, enable_user_questions=True).run("Go")
    assert '"ask_user"' in model.prompts[0] and result.content.startswith("No tool matches")
