"""Arguments as models send them."""

import json
from typing import Any

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import BaseModel

from toolcrib import Tool, Toolbox


class Pet(BaseModel):
    name: str
    age: int = 1


def find(
    q: str = "",
    limit: int = 20,
    ratio: float = 1.0,
    exact: bool = False,
    tags: list[int] | None = None,
    pet: Pet | None = None,
    since: int | None = 5,
    either: int | str = 0,
    extra: Any = None,
):
    return locals()


def _raw(**arguments):
    return arguments


TYPED = Tool(function=find)
RAW = Tool("find", function=_raw, parameters=TYPED.parameters)


@pytest.fixture(params=[TYPED, RAW], ids=["typed", "raw"])
def call(request, crib):
    box = crib.toolbox([request.param])
    return lambda arguments: box.call("find", arguments)


@pytest.mark.parametrize("nothing", ["", " \n", None, "null", {}, "```json\n{}\n```", '"{}"'])
def test_every_spelling_of_no_arguments_gives_the_defaults(call, nothing):
    assert call(nothing).data["limit"] == 20


@pytest.mark.parametrize(
    ("sent", "name", "expected"),
    [
        ('{"tags": "[1, 2]"}', "tags", [1, 2]),
        ('{"tags": ["1", 2.0]}', "tags", [1, 2]),
        ('{"limit": "7"}', "limit", 7),
        ('{"ratio": "0.5"}', "ratio", 0.5),
        ('{"exact": "True"}', "exact", True),
        ('```json\n{"q": "a```b"}\n```', "q", "a```b"),
        ('{"limit": null}', "limit", 20),
        ('{"since": null, "limit": null}', "since", None),
        ('{"q": "{\\"a\\": 1}", "limit": "1"}', "q", '{"a": 1}'),
        ('{"either": "7", "limit": "1"}', "either", "7"),
        ('{"extra": "[1]", "limit": "1"}', "extra", "[1]"),
    ],
)
def test_what_has_one_meaning_is_mended(call, sent, name, expected):
    assert repr(call(sent).value[name]) == repr(expected)


def test_an_object_sent_as_text_is_parsed(crib):
    sent = {"pet": json.dumps({"name": "Rex", "age": "3"})}
    assert crib.toolbox([find]).call("find", sent).value["pet"] == Pet(name="Rex", age=3)


@pytest.mark.parametrize(
    "sent",
    [
        '{"limit": true}',
        '{"limit": 1.5}',
        '{"limit": "seven"}',
        '{"exact": 1}',
        '{"exact": "yes"}',
        '{"q": 5}',
        '{"tags": "1, 2"}',
        '{"ratio": NaN}',
        '{"extra": Infinity}',
        "{'q': 'a'}",
        '{"q": "a"}{"q": "b"}',
        "[1]",
        b"\xff",
    ],
)
def test_nothing_is_guessed(call, sent):
    assert call(sent).error.kind == "invalid_arguments"


def test_text_cut_off_anywhere_is_incomplete(call):
    whole = '{"q": "first \\"half\\"", "tags": [10, 20], "exact": true}'
    for length in range(1, len(whole)):
        assert "incomplete" in call(whole[:length]).error.message, whole[:length]


def test_an_unknown_argument_is_named_with_the_valid_ones(call):
    message = call({"limt": 1}).error.message
    assert "unknown argument 'limt' (did you mean 'limit'?)" in message
    assert "q (string), limit (integer)" in message


def test_a_nested_fault_is_located(call):
    assert "pet" in call({"pet": {"age": 1}}).error.message
    assert "tags" in call({"tags": [1, "x"]}).error.message


def test_more_arguments_pass_only_where_they_are_invited(crib):
    closed = {"type": "object", "properties": {"a": {}}}
    box = crib.toolbox(
        [
            Tool("kwargs", function=_raw),
            Tool("open", function=_raw, parameters={**closed, "additionalProperties": True}),
            Tool("closed", function=_raw, parameters=closed),
        ]
    )
    assert [box.call(name, {"b": 1}).ok for name in box.tools] == [True, True, False]


def test_size_limit(call):
    room = 8 * 1024 * 1024 - len('{"q":""}')
    assert call('{"q":"%s"}' % ("x" * room)).ok
    for large in ("x" * (room + 1), "é" * (room // 2 + 1)):
        assert "8 MB" in call({"q": large}).error.message
    # Not even parsed: the text is no JSON.
    assert "8 MB" in call("x" * 9_000_000).error.message


def test_depth_limit(call):
    def nested(levels):
        return '{"extra":' + "[" * (levels - 1) + "]" * (levels - 1) + "}"

    assert call(nested(64)).ok
    assert call({"q": "[" * 500}).ok
    loop = []
    loop.append(loop)
    for deep in (nested(65), json.loads(nested(65)), nested(500_000), '{"extra":' + "[" * 10**6):
        assert "64 levels" in call(deep).error.message
    assert call({"extra": loop}).error.kind == "invalid_arguments"


values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(st.characters(), max_size=8),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(st.sampled_from(["name", "age", "x"]), inner, max_size=3)
        | inner.map(json.dumps)
    ),
    max_leaves=6,
)
objects = st.dictionaries(st.sampled_from([*TYPED.parameters["properties"], "?"]), values)
spliced = st.builds(
    lambda text, at, piece: text[:at] + piece + text[at:],
    objects.map(json.dumps),
    st.integers(0, 60),
    st.sampled_from(["", '"', "```", "\\", "\ud800", "\0", "1e999", "9" * 5000, "}", "\ufeff"]),
)
seeded = settings(derandomize=True, database=None, deadline=None, max_examples=300)


@seeded
@given(st.sampled_from([TYPED, RAW]), st.text(st.characters()) | spliced | objects | st.binary())
def test_no_arguments_make_call_raise(tool, sent):
    result = Toolbox([tool]).call("find", sent)
    assert result.ok or result.error.kind == "invalid_arguments", result.text
    result.text.encode()


texts = st.text(max_size=5) | st.sampled_from(["1", "true", "null", "[1]", "{}", "```json\n1```"])
valid = st.fixed_dictionaries(
    {},
    optional={
        "q": texts,
        "exact": st.booleans(),
        "tags": st.none() | st.lists(st.integers(), max_size=3),
        "since": st.none() | st.integers(),
        "either": st.integers() | texts,
        "extra": texts | st.lists(texts, max_size=2) | st.dictionaries(texts, st.none() | texts),
    },
)


@seeded
@given(st.sampled_from([TYPED, RAW]), valid, st.sampled_from([3, "3"]))
def test_mending_never_changes_valid_arguments(tool, arguments, limit):
    checked = tool.validate_inputs({**arguments, "limit": limit})
    assert repr({name: checked[name] for name in arguments}) == repr(arguments)
    assert checked["limit"] == 3


def test_a_unions_faults_are_one_phrase(crib):
    def get(params: dict[str, str | int | list[str | int]]): ...

    text = crib.toolbox([get]).call("get", {"params": {"d": None}}).text
    assert "params.d: Input should be a valid string, or a valid integer, or a valid array." in text
