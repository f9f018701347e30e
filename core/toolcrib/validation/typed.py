"""Arguments that are defined by annotations, or by a pydantic model."""

from __future__ import annotations

import re
import types
import typing
from abc import abstractmethod
from collections.abc import Iterator
from functools import cached_property, lru_cache
from typing import Annotated, Any, NotRequired

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, ValidationError
from pydantic.fields import FieldInfo
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaMode
from pydantic_core import to_json
from typing_extensions import TypedDict

from toolcrib.errors import DefinitionError, describe_exception
from toolcrib.validation.arguments import Arguments, Invalid, located, unknown_argument
from toolcrib.validation.docstrings import read_docstring
from toolcrib.validation.parsing import SHORT_TEXT, as_text
from toolcrib.validation.plain import is_plain
from toolcrib.validation.schemas import Schema, all_properties, copy_data, transform
from toolcrib.validation.signatures import EMPTY, Parameter, Signature, Unresolved

_PLAIN = frozenset({str, int, float, bool, type(None), list, dict})
# What pydantic puts in a path for the branch of a union.
_BRANCH = re.compile(r"str|int|float|bool|constrained-\w+|[\w-]+\[.*\]")
_DESCRIBABLE = "Use JSON types, dataclasses or pydantic models."


class _Untitled(GenerateJsonSchema):
    ignored_warning_kinds = {"skipped-choice", "non-serializable-default", "skipped-discriminator"}

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def sort(self, value: Any, parent_key: str | None = None) -> Any:
        return value


def schema_of(adapter: TypeAdapter[Any], mode: JsonSchemaMode = "validation") -> Schema:
    """A type's JSON Schema, without the titles that only repeat its names."""

    def untitle(node: Schema) -> Schema:
        node.pop("title", None)
        return node

    schema: Schema = transform(adapter.json_schema(schema_generator=_Untitled, mode=mode), untitle)
    return schema


def faults_in(error: ValidationError) -> Iterator[str]:
    """Each fault that pydantic found, without the value. A union's are given as one."""
    found: dict[tuple[str | int, ...], dict[str, None]] = {}
    for fault in error.errors(include_url=False, include_context=False, include_input=False):
        message = "missing, but required" if fault["type"] == "missing" else fault["msg"]
        path = fault["loc"]
        if fault["type"] not in ("missing", "extra_forbidden"):
            path = (*path[:1], *(part for part in path[1:] if not _BRANCH.fullmatch(str(part))))
        found.setdefault(path, {})[message] = None
    for path, (first, *others) in found.items():
        shortened = (other.removeprefix("Input should be ") for other in others)
        yield located(path, ", or ".join([first, *shortened]))


class _PydanticArguments(Arguments):
    _adapter: TypeAdapter[Any]
    _is_open: bool

    @abstractmethod
    def _values(self, validated: Any) -> dict[str, Any]: ...

    def check(self, data: dict[str, Any]) -> dict[str, Any]:
        if not self._is_open and not data.keys() <= self._names:
            raise Invalid(unknown_argument(n, self._names) for n in data if n not in self._names)
        text = to_json(data)
        try:
            return self._values(self._adapter.validator.validate_json(text, strict=True))
        except ValidationError as error:
            faults = Invalid(faults_in(error))
        # Strict mode refuses some input that the schema invites, such as a date that reaches
        # its field through a "before" validator. What the model was shown has the last word.
        if self._published.accepts(data):
            try:
                return self._values(self._adapter.validator.validate_json(text))
            except ValidationError as error:
                faults = Invalid(faults_in(error))
        raise faults

    @cached_property
    def makes_up_defaults(self) -> bool:
        waiting: list[Any] = [self._adapter.core_schema]
        seen = set()
        for node in waiting:
            if isinstance(node, dict | list | tuple) and id(node) not in seen:
                seen.add(id(node))
                if isinstance(node, dict) and node.get("type") == "default":
                    if node.get("default_factory", list) not in (list, dict, set, tuple, str):
                        return True
                waiting += node.values() if isinstance(node, dict) else node
        return False

    @cached_property
    def _names(self) -> set[str]:
        return set(all_properties(self.schema))

    @cached_property
    def _published(self) -> Any:
        from toolcrib.validation.raw import SchemaCheck

        try:
            return SchemaCheck(self.schema)
        except DefinitionError:  # A pattern that only Python's own engine can read.
            return SchemaCheck({"not": {}})


class SignatureArguments(_PydanticArguments):
    """Checks arguments against a function's annotations."""

    def __init__(self, signature: Signature, docstrings: tuple[str, ...]) -> None:
        self._signature = signature
        self._docstrings = docstrings
        self._is_open = signature.takes_any_keyword
        self._is_plain = all(map(is_plain, signature.parameters))
        if not self._is_plain:  # Only then can building it find a fault to report.
            self._adapter = self._adapt(signature.parameters)

    @cached_property
    def _adapter(self) -> TypeAdapter[Any]:  # type: ignore[override]
        return self._adapt(self._signature.parameters)

    @cached_property
    def _validate_json(self) -> Any:
        return self._adapter.validator.validate_json

    def validate(self, given: Any) -> dict[str, Any]:
        kind = type(given)
        text = given if kind is str and len(given) < SHORT_TEXT else as_text(given)
        try:
            if kind is dict and not _PLAIN.issuperset(map(type, given.values())):
                # Objects from a Python caller arrive as they are, not as copies through JSON.
                return self._adapter.validator.validate_python(given, strict=True)  # type: ignore[no-any-return]
            # pydantic's parser would let these two into an untyped argument.
            if "NaN" not in text and "Infinity" not in text:
                return self._validate_json(text, strict=True)  # type: ignore[no-any-return]
        except ValidationError:
            pass
        return super().validate(text)

    def _values(self, validated: Any) -> dict[str, Any]:
        values: dict[str, Any] = validated
        return values

    def _adapt(self, parameters: list[Parameter], describe: bool = False) -> TypeAdapter[Any]:
        fields = {parameter.name: _field(parameter) for parameter in parameters}
        define: Any = TypedDict
        shape = define("Arguments", fields)
        extra: Any = "allow" if self._is_open else "forbid"
        shape.__pydantic_config__ = ConfigDict(extra=extra, allow_inf_nan=False)
        try:
            adapter: TypeAdapter[Any] = TypeAdapter(shape)
            if not adapter.pydantic_complete:
                adapter.rebuild()
            if describe:
                schema_of(adapter)
        except Exception as error:
            raise self._blame(parameters, error) from None
        return adapter

    def _blame(self, parameters: list[Parameter], error: Exception) -> DefinitionError:
        if len(parameters) > 1:
            for parameter in parameters:
                self._adapt([parameter], describe=True)
        names = ", ".join(repr(parameter.name) for parameter in parameters)
        cause = str(error).partition("\n")[0].partition(". ")[0]
        return DefinitionError(f"parameter {names} has no JSON Schema ({cause}). {_DESCRIBABLE}")

    @cached_property
    def schema(self) -> Schema:
        try:
            schema = self._plain_schema() if self._is_plain else schema_of(self._adapter)
        except Exception as error:
            raise self._blame(self._signature.parameters, error) from None
        documented: dict[str, str] = {}
        for docstring in self._docstrings:
            documented.update(read_docstring(docstring).parameters)
        for name, annotation, _ in self._signature.parameters:
            description = _bare_description(annotation) or documented.get(name)
            if description and name in schema["properties"]:
                schema["properties"][name].setdefault("description", description)
        return {"type": "object", **schema}

    def _plain_schema(self) -> Schema:
        properties, required = {}, []
        for name, annotation, default in self._signature.parameters:
            bare = annotation.__origin__ if hasattr(annotation, "__metadata__") else annotation
            # Unions and literals that differ only in order are equal, but their reprs are not.
            properties[name] = copy_data(_type_schema(bare, default is None, repr(bare)))
            if default is EMPTY:
                required.append(name)
            else:
                properties[name]["default"] = default
        needed = {"required": required} if required else {}
        return {"properties": properties, **needed, "additionalProperties": self._is_open}


@lru_cache(maxsize=1024)
def _type_schema(annotation: Any, or_none: bool, spelling: str) -> Schema:
    return schema_of(TypeAdapter(_or_none(annotation) if or_none else annotation))


def _field(parameter: Parameter) -> Any:
    name, annotation, default = parameter
    if isinstance(annotation, Unresolved):
        raise DefinitionError(
            f"the annotation of parameter {name!r} cannot be resolved "
            f"({describe_exception(annotation.cause)}). Import or define it at module level."
        )
    if default is EMPTY:
        return annotation
    if isinstance(default, FieldInfo):
        return Annotated[annotation, default]
    if default is None and typing.get_origin(annotation) is Annotated:
        annotation = Annotated[(_or_none(annotation.__origin__), *annotation.__metadata__)]
    elif default is None:
        annotation = _or_none(annotation)
    return NotRequired[Annotated[annotation, Field(default=default)]]


def _or_none(annotation: Any) -> Any:
    return annotation if annotation is Any else typing.Optional[annotation]  # noqa: UP045


def _bare_description(annotation: Any) -> str | None:
    origin = typing.get_origin(annotation)
    if origin in (typing.Union, types.UnionType):
        return next(filter(None, map(_bare_description, typing.get_args(annotation))), None)
    notes = annotation.__metadata__ if origin is Annotated else ()
    return next((note for note in reversed(notes) if isinstance(note, str)), None)


class ModelArguments(_PydanticArguments):
    """Checks arguments against a model, and gives its fields."""

    def __init__(self, model: type[BaseModel]) -> None:
        if not (isinstance(model, type) and issubclass(model, BaseModel)):
            raise DefinitionError("function_input must be a pydantic model class.")
        self._adapter = TypeAdapter(model)
        self._is_open = model.model_config.get("extra") == "allow"

    def _values(self, validated: Any) -> dict[str, Any]:
        return dict(validated)

    @cached_property
    def schema(self) -> Schema:
        try:
            schema = schema_of(self._adapter)
        except Exception as error:
            cause = str(error).partition("\n")[0]
            raise DefinitionError(
                f"its model has no JSON Schema ({cause}). {_DESCRIBABLE}"
            ) from None
        return {"type": "object", **schema}
