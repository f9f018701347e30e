"""What an agent adds to the SDK's own cost, against a loopback model that answers at once."""

import json

from openai import OpenAI

from tests.benchmarks.harness import Row, seconds_each
from tests.plugins.agent.servers import KEY, ModelServer
from tests.plugins.agent.tools import add
from toolcrib_agent import Agent

CALLS = 10


def rows():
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
