"""The Berkeley function-calling definitions, and the JSON Schema test suite."""

import json
import re
import socket

import jsonschema
import pytest

from tests.core.helpers import FORMATS
from tests.core.wire import check_definitions, definitions_in, parameters_in
from tests.outside import data_folder
from toolcrib import Tool, Toolbox

CATEGORIES = {"simple_python": 400, "parallel": 540, "live_simple": 258}
TYPES = {"dict": "object", "float": "number", "tuple": "array"}


def as_json_schema(node):
    node = dict(node)
    if (kind := node.pop("type")) != "any":
        node["type"] = TYPES.get(kind, kind)
    if "properties" in node:
        node["properties"] = {name: as_json_schema(p) for name, p in node["properties"].items()}
    return {**node, "items": as_json_schema(node["items"])} if "items" in node else node


def first_accepted(value):
    if isinstance(value, list):
        return [first_accepted(item) for item in value]
    if not isinstance(value, dict):
        return value
    choices = {k: v if isinstance(v, list) else [v] for k, v in value.items()}
    given = {name: [v for v in accepted if v != ""] for name, accepted in choices.items()}
    return {name: first_accepted(accepted[0]) for name, accepted in given.items() if accepted}


def bfcl(category):
    folder, name = data_folder("bfcl"), f"BFCL_v4_{category}.json"
    lines = [
        (f / name).read_text("utf-8").splitlines() for f in (folder, folder / "possible_answer")
    ]
    for case, answer in zip(*lines, strict=True):
        (found,) = json.loads(case)["function"]
        schema = as_json_schema(found["parameters"])
        tool = Tool(found["name"], found["description"], function=dict, parameters=schema)
        yield tool, [first_accepted(c[tool.name]) for c in json.loads(answer)["ground_truth"]]


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("category", CATEGORIES)
def test_bfcl_definitions_export(category, format):
    for tool, _ in bfcl(category):
        box = Toolbox([tool])
        for strict in (False, True):
            exported = box.schemas(format, strict)
            check_definitions(exported, format)
            wire = definitions_in(exported, format)[0]["name"]
            assert re.fullmatch(r"[A-Za-z_][A-Za-z0-9_-]{0,63}", wire) and wire in box
            properties = parameters_in(exported, format)["properties"]
            assert len(properties) == len(tool.parameters["properties"])


def leaves(data, path=()):
    if isinstance(data, dict | list) and data:
        for key, item in data.items() if isinstance(data, dict) else enumerate(data):
            yield from leaves(item, (*path, key))
    else:
        yield path, data


@pytest.mark.parametrize("category", CATEGORIES)
def test_bfcl_calls_get_an_independent_validators_verdict(category):
    seen = 0
    for tool, calls in bfcl(category):
        box = Toolbox([tool])
        independent = jsonschema.Draft202012Validator(tool.parameters)
        for sent in calls:
            seen += 1
            result = box.call(next(iter(box.offered)), json.dumps(sent))
            if not sent.keys() <= tool.parameters["properties"].keys():
                assert "unknown argument" in result.error.message
            elif independent.is_valid(sent):
                assert {name: result.value[name] for name in sent} == sent
            elif result.ok:  # Mended, which only text and null can be.
                independent.validate(result.value)
                kept = dict(leaves(result.value))
                changed = [v for path, v in leaves(sent) if kept.get(path, ...) != v]
                assert changed and all(v is None or isinstance(v, str) for v in changed)
            else:
                assert result.error.kind == "invalid_arguments"
    assert seen == CATEGORIES[category]


def as_argument(schema):
    """An `$id` keeps the schema's own `#` references pointing at it."""
    if isinstance(schema, dict):
        schema = {"$id": "https://toolcrib.test/value", **schema}
    return {"type": "object", "properties": {"value": schema}, "required": ["value"]}


def test_raw_schemas_agree_with_the_json_schema_suite():
    checked, mended, unresolved = 0, 0, set()
    for file in sorted(data_folder("json-schema").rglob("*.json")):
        for group in json.loads(file.read_text("utf-8")):
            if file.stem == "vocabulary":  # Its meta-schemas are remote.
                continue
            tool = Tool("t", function=dict, parameters=as_argument(group["schema"]))
            box = Toolbox([tool])
            for case in group["tests"]:
                result = box.call("t", json.dumps({"value": case["data"]}))
                where = (file.name, group["description"], case["description"], result.text)
                if not result.ok and result.error.kind == "not_configured":
                    assert "never fetched" in result.text, where
                    unresolved.add(file.stem)
                    continue
                checked += 1
                if case["valid"]:
                    assert result.value == {"value": case["data"]}, where
                elif result.ok:
                    mended += 1
                    assert json.dumps(result.value["value"]) != json.dumps(case["data"]), where
                else:
                    assert result.error.kind == "invalid_arguments", where
    assert unresolved == {"refRemote", "dynamicRef"}
    assert checked > 1200 and mended < 10


def test_no_reference_is_ever_fetched(crib, tmp_path):
    (tmp_path / "s.json").write_text('{"type": "integer"}')
    with socket.create_server(("127.0.0.1", 0)) as server:
        url = f"http://127.0.0.1:{server.getsockname()[1]}/s.json"
        for reference in (url, (tmp_path / "s.json").as_uri()):
            schema = {"type": "object", "properties": {"a": {"$ref": reference}}}
            box = crib.toolbox([Tool("t", function=dict, parameters=schema)])
            for format in FORMATS:
                box.schemas(format, strict=True)
            assert "never fetched" in box.call("t", {"a": 1}).error.message
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()
