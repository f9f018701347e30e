"""What a server pays for streaming a response's calls, and for a view for each request."""

import asyncio
import time

from tests.benchmarks.bench_toolboxes import functions
from tests.benchmarks.harness import Row, seconds_each
from toolcrib import FunctionTool, Toolbox
from toolcrib.testing import scripted_response

CALLS = 100
REPLY = scripted_response("openai", *[("work", {"number": number}) for number in range(CALLS)])


def blocking_work(number: int) -> int:
    time.sleep(0.001)
    return number


async def awaiting_work(number: int) -> int:
    await asyncio.sleep(0.001)
    return number


def check_stream(events, messages):
    assert sum(event.type == "call_finished" for event in events) == CALLS
    assert events[-1].data["messages"] == messages
    assert [message["content"] for message in messages] == [str(n) for n in range(CALLS)]


def streams(function, kind):
    """The tool is not read-only, so its calls run one at a time."""

    async def collect():
        return [event async for event in box.astream(REPLY, "openai")]

    with Toolbox([FunctionTool(function, name="work")]) as box, asyncio.Runner() as runner:
        pairs = {
            ("stream", "respond"): (
                lambda: list(box.stream(REPLY, "openai")),
                lambda: box.respond(REPLY, "openai"),
            ),
            ("astream", "arespond"): (
                lambda: runner.run(collect()),
                lambda: runner.run(box.arespond(REPLY, "openai")),
            ),
        }
        for (ours, theirs), (stream, respond) in pairs.items():
            check_stream(stream(), respond())
            streamed, responded = seconds_each(stream, respond)
            work = f"`{ours}`, {CALLS} calls of {kind} tool that takes 1 ms"
            yield Row(work, streamed, f"`{theirs}`", responded, 1.5)


def views():
    tools = functions(100)
    with Toolbox(tools) as box:
        assert box.derive(caller="alice").call("add_99", {"a": 1, "b": 2}).value == 3
        # The tools' definitions are cached by now, so this is the quickest that a build gets.
        derived, built = seconds_each(
            lambda: box.derive(caller="alice"), lambda: Toolbox(tools).close(), calls=50
        )
    return Row("`derive(caller=)`, 100 tools", derived, "building that toolbox again", built, 0.1)


def rows():
    yield from streams(blocking_work, "a sync")
    yield from streams(awaiting_work, "an async")
    yield views()
