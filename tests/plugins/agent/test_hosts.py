"""An agent inside a server: on its event loop, across its forks, and beside its database."""

import asyncio
import os
import ssl
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from tests.plugins.agent.hosts import WatchedStore, is_on_event_loop, keeping_its_lock
from tests.plugins.agent.reading import Reader, page
from tests.plugins.agent.servers import HANG
from tests.plugins.agent.tools import add, note
from toolcrib import Tool, Toolbox, open_store
from toolcrib_agent import Agent, OrchestratorBot
from toolcrib_search import searchable


def test_an_async_run_does_no_store_work_on_the_loop_even_when_cancelled(openai_server):
    openai_server.reply(("note", {"text": "a"}))
    openai_server.script.append(HANG)
    openai_server.reply(text="Done.")

    async def main(box):
        agent = Agent(tools=box, model=openai_server.model())
        paused = await agent.arun("Go")
        await asyncio.to_thread(box.resolve, paused.pending_approval[0]["id"], True)
        resuming = asyncio.create_task(agent.aresume())
        await asyncio.to_thread(openai_server.hanging.wait)
        resuming.cancel()
        await asyncio.wait([resuming])
        return await agent.aresume()

    with closing(open_store(None)) as real:
        store = WatchedStore(real)
        result = asyncio.run(main(Toolbox([note], mode="ask", session="s", store=store)))
    assert (result.status, store.on_loop) == ("done", [])


def test_an_async_run_makes_its_client_and_its_prompt_off_the_loop(server, monkeypatch):
    seen, make_context = [], ssl.SSLContext.__new__

    def watched(*arguments, **keywords):
        seen.append(is_on_event_loop())
        return make_context(*arguments, **keywords)

    class Bot(OrchestratorBot):
        def _prompt(self):
            seen.append(is_on_event_loop())
            return super()._prompt()

    monkeypatch.setattr(ssl.SSLContext, "__new__", watched)
    server.reply(text="Done.")

    assert asyncio.run(Bot(server.model()).arun("Go")).status == "done"
    assert len(seen) >= 2 and not any(seen)


def test_async_runs_of_one_session_need_none_of_the_loops_own_threads():
    async def main(box):
        asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(1))
        released = threading.Event()
        occupier = asyncio.create_task(asyncio.to_thread(released.wait))
        runs = [Agent(f"reader {n}", box, Reader(2)).arun("Read") for n in range(8)]
        try:
            return await asyncio.wait_for(asyncio.gather(*runs), 30)
        finally:
            released.set()
            await occupier

    with Toolbox([page], session="s") as box:
        assert {result.status for result in asyncio.run(main(box))} == {"done"}


def test_a_saved_agent_can_run_inside_a_keyed_call_of_its_own_toolbox():
    def read_all() -> str:
        return Agent(tools=box, model=Reader(2)).run("Read").content

    with Toolbox([page, Tool(function=read_all)], session="s") as box:
        assert box.call("read_all", key="once").text == "Done."


def test_a_forked_child_does_not_use_its_parents_connection_to_the_model(server):
    model = server.model()
    for _ in range(3):
        server.reply(text="Done.")

    def ask():
        return model.complete("", [{"role": "user", "content": "Go"}], [])

    ask()
    if (child := os.fork()) == 0:
        try:
            ask()
        finally:
            os._exit(0)
    os.waitpid(child, 0)
    ask()

    assert (len(server.requests), len(server.peers)) == (3, 2)


def test_a_long_history_is_sent_whole(openai_server):
    history = [{"role": "user", "content": str(n)} for n in range(150)]
    openai_server.reply(text="Done.")
    model = openai_server.model(extra_body={"seed": 7})

    Agent(model=model, instructions="Be brief.").run("Go", history=history)

    (request,) = openai_server.requests
    assert (request["messages"][1:-1], request["seed"]) == (history, 7)
    assert openai_server.prompt() == "Be brief."


def test_a_memory_file_that_is_a_database_keeps_its_locks(tmp_path):
    (tmp_path / "MEMORY.md").symlink_to("app.db")
    with keeping_its_lock(tmp_path / "app.db"), pytest.raises(ValueError, match="not UTF-8"):
        OrchestratorBot(Reader(0), memory_path=tmp_path).run("Go")


def test_the_agents_and_searchs_own_tools_stay_inline_without_a_warning(
    crib, openai_server, caplog
):
    crib.enable("isolation")
    box = crib.toolbox([add], settings={"*": {"runner": "process"}})
    openai_server.reply(("set_plan", {"steps": ["Look"]}), ("search_tools", {"query": "add"}))
    openai_server.reply(text="Done.")
    options = {"enable_planning": True, "enable_user_questions": True}

    result = Agent(tools=searchable(box), model=openai_server.model(), **options).run("Go")

    assert (len(result.plan), result.tools_executed[0]["status"]) == (1, "success")
    assert caplog.records == []
