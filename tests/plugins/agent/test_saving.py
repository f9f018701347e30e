"""What a saved run costs its store, and what a crash between two writes leaves."""

from contextlib import closing, suppress
from itertools import count

import pytest

from tests.plugins.agent.hosts import WatchedStore
from tests.plugins.agent.reading import Reader, page, stored_bytes
from tests.plugins.agent.test_resuming import restore
from tests.plugins.agent.tools import add, note, notes
from toolcrib import Toolbox, open_store
from toolcrib.testing import scripted_response
from toolcrib_agent import Agent


@pytest.fixture
def store():
    with closing(open_store(None)) as store:
        yield WatchedStore(store)


def leftovers(store, session="s"):
    return [key for key in store.keys(session) if key.startswith(("data/", "call/", "scope/"))]


@pytest.mark.parametrize("max_steps", [1000, pytest.param(1, marks=pytest.mark.slow)])
def test_ten_times_the_steps_write_ten_times_the_bytes(store, max_steps):
    def written(steps):
        before, box = store.written, Toolbox([page], session=str(steps), store=store)
        agent = Agent(tools=box, model=Reader(steps), max_steps=max_steps)
        result = agent.run("Read")
        while result.status != "done":
            result = agent.resume()
        assert [e["args"]["number"] for e in result.tools_executed] == list(range(steps))
        assert len(result.messages) == 2 * steps + 2
        return store.written - before

    assert written(50) < 11 * written(5)


def test_a_finished_run_leaves_little_in_the_store(store):
    Agent(tools=Toolbox([page], session="s", store=store), model=Reader(20)).run("Read")

    assert leftovers(store) == []
    assert stored_bytes(store, "s") < 200


@pytest.mark.parametrize("saved", ["approval", "question"])
def test_a_run_from_format_1_leaves_little_too(store, saved, openai_server, anthropic_server):
    restore(f"format-1-{saved}.json")
    server = openai_server if saved == "approval" else anthropic_server
    server.reply(text="Done.")
    box = Toolbox([add, note], session="s", store=store, approve=lambda call: True)
    agent = Agent(tools=box, model=server.model(), enable_planning=True)

    assert agent.resume({"count": 2} if saved == "question" else None).status == "done"
    assert leftovers(store) == []


class Noting:
    """Notes a, b and c, one on each step, whatever it is told of the results."""

    format = "openai"

    def complete(self, instructions, messages, tools):
        if text := "abc"[len(messages) // 2 :][:1]:
            return scripted_response("openai", ("note", {"text": text}))
        return scripted_response("openai", text="Done.")


class Killed(BaseException):
    pass


def test_a_crash_at_any_write_repeats_no_call_and_loses_no_step(store, tmp_path):
    for survived in count():
        session, writes = f"s{survived}", count()
        (tmp_path / "notes.txt").write_text("")

        def die(items, writes=writes, survived=survived):
            if next(writes) >= survived:
                raise Killed

        def agent(session=session):
            return Agent(tools=Toolbox([note], session=session, store=store), model=Noting())

        store.before_put = die
        with suppress(Killed):
            agent().run("Go")
            break
        store.before_put = lambda items: None
        try:
            result = agent().resume()
        except ValueError:  # It had not begun, or it had ended.
            assert notes() in ([], ["a", "b", "c"])
            assert leftovers(store, session) == []
            continue
        outputs = [entry["output"] for entry in result.tools_executed]
        assert (notes(), len(result.messages)) == (["a", "b", "c"], 8)
        assert sum("interrupted" in output for output in outputs) <= 1
        assert leftovers(store, session) == []
    assert survived > 12


def test_a_replaced_driver_repeats_no_call_whose_record_has_been_dropped(store):
    successor = Agent(tools=Toolbox([note], session="s", store=store), model=Noting())

    class Overtaken(Toolbox):
        def respond(self, *arguments, **keywords):
            # This driver has saved its first reply, and is about to answer it.
            assert successor.resume().status == "done"
            return super().respond(*arguments, **keywords)

    box = Overtaken([note], session="s", store=store)
    with pytest.raises(ValueError, match="resumed elsewhere"):
        Agent(tools=box, model=Noting()).run("Go")
    assert notes() == ["a", "b", "c"]
    with pytest.raises(ValueError, match="no unfinished run"):
        successor.resume()


def test_an_answer_to_a_question_survives_the_next_pause(server):
    server.reply(("ask_user", {"questions": [{"id": "q", "text": "Go?"}]}), ("add", {}))
    server.reply(("note", {"text": "a"}))
    server.reply(text="Done.")
    box = Toolbox([add, note], mode="ask")
    agent = Agent(tools=box, model=server.model(), enable_user_questions=True)
    agent.run("Go")

    box.resolve(agent.resume({"q": "yes"}).pending_approval[0]["id"], True)

    assert agent.resume().status == "done"
    assert server.answers()[0] == '{"q": "yes"}'
