"""The six formats, both ways, held against the providers' own SDK types."""

import base64
import json
import re
from typing import Annotated, Literal

import jsonschema
import pytest
from pydantic import BaseModel, Field

from tests.core.helpers import FORMATS, add, run_python
from tests.core.wire import (
    check_answers,
    check_definitions,
    definitions_in,
    outcomes_in,
    parameters_in,
    response_with,
    sdk_object,
)
from toolcrib import Image, Tool

every_format = pytest.mark.parametrize("format", FORMATS)


class Guest(BaseModel):
    name: Annotated[str, Field(min_length=1)]
    age: int = 30


def book(guests: list[Guest], nights: Annotated[int, Field(gt=0)] = 2, note: str | None = None):
    """Book a room."""
    return [guests[0].age, nights, note]


def nodes(schema):
    if isinstance(schema, dict):
        yield schema
        schema = list(schema.values())
    for item in schema if isinstance(schema, list) else ():
        yield from nodes(item)


@every_format
@pytest.mark.parametrize("strict", [False, True])
def test_definitions_fit_the_sdk_in_the_order_given(crib, format, strict):
    exported = crib.toolbox([book, add, Tool(name="bare")]).schemas(format, strict)
    check_definitions(exported, format)
    assert [d["name"] for d in definitions_in(exported, format)] == ["book", "add", "bare"]


@every_format
@pytest.mark.parametrize("as_object", [False, True])
def test_every_call_is_answered_in_order(crib, format, as_object):
    response = response_with([("add", {"a": 1}), ("nope", {}), ("add", {"a": 5})], format)
    messages = crib.toolbox([add]).respond(
        sdk_object(response, format) if as_object else response, format
    )
    check_answers(messages, format)
    ids, texts, errors = zip(*outcomes_in(messages, format), strict=True)
    assert ids == ((None,) * 3 if format == "mcp" else ("id0", "id1", "id2"))
    assert (texts[0], texts[2]) == ("3", "7")
    assert texts[1].startswith("Error (unknown_tool)")
    assert errors == ((None,) * 3 if "openai" in format else (False, True, False))


@every_format
def test_images_are_carried_natively(crib, format):
    picture = b"\x89PNG\r\n\x1a\npixels!"
    box = crib.toolbox([Tool("draw", function=lambda: {"plot": Image(picture)}), add])
    messages = box.respond(response_with([("draw", {}), ("add", {"a": 1})], format), format)
    check_answers(messages, format)
    carried = repr(picture) if format == "bedrock" else base64.b64encode(picture).decode()
    assert repr(messages).count(carried) == 1
    if format == "openai":
        assert [message["role"] for message in messages] == ["tool", "tool", "user"]


@pytest.mark.parametrize("format", FORMATS[:5])
@pytest.mark.parametrize("as_object", [False, True])
def test_the_last_call_of_a_cut_off_response_is_not_run(crib, format, as_object):
    ran = []
    box = crib.toolbox([Tool("log", function=lambda n: ran.append(n))])
    response = response_with([("log", {"n": 1}), ("log", {"n": 2})], format, cut_off=True)
    messages = box.respond(sdk_object(response, format) if as_object else response, format)
    assert ran == [1]
    assert "cut off" in outcomes_in(messages, format)[1][1]


@every_format
def test_a_response_without_calls_needs_no_answer(crib, format):
    assert crib.toolbox([add]).respond(response_with([], format), format) == []


@pytest.mark.parametrize(("sent", "read"), [(a, b) for a in FORMATS for b in FORMATS if a != b])
def test_the_wrong_format_is_an_error_and_not_an_empty_answer(crib, sent, read):
    with pytest.raises(ValueError, match=f"not a response in the {read} format"):
        crib.toolbox([add]).respond(response_with([("add", {"a": 1})], sent), read)


def test_unknown_format(crib):
    with pytest.raises(ValueError, match="Did you mean 'anthropic'"):
        crib.toolbox([add]).schemas("antropic")


@pytest.mark.parametrize("format", ["openai", "openai-responses"])
def test_openai_strict_requires_all_and_null_means_the_default(crib, format):
    box = crib.toolbox([book])
    exported = box.schemas(format, strict=True)
    schema = parameters_in(exported, format)
    assert definitions_in(exported, format)[0]["strict"] is True
    for node in nodes(schema):
        assert "default" not in node
        if node.get("type") == "object":
            assert node["additionalProperties"] is False
            assert node["required"] == list(node["properties"])
    sent = {"guests": [{"name": "A", "age": None}], "nights": None, "note": None}
    jsonschema.validate(sent, schema)
    assert box.call("book", sent).value == [30, 2, None]


def test_responses_is_always_told_whether_to_be_strict(crib):
    assert crib.toolbox([add]).schemas("openai-responses")[0]["strict"] is False


def test_anthropic_strict_says_bounds_in_words_and_keeps_to_its_budget(crib):
    nights = parameters_in(crib.toolbox([book]).schemas("anthropic", True), "anthropic")
    assert nights["properties"]["nights"]["description"] == "(exclusiveMinimum: 0)"
    many = crib.toolbox([Tool(f"t{n}", function=add) for n in range(22)])
    assert [d["strict"] for d in many.schemas("anthropic", True)] == [True] * 20 + [False] * 2


@pytest.mark.parametrize("strict", [False, True])
def test_a_tuple_goes_out_as_an_array_with_items_and_arrives_as_a_tuple(crib, strict):
    def cut(span: tuple[int, int], pair: tuple[int, str], rest: list):
        return span, pair

    box = crib.toolbox([cut])
    properties = parameters_in(box.schemas("openai", strict), "openai")["properties"]
    span = {"type": "array", "items": {"type": "integer"}, "minItems": 2, "maxItems": 2}
    assert properties["span"] == span
    assert all("items" in definition for definition in properties.values())
    assert box["cut"](span=[1, 2], pair=[1, "a"], rest=[]) == ((1, 2), (1, "a"))


@pytest.mark.parametrize("format", ["openai", "openai-responses", "anthropic", "bedrock"])
def test_a_map_goes_out_non_strict_and_open(crib, caplog, format):
    def tag(labels: dict[str, str]): ...

    exported = crib.toolbox([tag, add]).schemas(format, strict=True)
    assert [d["strict"] for d in definitions_in(exported, format)] == [False, True]
    jsonschema.validate({"labels": {"a": "b"}}, parameters_in(exported, format))
    assert "'labels' is a free-form map" in caplog.text


def test_number_choices_stay_numbers_for_gemini(crib):
    def scan(dpi: Literal[72, 150, 300]):
        return dpi

    box = crib.toolbox([scan])
    (declaration,) = definitions_in(box.schemas("gemini"), "gemini")
    assert "parameters" not in declaration
    assert declaration["parametersJsonSchema"]["properties"]["dpi"]["enum"] == [72, 150, 300]
    for sent in (150, 150.0, "150"):
        assert repr(box.call("scan", {"dpi": sent}).value) == "150"


@every_format
@pytest.mark.parametrize("keyword", ["anyOf", "oneOf"])
def test_branches_at_the_root_go_out_as_one_object_and_are_still_enforced(crib, format, keyword):
    branches = [
        {"type": "object", "properties": {name: {"type": "string"}}, "required": [name]}
        for name in ("id", "slug")
    ]
    box = crib.toolbox([Tool("get", function=dict, parameters={keyword: branches})])
    schema = parameters_in(box.schemas(format), format)
    assert (schema["type"], list(schema["properties"])) == ("object", ["id", "slug"])
    assert not schema.keys() & {"anyOf", "oneOf", "allOf"}
    assert box.call("get", {"slug": "a"}).value == {"slug": "a"}
    assert box.call("get", {}).error.kind == "invalid_arguments"


def test_long_or_unportable_names_get_wire_names_that_can_be_called(crib):
    names = ["org.example/" * 6 + end for end in ("read.all", "read.one")]
    names += ["a.b", "a b", "a_b", "東京", "大阪", "9lives"]
    tools = [Tool(name, function=lambda name=name: name) for name in names]
    box = crib.toolbox(tools)
    wires = [d["name"] for d in box.schemas("anthropic")]
    assert all(re.fullmatch(r"[A-Za-z_][A-Za-z0-9_-]{0,63}", wire) for wire in wires)
    assert [box.call(wire).value for wire in wires] == names
    elsewhere = run_python(
        """
        import json, sys
        from toolcrib import Tool, Toolbox
        print(json.dumps(list(Toolbox([Tool(name) for name in sys.argv[1:]]).offered)))
        """,
        *reversed(names),
    )
    assert json.loads(elsewhere) == wires[::-1]


@every_format
@pytest.mark.parametrize("description", [None, "", " \n"])
def test_no_description_is_sent_empty(crib, format, description):
    exported = crib.toolbox([Tool("bare", description)]).schemas(format)
    assert definitions_in(exported, format)[0].get("description", "absent").strip()


def test_a_parameter_name_that_anthropic_refuses_makes_the_round_trip(crib):
    def car(año: int):
        return año

    box = crib.toolbox([car])
    (alias,) = parameters_in(box.schemas("anthropic"), "anthropic")["properties"]
    assert alias.isascii()
    assert box.call("car", {alias: 1999}).value == 1999


def test_the_core_imports_no_sdk():
    code = f"""
        import sys
        from tests.core.helpers import add
        from toolcrib import Toolbox
        [Toolbox([add]).schemas(format, True) for format in {FORMATS}]
        print(sys.modules.keys() & {{"openai", "anthropic", "google.genai", "botocore", "mcp"}})
    """
    assert run_python(code) == "set()"
