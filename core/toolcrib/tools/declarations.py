"""The parts of a tool that is declared rather than read from a signature."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from toolcrib.validation.schemas import Schema, all_properties, allowed_types, copy_data

_SCHEMA_TYPES = {
    "str": "string",
    "int": "integer",
    "float": "number",
    "bool": "boolean",
    "array": "array",
    "object": "object",
    "any": None,
}
_ARG_TYPES = {schema_type: name for name, schema_type in _SCHEMA_TYPES.items()}


@dataclass(frozen=True)
class Arg:
    """One declared argument.

    Attributes:
        type: `str`, `int`, `float`, `bool`, `array`, `object` or `any`.
        default: Filled in when the argument is left out.
        options: The allowed values; for an array, the allowed items.
    """

    name: str
    description: str = ""
    type: str = "str"
    required: bool = False
    default: Any = None
    options: Sequence[Any] | None = None

    def __post_init__(self) -> None:
        if self.type not in _SCHEMA_TYPES:
            types = ", ".join(_SCHEMA_TYPES)
            raise ValueError(f"Arg {self.name!r} has type {self.type!r}. Use one of: {types}.")


@dataclass(frozen=True)
class Source:
    """Where a declared tool came from. It is kept as `Tool.origin`, and changes nothing."""

    id: str | None = None
    url: str | None = None


@dataclass(frozen=True)
class Volume:
    """A named volume or a host folder (`name`), mounted in a container at `path`."""

    name: str
    path: str


@dataclass(frozen=True)
class FileSpec:
    """A file placed in a container: the text `content`, or a copy of the host's `source`."""

    destination: str
    source: str | None = None
    content: str | None = None

    def __post_init__(self) -> None:
        if (self.source is None) == (self.content is None):
            raise ValueError(f"FileSpec {self.destination!r} needs one of source and content.")


def schema_from_args(args: Iterable[Arg]) -> Schema:
    properties: Schema = {}
    required = []
    for arg in args:
        if arg.name in properties:
            raise ValueError(f"Arg {arg.name!r} is declared twice. Remove one.")
        definition = properties[arg.name] = {}
        if kind := _SCHEMA_TYPES[arg.type]:
            definition["type"] = kind
        if arg.description:
            definition["description"] = arg.description
        if arg.options:
            choices = {"enum": list(arg.options)}
            definition.update({"items": choices} if kind == "array" else choices)
        if arg.default is not None:
            definition["default"] = copy_data(arg.default)
        if arg.required:
            required.append(arg.name)
    schema = {"type": "object", "properties": properties, "additionalProperties": False}
    return {**schema, "required": required} if required else schema


def args_from_schema(schema: Schema) -> tuple[Arg, ...]:
    args = []
    for name, definition in all_properties(schema).items():
        types = allowed_types(definition, schema) - {"null"}
        types -= {"integer"} if "number" in types else set()
        details = definition if isinstance(definition, dict) else {}
        args.append(
            Arg(
                name,
                details.get("description", ""),
                _ARG_TYPES[next(iter(types))] if len(types) == 1 else "any",
                name in schema.get("required", ()),
                details.get("default"),
                details.get("enum"),
            )
        )
    return tuple(args)
