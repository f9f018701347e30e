"""What the loop must know of each provider's messages. The core reads and answers the calls."""

from __future__ import annotations

import json
import uuid
from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

from toolcrib_agent.results import Json

# Masking these would break the message, and they hold nothing that anyone wrote.
_STRUCTURAL = frozenset({"role", "type", "media_type", "signature", "data", "image_url"})


class ModelCall(NamedTuple):
    id: str
    name: str
    arguments: Any


class Reply(NamedTuple):
    message: Json
    text: str
    cut_off: bool
    usage: dict[str, int]


class Dialect(Protocol):
    def read(self, response: Json) -> Reply:
        """Take a response apart. Each call gets an id of its own, if it lacks one."""

    def calls(self, message: Json) -> list[ModelCall]:
        """The calls in a message that `read` gave."""

    def response(self, message: Json, cut_off: bool) -> Json:
        """The message as `Toolbox.respond` takes it."""

    def echo(self, message: Json) -> Json:
        """The message as the server will take it back."""

    def rewrite(self, messages: list[Json], call_id: str, text: str) -> int:
        """Change the latest answer to a call, and give the position of its message."""


class _OpenAI:
    def read(self, response: Json) -> Reply:
        choice = response["choices"][0]
        given = choice["message"]
        content = given.get("content") or given.get("refusal") or ""
        calls = given.get("tool_calls") or []
        # Other keys stay, since some servers want their reasoning and signatures back.
        dropped = ("tool_calls", "annotations", "refusal")
        message = {key: v for key, v in given.items() if v is not None and key not in dropped}
        message.update(role="assistant", content=content or (None if calls else ""))
        if calls:
            message["tool_calls"] = _with_own_ids([self._well_formed(call) for call in calls])
        usage = response.get("usage") or {}
        counts = _usage(
            usage.get("prompt_tokens"),
            usage.get("completion_tokens"),
            (usage.get("prompt_tokens_details") or {}).get("cached_tokens"),
            (usage.get("completion_tokens_details") or {}).get("reasoning_tokens"),
        )
        return Reply(message, _text(content), choice.get("finish_reason") == "length", counts)

    def calls(self, message: Json) -> list[ModelCall]:
        return [
            ModelCall(call["id"], call["function"]["name"], call["function"]["arguments"])
            for call in message.get("tool_calls", ())
        ]

    def response(self, message: Json, cut_off: bool) -> Json:
        return {"choices": [{"message": message, "finish_reason": "length" if cut_off else "stop"}]}

    def echo(self, message: Json) -> Json:
        # Some servers parse the history's arguments, and would refuse every later request.
        calls = [
            call
            if as_object(call["function"]["arguments"])
            else {**call, "function": {**call["function"], "arguments": "{}"}}
            for call in message.get("tool_calls", ())
        ]
        return {**message, "tool_calls": calls} if calls else message

    def rewrite(self, messages: list[Json], call_id: str, text: str) -> int:
        newest_first = reversed(range(len(messages)))
        position = next(n for n in newest_first if messages[n].get("tool_call_id") == call_id)
        messages[position]["content"] = text
        return position

    @staticmethod
    def _well_formed(call: Json) -> Json:
        function = call.get("function") or {}
        arguments = function.get("arguments") or "{}"
        text = arguments if isinstance(arguments, str) else json.dumps(arguments)
        name = str(function.get("name") or "unnamed")
        return {**call, "type": "function", "function": {"name": name, "arguments": text}}


class _Anthropic:
    def read(self, response: Json) -> Reply:
        # The API refuses a blank text block, even one that it sent.
        blocks = [b for b in response["content"] if b["type"] != "text" or b["text"].strip()]
        for call in _with_own_ids([block for block in blocks if block["type"] == "tool_use"]):
            call.update(name=str(call.get("name") or "unnamed"), input=call.get("input") or {})
        usage = response.get("usage") or {}
        cached = usage.get("cache_read_input_tokens") or 0
        fresh = (usage.get("input_tokens") or 0) + (usage.get("cache_creation_input_tokens") or 0)
        thinking = (usage.get("output_tokens_details") or {}).get("thinking_tokens")
        counts = _usage(fresh + cached, usage.get("output_tokens"), cached, thinking)
        cut_off = response.get("stop_reason") in ("max_tokens", "model_context_window_exceeded")
        return Reply({"role": "assistant", "content": blocks}, _text(blocks), cut_off, counts)

    def calls(self, message: Json) -> list[ModelCall]:
        blocks = [block for block in message["content"] if block["type"] == "tool_use"]
        return [ModelCall(block["id"], block["name"], block["input"]) for block in blocks]

    def response(self, message: Json, cut_off: bool) -> Json:
        return {**message, "stop_reason": "max_tokens" if cut_off else "tool_use"}

    def echo(self, message: Json) -> Json:
        blocks = [
            {**block, "input": as_object(block["input"])} if block["type"] == "tool_use" else block
            for block in message["content"]
        ]
        return {**message, "content": blocks or "(no answer)"}

    def rewrite(self, messages: list[Json], call_id: str, text: str) -> int:
        next(b for b in messages[-1]["content"] if b["tool_use_id"] == call_id)["content"] = text
        return len(messages) - 1


DIALECTS: dict[str, Dialect] = {"openai": _OpenAI(), "anthropic": _Anthropic()}


def as_object(arguments: Any) -> Json:
    """A call's arguments as a dict, which is empty if they are malformed."""
    try:
        data = json.loads(arguments) if isinstance(arguments, str) else arguments
    except (ValueError, RecursionError):
        return {}
    return data if isinstance(data, dict) else {}


def masked(value: Any, mask: Callable[[str], str], *, is_data: bool = False) -> Any:
    """A copy of messages with known secrets masked. In data, keys and numbers are masked too."""
    if isinstance(value, str):
        return mask(value)
    if isinstance(value, list):
        return [masked(item, mask, is_data=is_data) for item in value]
    if isinstance(value, dict) and is_data:
        return {mask(key): masked(item, mask, is_data=True) for key, item in value.items()}
    if isinstance(value, dict):
        return {
            key: item if key in _STRUCTURAL else masked(item, mask, is_data=key == "input")
            for key, item in value.items()
        }
    if is_data and type(value) in (int, float) and mask(str(value)) != str(value):
        return mask(str(value))
    return value


def _with_own_ids(calls: list[Json]) -> list[Json]:
    seen = set()
    for call in calls:
        if not isinstance(call.get("id"), str) or not call["id"] or call["id"] in seen:
            call["id"] = f"call_{uuid.uuid4().hex[:16]}"
        seen.add(call["id"])
    return calls


def _text(content: str | list[Json]) -> str:
    if isinstance(content, str):
        return content
    return "".join(part["text"] for part in content if part["type"] == "text")


def _usage(prompt: Any, completion: Any, cached: Any, reasoning: Any) -> dict[str, int]:
    return {
        "prompt_tokens": int(prompt or 0),
        "completion_tokens": int(completion or 0),
        "total_tokens": int(prompt or 0) + int(completion or 0),
        "cached_tokens": int(cached or 0),
        "reasoning_tokens": int(reasoning or 0),
    }
