import asyncio
import json
import subprocess
import sys

import pytest
from opentelemetry.semconv._incubating.attributes import gen_ai_attributes as gen_ai
from opentelemetry.trace import SpanKind, StatusCode

from tests.plugins.telemetry.sample_tools import add, add_twice, echo, explode, hang
from toolcrib import Tool
from toolcrib.testing import scripted_response


def test_a_span_follows_the_conventions(observed, exporter):
    result = observed([add], session="chat-7").call("add", {"a": 2})
    (span,) = exporter.get_finished_spans()
    assert (span.name, span.kind) == ("execute_tool add", SpanKind.INTERNAL)
    assert span.status.status_code is StatusCode.UNSET
    assert dict(span.attributes) == {
        gen_ai.GEN_AI_OPERATION_NAME: gen_ai.GenAiOperationNameValues.EXECUTE_TOOL.value,
        gen_ai.GEN_AI_TOOL_NAME: "add",
        gen_ai.GEN_AI_TOOL_TYPE: "function",
        gen_ai.GEN_AI_TOOL_DESCRIPTION: "Add two numbers.",
        gen_ai.GEN_AI_TOOL_CALL_ID: result.call_id,
        gen_ai.GEN_AI_CONVERSATION_ID: "chat-7",
        "toolcrib.decision": "allowed",
        "toolcrib.outcome": "ok",
    }


def test_content_is_recorded_on_request(observed, exporter):
    observed([echo], {"content": True}).call("echo", {"text": "東京"})
    attributes = exporter.get_finished_spans()[0].attributes
    assert json.loads(attributes[gen_ai.GEN_AI_TOOL_CALL_ARGUMENTS]) == {"text": "東京", "path": ""}
    assert json.loads(attributes[gen_ai.GEN_AI_TOOL_CALL_RESULT]) == "東京"


@pytest.mark.parametrize(
    ("tool", "arguments", "name", "kind"),
    [
        ("explode", {}, "execute_tool explode", "failed"),
        ("hang", {}, "execute_tool hang", "timeout"),
        ("echo", {"text": ""}, "execute_tool echo", "denied"),
        ("add", {}, "execute_tool add", "invalid_arguments"),
        ("invented", {}, "execute_tool", "unknown_tool"),
    ],
)
def test_a_failure_is_one_span_with_its_kind(observed, exporter, tool, arguments, name, kind):
    box = observed(
        [add, echo, explode, hang], settings={"hang": {"timeout": 0.01}}, rules={"deny": ["echo"]}
    )
    result = box.call(tool, arguments)
    (span,) = exporter.get_finished_spans()
    assert (span.name, span.attributes["error.type"]) == (name, kind)
    assert span.attributes[gen_ai.GEN_AI_TOOL_NAME] == tool
    assert span.status.status_code is StatusCode.ERROR
    assert span.status.description == result.error.message
    assert span.start_time < span.end_time and not span.events


def test_waiting_for_approval_is_no_error(observed, exporter):
    observed([add], mode="ask").call("add", {"a": 1})
    (span,) = exporter.get_finished_spans()
    assert (span.status.is_ok, span.attributes["toolcrib.decision"]) == (True, "pending")


def test_a_cancelled_call_ends_its_span(observed, exporter):
    box = observed([hang])
    with pytest.raises(TimeoutError):
        asyncio.run(asyncio.wait_for(box.acall("hang"), 0.05))
    assert [s.attributes["error.type"] for s in exporter.get_finished_spans()] == ["interrupted"]


def lineage(exporter):
    spans = exporter.get_finished_spans()
    names = {span.context.span_id: span.name for span in spans}
    return sorted((span.name, names[span.parent.span_id]) for span in spans if span.parent)


def test_inner_calls_nest(observed, exporter):
    observed([add, add_twice]).call("add_twice", {"a": 1})
    assert lineage(exporter) == [("execute_tool add", "execute_tool add_twice")] * 2


@pytest.mark.parametrize("awaited", [False, True])
def test_concurrent_calls_each_keep_their_own_children(
    observed, provider, exporter, awaited, caplog
):
    tracer = provider.get_tracer("app")

    def plain():
        tracer.start_span("in plain").end()

    async def waiting():
        await asyncio.sleep(0)
        tracer.start_span("in waiting").end()

    tools = [Tool(f.__name__, "A tool.", function=f, read_only=True) for f in (plain, waiting)]
    box = observed(tools)
    reply = scripted_response("openai", ("plain", {}), ("waiting", {}), ("invented", {}))
    with tracer.start_as_current_span("turn"):
        asyncio.run(box.arespond(reply, "openai")) if awaited else box.respond(reply, "openai")
    assert lineage(exporter) == [
        ("execute_tool", "turn"),
        ("execute_tool plain", "turn"),
        ("execute_tool waiting", "turn"),
        ("in plain", "execute_tool plain"),
        ("in waiting", "execute_tool waiting"),
    ]
    assert not caplog.records


def test_a_broken_log_costs_no_span(observed, exporter, log, caplog):
    box = observed([add])
    log.unlink()
    log.mkdir()
    assert box.call("add", {"a": 1}).value == 2
    assert len(exporter.get_finished_spans()) == 1
    assert str(log) in caplog.text


def test_true_means_the_global_provider_even_if_it_is_set_later():
    code = """
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider, export
from toolcrib import Toolbox

box = Toolbox([], settings={"telemetry": {"spans": True}})
box.call("before")
trace.set_tracer_provider(provider := TracerProvider())
provider.add_span_processor(export.SimpleSpanProcessor(export.ConsoleSpanExporter()))
box.call("after")
"""
    span = json.loads(subprocess.check_output([sys.executable, "-c", code]))
    assert span["attributes"][gen_ai.GEN_AI_TOOL_NAME] == "after"
