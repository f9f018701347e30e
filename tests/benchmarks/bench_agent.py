"""What an agent adds to the SDK's own cost, and how a saved run's cost grows with its length."""

import json
import tempfile
from contextlib import closing
from functools import partial

from openai import OpenAI

from tests.benchmarks.harness import Row, seconds_each
from tests.plugins.agent.reading import Reader, page, stored_bytes
from tests.plugins.agent.servers import KEY, ModelServer
from tests.plugins.agent.tools import add
from toolcrib import Toolbox, open_store
from toolcrib_agent import Agent

CALLS = 10


def rows():
    yield from beside_the_sdk()
    yield from saved_runs()


def saved_runs():
    with tempfile.TemporaryDirectory() as folder, closing(open_store(f"{folder}/s.db")) as store:

        def run(steps):
            with Toolbox([page], session=str(steps), store=store) as box:
                agent = Agent(tools=box, model=Reader(steps), max_steps=steps + 1)
                assert agent.run("Read").status == "done"

        long, short = seconds_each(partial(run, 400), partial(run, 40), rounds=3)
        left = [stored_bytes(store, session) for session in ("400", "40")]
    yield Row("a saved agent run of 400 steps", long, "one of 40", short, 12)
    yield Row("what that run leaves in the store", left[0], "one of 40", left[1], 1.1, "bytes")


def beside_the_sdk():
    with ModelServer("openai", checks=False) as server, Agent(tools=[add]) as agent:
        agent.model = server.model()
        client = OpenAI(api_key=KEY, base_url=server.url)
        options = {"model": "test-model", "tools": agent.toolbox.schemas("openai")}

        def script():
            for _ in range(CALLS):
                server.reply(("add", {"a": 1, "b": 2}))
            server.reply(text="Done.")

        def ours():
            script()
            assert agent.run("Go").status == "done"

        def by_hand():
            script()
            messages = [{"role": "user", "content": "Go"}]
            while True:
                reply = client.chat.completions.create(messages=messages, **options)
                message = reply.choices[0].message
                if not message.tool_calls:
                    return
                (call,) = message.tool_calls
                value = add.function(**json.loads(call.function.arguments))
                answer = {"role": "tool", "tool_call_id": call.id, "content": str(value)}
                messages += [message.to_dict(), answer]

        agents, loops = seconds_each(ours, by_hand)
        server.shutdown()
    yield Row(f"an agent's run of {CALLS} calls", agents, "a bare loop on the SDK", loops, None)
