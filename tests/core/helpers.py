import json
import os
import subprocess
import sys
import textwrap

from tests.outside import REPOSITORY
from tests.polling import PATIENCE
from toolcrib import hookimpl

FORMATS = ("openai", "openai-responses", "anthropic", "gemini", "bedrock", "mcp")


def add(a: int, b: int = 2) -> int:
    """Add two numbers."""
    return a + b


def plugin(**hooks):
    """A plugin object, from hook functions that are named without `toolcrib_`."""
    return type(
        "Fake", (), {f"toolcrib_{k}": staticmethod(hookimpl(f)) for k, f in hooks.items()}
    )()


def reply(*calls, finish="tool_calls", ids=None):
    """A Chat Completions response, from (name, arguments) pairs."""
    made = [
        {
            "id": ids or f"id{number}",
            "type": "function",
            "function": {"name": name, "arguments": a if isinstance(a, str) else json.dumps(a)},
        }
        for number, (name, a) in enumerate(calls)
    ]
    message = {"role": "assistant", "tool_calls": made}
    return {"choices": [{"index": 0, "finish_reason": finish, "message": message}]}


def answers(messages):
    return [message["content"] for message in messages]


def start_python(code, *arguments, path=(), wrapper=(), **options):
    command = [*wrapper, sys.executable, "-c", textwrap.dedent(code), *map(str, arguments)]
    env = {**os.environ, "PYTHONPATH": os.pathsep.join(map(str, (*path, REPOSITORY)))}
    return subprocess.Popen(command, env=env, stdout=subprocess.PIPE, text=True, **options)


def output_of(process):
    output, _ = process.communicate(timeout=2 * PATIENCE)
    assert process.returncode == 0
    return output.strip()


def run_python(code, *arguments, **options):
    return output_of(start_python(code, *arguments, **options))
