import json

import pytest

from toolcrib.testing import scripted_response

MODELS = ["openai", "openai-responses", "anthropic", "gemini", "bedrock"]
CALLS = [("echo", {"text": "東京"}), ("echo", {"text": "second"})]


def echo(text: str) -> str:
    """Say it back."""
    return f"<{text}>"


def as_the_sdk_reads_it(format, response):
    if format == "bedrock":
        from botocore.session import get_session
        from botocore.validate import validate_parameters

        shape = get_session().get_service_model("bedrock-runtime").operation_model("Converse")
        validate_parameters(response, shape.output_shape)
        assert response["stopReason"] in shape.output_shape.members["stopReason"].enum
        return response
    if format == "mcp":
        from mcp.types import CallToolRequest, JSONRPCRequest

        envelopes = [JSONRPCRequest.model_validate(r, extra="forbid") for r in response]
        return [CallToolRequest(method=e.method, params=e.params) for e in envelopes]
    if format == "openai":
        from openai.types.chat import ChatCompletion as Model
    elif format == "openai-responses":
        from openai.types.responses import Response as Model
    elif format == "anthropic":
        from anthropic.types import Message as Model
    else:
        from google.genai.types import GenerateContentResponse as Model
    return Model.model_validate(response, extra="forbid")


def answered(crib, response, format):
    return json.dumps(crib.toolbox([echo]).respond(response, format), ensure_ascii=False)


@pytest.mark.parametrize("format", [*MODELS, "mcp"])
def test_calls_are_answered_as_data_and_as_the_sdks_object(crib, format):
    response = json.loads(json.dumps(scripted_response(format, *CALLS)))

    for form in (response, as_the_sdk_reads_it(format, response)):
        answer = answered(crib, form, format)
        assert answer.index("<東京>") < answer.index("<second>")


@pytest.mark.parametrize("format", MODELS)
@pytest.mark.parametrize("text", ["All done.", ""])
def test_a_final_answer_has_nothing_to_run(crib, format, text):
    response = scripted_response(format, text=text)

    assert text in json.dumps(response)
    assert answered(crib, as_the_sdk_reads_it(format, response), format) == "[]"


@pytest.mark.parametrize("format", MODELS)
def test_the_last_call_of_a_cut_off_response_does_not_run(crib, format):
    response = scripted_response(format, *CALLS, text="Let me see.", cut_off=True)

    answer = answered(crib, as_the_sdk_reads_it(format, response), format)

    assert "<東京>" in answer and "cut off" in answer and "<second>" not in answer


def test_ids_never_repeat():
    responses = [scripted_response("anthropic", *CALLS) for _ in range(2)]

    assert len({block["id"] for r in responses for block in r["content"]}) == 4


@pytest.mark.parametrize("format", ["openai", "openai-responses"])
def test_broken_argument_text_is_sent_as_it_is(crib, format):
    response = scripted_response(format, ("echo", '{"text": "hal'))

    assert "invalid_arguments" in answered(crib, response, format)


@pytest.mark.parametrize(
    ("arguments", "keywords", "said"),
    [
        (["antropic"], {}, "Did you mean 'anthropic'"),
        (["openai", "Hello"], {}, "text="),
        (["gemini", ("echo", "{}")], {}, "Give a dict"),
        (["mcp"], {"text": "Hello"}, "calls alone"),
    ],
)
def test_a_wrong_script_is_refused(arguments, keywords, said):
    with pytest.raises(ValueError, match=said):
        scripted_response(*arguments, **keywords)
