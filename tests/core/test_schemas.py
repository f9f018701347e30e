"""From signatures, docstrings and models to JSON Schema."""

import json
import socket
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from enum import Enum
from pathlib import Path
from typing import Annotated, Any, Literal
from uuid import UUID

import jsonschema
import pytest
from pydantic import BaseModel, Field

from tests.core import postponed
from tests.core.helpers import FORMATS
from tests.core.wire import parameters_in
from toolcrib import Arg, Tool, ToolContext


class Folder(BaseModel):
    name: str
    subfolders: list["Folder"]


@pytest.mark.parametrize("strict", [False, True])
@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize(
    "name", ["title", "default", "type", "properties", "required", "items", "const", "format"]
)
def test_a_parameter_may_be_named_like_a_keyword(crib, format, strict, name):
    module = {}
    exec(f"def note({name}: str, body: str): return {name}", module)
    box = crib.toolbox([module["note"]])
    schema = parameters_in(box.schemas(format, strict), format)
    assert schema["properties"] == {name: {"type": "string"}, "body": {"type": "string"}}
    assert schema["required"] == [name, "body"]


def test_postponed_annotations_give_the_same_schema_and_values(crib):
    def ship(path: Path, size: Literal["s", "m"], box: postponed.Box, context: ToolContext): ...

    assert Tool(function=postponed.ship).parameters == Tool(function=ship).parameters
    result = crib.toolbox([postponed.ship]).call(
        "ship", {"path": "a", "size": "s", "box": {"weight": 1}}
    )
    assert result.value == [Path("a"), "s", postponed.Box(weight=1)]
    with pytest.raises(ValueError, match=r"'lost'.*'where'.*Nowhere"):
        _ = Tool(function=postponed.lost).parameters


@pytest.mark.parametrize(
    "name",
    [
        "config",
        "self",
        "cls",
        "name",
        "arguments",
        "key",
        "context",
        "tool",
        "args",
        "kwargs",
        "model_config",
        "schema",
        "json",
        "_hidden",
        "values",
        "function",
    ],
)
def test_no_argument_name_collides_with_the_plumbing(crib, name):
    module = {}
    exec(f"def load({name}: str): return {name}", module)
    box = crib.toolbox([module["load"]])
    assert box.call("load", {name: "dev.toml"}).value == "dev.toml"
    assert box.call("load", {name: "dev.toml"}, key="k").value == "dev.toml"
    assert box["load"](**{name: "dev.toml"}) == "dev.toml"


@pytest.mark.parametrize(
    "section",
    [
        "Args:\n    town: Where to\n        stay.",
        "Parameters\n----------\ntown : str\n    Where to\n    stay.",
        ":param town: Where to\n    stay.",
    ],
)
def test_descriptions_bounds_and_defaults_reach_the_schema(section):
    def rent(
        town: str,
        nights: Annotated[int, Field(le=14, description="Stay length")] = 2,
        pets: Annotated[bool, "Bring the dog"] = False,
    ): ...

    rent.__doc__ = f"Rent a flat.\n\nIt may be noisy.\n\n{section}"
    tool = Tool(function=rent)
    assert tool.description == "Rent a flat.\n\nIt may be noisy."
    assert tool.parameters["required"] == ["town"]
    assert tool.parameters["properties"] == {
        "town": {"type": "string", "description": "Where to stay."},
        "nights": {"type": "integer", "maximum": 14, "default": 2, "description": "Stay length"},
        "pets": {"type": "boolean", "default": False, "description": "Bring the dog"},
    }


@pytest.mark.parametrize("strict", [False, True])
@pytest.mark.parametrize("format", FORMATS)
def test_a_recursive_model_is_exported_in_every_format_and_can_be_called(
    crib, caplog, format, strict
):
    def walk(folder: Folder):
        return folder.subfolders[0].name

    box = crib.toolbox([walk])
    schema = parameters_in(box.schemas(format, strict), format)
    tree = {"folder": {"name": "a", "subfolders": [{"name": "b", "subfolders": []}]}}
    jsonschema.validate(tree, schema)
    assert box.call("walk", tree).value == "b"
    cannot = format == "gemini" or (strict and format in ("anthropic", "bedrock"))
    assert ("'walk'" in caplog.text) == cannot


def test_rich_types_reach_the_function_as_themselves(crib):
    class Colour(Enum):
        RED = "red"

    @dataclass
    class Point:
        x: float

    def paint(c: Colour, p: Point, day: date, n: Decimal, id: UUID, tags: set[int], /, *, z=None):
        return c, p, day, n, id, tags, z

    sent = {"c": "red", "p": {"x": 1}, "day": "2024-02-29", "n": "0.10", "tags": [1]}
    sent["id"] = str(UUID(int=1))
    expected = (Colour.RED, Point(1), date(2024, 2, 29), Decimal("0.10"), UUID(int=1), {1}, None)
    box = crib.toolbox([paint])
    assert box.call("paint", sent).value == box.call("paint", json.dumps(sent)).value == expected


def test_a_type_with_no_schema_names_the_tool_and_the_parameter(crib):
    def listen(port: int, sock: socket.socket): ...

    box = crib.toolbox([listen])
    with pytest.raises(ValueError, match=r"'listen'.*parameter 'sock'"):
        box.schemas("openai")
    assert box.call("listen").error.kind == "not_configured"


def test_a_mutable_default_is_fresh_on_each_call(crib):
    def grow(items: list[int] = []):  # noqa: B006
        items.append(1)
        return len(items)

    box = crib.toolbox([grow])
    assert [box.call("grow").value, box.call("grow").value] == [1, 1]


@pytest.mark.parametrize("default", ["", " = None", " = 'a'", " = 1.5", " = False"])
@pytest.mark.parametrize(
    "annotation",
    [
        *("str", "float", "Any", "dict", "list[str] | None", "dict[str, list[int]]"),
        *("int | str", "str | int", "Literal[1, 'a']", "Literal['a', 1]", "Literal[True]"),
        *("Annotated[bool, 'Described']", "Annotated[int, 'Described'] | None"),
    ],
)
def test_a_parameter_has_one_schema_whatever_stands_beside_it(annotation, default):
    made = {"Any": Any, "Literal": Literal, "Annotated": Annotated, "Path": Path}
    exec(f"def alone(x: {annotation}{default}): ...", made)
    exec(f"def beside(x: {annotation}{default}, y: Path = Path()): ...", made)
    beside = Tool(function=made["beside"]).parameters
    del beside["properties"]["y"]
    assert Tool(function=made["alone"]).parameters == beside


def test_an_argument_may_share_the_name_of_the_context(crib):
    def forward(context: ToolContext, /, **given):
        return [bool(context.call_id), given]

    def clash(context: ToolContext, **given): ...

    args = [Arg("context", "The surrounding text.")]
    box = crib.toolbox([Tool(function=function, args=args) for function in (forward, clash)])
    assert box["forward"](context="x") == [True, {"context": "x"}]
    assert "positional-only" in box.call("clash", {"context": "x"}).text
