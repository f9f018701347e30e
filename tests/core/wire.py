"""Each format's shapes, and its provider's own SDK types."""

import json
from collections.abc import Iterator
from functools import cache

from pydantic import BaseModel, TypeAdapter


def definitions_in(exported, format):
    if format == "gemini":
        return exported[0]["functionDeclarations"]
    wrapper = {"openai": "function", "bedrock": "toolSpec"}.get(format)
    return [item[wrapper] if wrapper else item for item in exported]


def parameters_in(exported, format):
    found = definitions_in(exported, format)[0]
    keys = ("parameters", "input_schema", "parametersJsonSchema", "inputSchema")
    schema = next(found[key] for key in keys if key in found)
    return schema["json"] if format == "bedrock" else schema


@cache
def _adapter(kind):
    return TypeAdapter(kind)


def _conform(kind, values):
    for value in values:
        _drain(_adapter(kind).validate_python(value, extra="forbid"))


def _drain(value):
    """Fields typed as Iterable are checked only when they are read."""
    if isinstance(value, dict | BaseModel):
        value = list(dict(value).values())
    if isinstance(value, list | Iterator):
        for item in value:
            _drain(item)


@cache
def _converse():
    import botocore.session

    service = botocore.session.get_session().get_service_model("bedrock-runtime")
    return service.operation_model("Converse")


def _conform_to_bedrock(**request):
    from botocore.validate import validate_parameters

    validate_parameters({"modelId": "m", **request}, _converse().input_shape)


@cache
def _types(format):
    """The types of a definition, of a message that answers, and of a response."""
    if format == "openai":
        from openai.types import chat

        answer = chat.ChatCompletionToolMessageParam | chat.ChatCompletionUserMessageParam
        return chat.ChatCompletionFunctionToolParam, answer, chat.ChatCompletion
    if format == "openai-responses":
        from openai.types import responses as r

        return r.FunctionToolParam, r.response_input_param.FunctionCallOutput, r.Response
    if format == "anthropic":
        from anthropic import types

        return types.ToolParam, types.ToolResultBlockParam, types.Message
    if format == "gemini":
        from google.genai import types

        return types.Tool, types.Content, types.GenerateContentResponse
    from mcp import types

    return types.Tool, types.CallToolResult, list[types.CallToolRequest]


def check_definitions(exported, format):
    json.dumps(exported)
    if format == "bedrock":
        _conform_to_bedrock(toolConfig={"tools": exported})
    else:
        _conform(_types(format)[0], exported)


def check_answers(messages, format):
    if format == "bedrock":
        _conform_to_bedrock(messages=messages)
    else:
        _conform(_types(format)[1], messages[0]["content"] if format == "anthropic" else messages)


def sdk_object(response, format):
    if format == "bedrock":
        return response  # boto3 gives plain dicts.
    if format == "mcp":
        response = [{key: item[key] for key in ("method", "params")} for item in response]
    return _adapter(_types(format)[2]).validate_python(response)


def response_with(calls, format, cut_off=False):
    calls = [(f"id{number}", *call) for number, call in enumerate(calls)]
    stop = "max_tokens" if cut_off else "tool_use"
    if format == "openai":
        made = [
            {"id": id, "type": "function", "function": {"name": n, "arguments": json.dumps(a)}}
            for id, n, a in calls
        ]
        choice = {"index": 0, "message": {"role": "assistant", "tool_calls": made}}
        choice["finish_reason"] = "length" if cut_off else "tool_calls"
        head = {"id": "r", "created": 0, "model": "m", "object": "chat.completion"}
        return {**head, "choices": [choice]}
    if format == "openai-responses":
        made = [
            {"type": "function_call", "id": "f", "call_id": id, "name": n,
             "arguments": json.dumps(a)}
            for id, n, a in calls
        ]  # fmt: skip
        return {
            "id": "r",
            "created_at": 0,
            "model": "m",
            "object": "response",
            "tools": [],
            "parallel_tool_calls": True,
            "tool_choice": "auto",
            "status": "incomplete" if cut_off else "completed",
            "output": [{"type": "reasoning", "id": "t", "summary": []}, *made],
        }
    if format == "anthropic":
        made = [{"type": "tool_use", "id": id, "name": n, "input": a} for id, n, a in calls]
        return {
            "id": "r",
            "model": "m",
            "type": "message",
            "role": "assistant",
            "usage": {"input_tokens": 1, "output_tokens": 1},
            "stop_reason": stop,
            "content": [{"type": "text", "text": "On it."}, *made],
        }
    if format == "gemini":
        made = [{"functionCall": {"id": id, "name": n, "args": a}} for id, n, a in calls]
        content = {"role": "model", "parts": [{"text": "On it."}, *made]}
        finish = "MAX_TOKENS" if cut_off else "STOP"
        return {"candidates": [{"content": content, "finishReason": finish}]}
    if format == "bedrock":
        made = [{"toolUse": {"toolUseId": id, "name": n, "input": a}} for id, n, a in calls]
        message = {"role": "assistant", "content": [{"text": "On it."}, *made]}
        return {"output": {"message": message}, "stopReason": stop}
    return [
        {"jsonrpc": "2.0", "id": id, "method": "tools/call", "params": {"name": n, "arguments": a}}
        for id, n, a in calls
    ]


def outcomes_in(messages, format):
    """Each answer's id, text and error flag; None for what the format does not carry."""
    if format == "openai":
        return [(m["tool_call_id"], m["content"], None) for m in messages]
    if format == "openai-responses":
        return [(m["call_id"], m["output"], None) for m in messages]
    if format == "mcp":
        return [(None, m["content"][0]["text"], m["isError"]) for m in messages]
    (message,) = messages
    if format == "anthropic":
        return [(b["tool_use_id"], b["content"], "is_error" in b) for b in message["content"]]
    if format == "gemini":
        found = [part["functionResponse"] for part in message["parts"]]
        return [(f["id"], *f["response"].values(), "error" in f["response"]) for f in found]
    found = [block["toolResult"] for block in message["content"]]
    return [(f["toolUseId"], f["content"][0]["text"], "status" in f) for f in found]
