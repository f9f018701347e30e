"""LlamaIndex's readers, as tools that return their documents."""

from __future__ import annotations

import inspect
import re
import typing
from collections.abc import Callable, Iterator
from pathlib import PurePath
from types import SimpleNamespace, UnionType
from typing import Any

from llama_index.core.readers.base import BaseReader
from llama_index.core.schema import BaseNode
from pydantic import PydanticUserError, TypeAdapter

from toolcrib import Tool, ToolContext

# What file readers call their path, when they annotate it as a plain string.
_PATH_NAMES = ("file", "input_file")
_CONTEXT = inspect.Parameter(
    "_toolcrib_context", inspect.Parameter.KEYWORD_ONLY, annotation=ToolContext
)


def adapt_reader(reader: BaseReader) -> Tool:
    cls = type(reader)
    load = reader.lazy_load_data if cls.load_data is BaseReader.load_data else reader.load_data
    parameters = list(_parameters(load))
    paths = {p.name for p in parameters if p.name in _PATH_NAMES or _has_path(p.annotation)}

    def read(_toolcrib_context: ToolContext, **arguments: Any) -> Any:
        for name in paths.intersection(arguments):
            arguments[name] = _confined(arguments[name], _toolcrib_context)
        documents: Any = load(**arguments)
        return [
            document_data(d)
            for d in ([documents] if isinstance(documents, BaseNode) else documents)
        ]

    vars(read)["__signature__"] = inspect.Signature([_CONTEXT, *parameters])
    read.__doc__ = load.__doc__  # For the arguments' descriptions.
    name = re.sub(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", "_", cls.__name__).lower()
    summaries = [
        inspect.cleandoc(holder.__doc__ or "").partition("\n\n")[0] for holder in (cls, load)
    ]
    description = " ".join(" ".join([*summaries, "Returns a list of documents."]).split())
    return Tool(name, description, function=read)


def document_data(node: BaseNode) -> dict[str, Any]:
    """What LlamaIndex would show a model of a document."""
    hidden = node.excluded_llm_metadata_keys
    metadata = {key: value for key, value in node.metadata.items() if key not in hidden}
    return {"text": node.get_content(), "metadata": metadata}


def _parameters(load: Callable[..., Any]) -> Iterator[inspect.Parameter]:
    """The named parameters, less optional ones that JSON cannot express, such as `fs`."""
    scope = getattr(inspect.unwrap(load), "__globals__", {})
    for parameter in inspect.signature(load).parameters.values():
        if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            continue
        annotation = Any if parameter.annotation is parameter.empty else parameter.annotation
        try:
            holder = SimpleNamespace(__annotations__={"value": annotation})
            annotation = typing.get_type_hints(holder, scope, include_extras=True)["value"]
            annotation = _expressible(annotation)
        except (NameError, TypeError):
            if parameter.default is not parameter.empty:
                continue
        yield parameter.replace(kind=parameter.KEYWORD_ONLY, annotation=annotation)


def _expressible(annotation: Any) -> Any:
    """The annotation, less the members of a union that have no JSON form."""
    is_union = typing.get_origin(annotation) in (typing.Union, UnionType)
    kept = [
        m for m in (typing.get_args(annotation) if is_union else [annotation]) if _has_schema(m)
    ]
    if not set(kept) - {type(None)}:
        raise TypeError(annotation)
    return typing.Union[tuple(kept)]  # noqa: UP007


def _has_schema(annotation: Any) -> bool:
    try:
        TypeAdapter(annotation).json_schema()
    except PydanticUserError:
        return False
    return True


def _has_path(annotation: Any) -> bool:
    if isinstance(annotation, type) and issubclass(annotation, PurePath):
        return True
    return any(map(_has_path, typing.get_args(annotation)))


def _confined(value: Any, context: ToolContext) -> Any:
    if isinstance(value, list | tuple | set):
        return type(value)(_confined(item, context) for item in value)
    if isinstance(value, str):
        return str(context.path(value))
    return context.path(value) if isinstance(value, PurePath) else value
