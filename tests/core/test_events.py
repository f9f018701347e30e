"""`stream`, `astream`, `on_event` and `ToolContext.emit`."""

import asyncio
import json
import sys
import threading
from contextlib import aclosing
from urllib.parse import quote

import pytest

from tests.core.helpers import add, reply
from tests.polling import PATIENCE
from toolcrib import Image, StatefulTool, Tool, ToolContext, ToolError
from toolcrib.support import run_process
from toolcrib.testing import scripted_response

SECRET = "sk/live é+Zq8xWv3T"


@pytest.fixture(params=["stream", "astream"])
def read(request):
    """Read a stream to its end, or until `each(event)` is true and then close it."""

    def read_sync(box, response, format="openai", each=lambda event: None, **options):
        events, stream = [], box.stream(response, format, **options)
        for event in stream:
            events.append(event)
            if each(event):
                stream.close()
        return events

    async def read_async(box, response, format="openai", each=lambda event: None, **options):
        events = []
        async with aclosing(box.astream(response, format, **options)) as stream:
            async for event in stream:
                events.append(event)
                if each(event):
                    break
        return events

    if request.param == "stream":
        return read_sync
    return lambda *arguments, **options: asyncio.run(read_async(*arguments, **options))


def say(pieces: list[str], context: ToolContext) -> str:
    for piece in pieces:
        context.emit(piece)
    return "said"


def output_in(events):
    return [event.data["text"] for event in events if event.type == "output"]


def test_a_stream_tells_each_step_and_ends_with_the_messages(crib, read):
    def work(password: str, context: ToolContext):
        context.progress(1, 2, "half")
        context.emit(f"using {password}\n")
        return "done"

    box, response = crib.toolbox([work]), reply(("work", {"password": "swordfish"}), ("wrok", {}))
    *events, wrong, answered = read(box, response)
    about = {"call_id": events[0].data["call_id"], "model_call_id": "id0", "tool_name": "work"}
    about["parent"], args = None, {"password": "***"}
    finished = {"args": args, "status": "success", "output": "done", "error": None}
    assert [event.to_dict() for event in events] == [
        {"type": "call_started", "data": {**about, "args": args}},
        {"type": "progress", "data": {**about, "done": 1, "total": 2, "message": "half"}},
        {"type": "output", "data": {**about, "text": "using ***\n"}},
        {"type": "call_finished", "data": {**about, **finished, "replayed": False}},
    ]
    assert [wrong.data[k] for k in ("model_call_id", "status", "error")] == [
        "id1",
        "error",
        "unknown_tool",
    ]
    assert (answered.type, answered.data["messages"]) == (
        "answered",
        box.respond(response, "openai"),
    )


def test_output_arrives_while_the_tool_still_runs(crib, read):
    was_read = threading.Event()

    def talk(context: ToolContext):
        context.emit("hello")
        return was_read.wait(PATIENCE)

    each = lambda event: event.type == "output" and was_read.set()  # noqa: E731
    assert read(crib.toolbox([talk]), reply(("talk", {})), each=each)[-2].data["output"] == "true"


def test_a_stream_that_must_wait_ends_with_the_calls_and_goes_on_later(crib, read):
    box = crib.toolbox([add, Tool("pay", function=add)], rules={"ask": ["pay"]})
    response = reply(("add", {"a": 1}), ("pay", {"a": 2}))
    events = read(box, response)
    assert [event.type for event in events] == ["call_started", "call_finished", "approval"]
    assert events[-1].data["calls"] == [call.to_dict() for call in box.pending]
    box.resolve(box.pending[0].id, False)
    replayed, denied, answered = read(box, response)
    assert (replayed.data["replayed"], denied.data["status"]) == (True, "denied")
    assert answered.data["messages"][0]["content"] == "3"


def test_a_tools_own_calls_are_told_with_their_parent(crib, read):
    def outer(context: ToolContext):
        return context.toolbox["add"](1)

    first, inner, *_ = events = read(crib.toolbox([outer, add]), reply(("outer", {})))
    assert [event.data.get("tool_name") for event in events] == [
        "outer",
        "add",
        "add",
        "outer",
        None,
    ]
    assert (inner.data["parent"], inner.data["model_call_id"]) == (first.data["call_id"], None)


def test_an_event_is_json_even_when_the_format_has_bytes(crib, read):
    box = crib.toolbox([Tool("draw", function=lambda: Image(b"\x89PNG"))])
    events = read(box, scripted_response("bedrock", ("draw", {})), "bedrock")
    assert "base64:iVBORw==" in json.dumps(events[-1].to_dict())


def test_a_response_in_another_format_is_raised(crib, read):
    with pytest.raises(ValueError, match="not a response in the anthropic format"):
        read(crib.toolbox([add]), reply(("add", {})), "anthropic")


@pytest.mark.parametrize("spelled", [SECRET, quote(SECRET), json.dumps(SECRET)[1:-1]])
def test_a_secret_is_masked_wherever_it_is_split(crib, spelled):
    box, text = crib.toolbox([say]), f"key {spelled} ok"
    box.conceal(SECRET)
    for pieces in (list(text), *([text[:at], text[at:]] for at in range(len(text)))):
        events = []
        box.call("say", {"pieces": pieces}, on_event=events.append)
        assert "".join(output_in(events)) == "key *** ok"


def test_only_a_tail_that_could_begin_a_secret_is_held_back(crib):
    box, events = crib.toolbox([say]), []
    box.conceal(SECRET)
    box.call("say", {"pieces": ["a long line", " ask", "/lime", " task"]}, on_event=events.append)
    assert output_in(events) == ["a long line", " a", "sk/lime", " ta", "sk"]


def test_emit_does_nothing_where_no_one_listens(crib):
    assert crib.toolbox([say])["say"](["a"]) == say(["a"], ToolContext()) == "said"


def test_a_listener_that_raises_does_not_fail_the_call(crib, caplog):
    assert crib.toolbox([say]).call("say", {"pieces": ["a"]}, on_event=lambda event: 1 / 0).ok
    assert "on_event callback raised ZeroDivisionError" in caplog.text


def test_closing_the_stream_cancels_the_running_call_and_starts_no_other(crib, read):
    happened = []

    async def hang(context: ToolContext):
        try:
            context.emit("waiting")
            await asyncio.Event().wait()
        finally:
            happened.append("cancelled")

    box = crib.toolbox([hang, Tool("after", function=lambda: happened.append("ran"))])
    read(box, reply(("hang", {}), ("after", {})), each=lambda event: event.type == "output")
    assert happened == ["cancelled"]


def test_closing_the_stream_stops_a_sync_tool_at_its_next_output(crib, read):
    closed, stopped = threading.Event(), threading.Event()

    def chatter(context: ToolContext):
        context.emit("first")
        closed.wait(PATIENCE)
        with pytest.raises(ToolError):
            context.emit("second")
        stopped.set()

    read(crib.toolbox([chatter]), reply(("chatter", {})), each=lambda e: e.type == "output")
    closed.set()
    assert stopped.wait(PATIENCE)


def test_a_slow_reader_is_told_how_much_output_it_missed(crib, read):
    has_flooded = threading.Event()

    def flood(context: ToolContext):
        for _ in range(2000):
            context.emit("x" * 10_000)
        has_flooded.set()

    wait = lambda event: not has_flooded.wait(PATIENCE)  # noqa: E731
    events = read(crib.toolbox([flood]), reply(("flood", {})), each=wait)
    *kept, note = output_in(events)
    assert len(kept) < 110
    assert note == f"\n[... {(2000 - len(kept)) * 10_000:,} characters left out ...]\n"
    assert [event.type for event in events[-2:]] == ["call_finished", "answered"]


def test_a_childs_two_streams_come_live_and_never_split_each_others_lines():
    program = """if True:
        import os, time
        for stream, data in ((1, b"one \\xe8"), (2, b"two\\n"), (1, b"\\xaa\\x9e\\n")):
            os.write(stream, data)
            time.sleep(0.05)
    """
    pieces = []
    command = [sys.executable, "-c", program]
    asyncio.run(run_process(command, env={}, timeout=None, on_output=pieces.append))
    assert sorted("".join(pieces).splitlines()) == ["one 語", "two"]


def test_a_call_that_was_still_queued_when_the_stream_closed_never_runs(crib, read):
    entered, release, ran = threading.Event(), threading.Event(), []

    class Turn(StatefulTool):
        def reset(self): ...

        def __call__(self, who: str):
            entered.set()
            release.wait(PATIENCE)
            ran.append(who)

    box = crib.toolbox([Turn, add])
    first = threading.Thread(target=box["turn"], args=["first"])
    first.start()
    entered.wait(PATIENCE)
    response = reply(("add", {"a": 1}), ("turn", {"who": "queued"}))
    read(box, response, each=lambda event: event.type == "call_finished")
    release.set()
    box["turn"]("last")
    first.join()
    assert ran == ["first", "last"]


def test_a_stream_also_tells_its_own_listener(crib, read):
    heard = []
    events = read(crib.toolbox([add]), reply(("add", {"a": 1})), on_event=heard.append)
    assert [event.type for event in heard] == ["call_started", "call_finished"]
    assert events[:-1] == heard


def test_an_async_listener_is_warned_of(crib, caplog):
    async def listen(event):
        pass

    assert crib.toolbox([add]).call("add", {"a": 1}, on_event=listen).ok
    assert "Use astream" in caplog.text
