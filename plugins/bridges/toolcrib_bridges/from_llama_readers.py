"""LlamaIndex's readers, as tools that return their documents."""

from __future__ import annotations

import copy
import inspect
import logging
import os
import re
import typing
from collections.abc import Callable, Iterator
from pathlib import Path, PurePath
from types import SimpleNamespace, UnionType
from typing import Any

from llama_index.core.readers import SimpleDirectoryReader
from llama_index.core.readers.base import BaseReader
from llama_index.core.schema import BaseNode
from pydantic import PydanticUserError, TypeAdapter

from toolcrib import Tool, ToolContext, ToolError
from toolcrib.support import refuse_open_database

# What file readers call their path, when they annotate it as a plain string.
_PATH_NAMES = ("file", "input_file")
_CONTEXT = inspect.Parameter(
    "_toolcrib_context", inspect.Parameter.KEYWORD_ONLY, annotation=ToolContext
)


def adapt_reader(reader: BaseReader) -> Tool:
    cls = type(reader)
    load = _loader(reader)
    parameters = list(_parameters(load))
    paths = {p.name for p in parameters if p.name in _PATH_NAMES or _has_path(p.annotation)}

    def read(_toolcrib_context: ToolContext, **arguments: Any) -> Any:
        for name in paths.intersection(arguments):
            arguments[name] = _confined(arguments[name], _toolcrib_context)
        documents: Any = _loader(_without_open_databases(reader))(**arguments)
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


def _loader(reader: BaseReader) -> Callable[..., Any]:
    is_lazy = type(reader).load_data is BaseReader.load_data
    return reader.lazy_load_data if is_lazy else reader.load_data


def _without_open_databases(reader: BaseReader) -> BaseReader:
    """A folder's reader, less the files that it must not open."""
    if not isinstance(reader, SimpleDirectoryReader):
        return reader
    unsafe = set(filter(_is_open_database, reader.input_files))
    if not unsafe:
        return reader
    warning = "%s left out the files of a database that is open: %s"
    names = ", ".join(sorted(file.name for file in unsafe))
    logging.getLogger("toolcrib.bridges").warning(warning, type(reader).__name__, names)
    narrowed = copy.copy(reader)
    narrowed.input_files = [file for file in reader.input_files if file not in unsafe]
    return narrowed


def _is_open_database(path: str | PurePath) -> bool:
    """Whether closing the file could drop SQLite's locks on it, which are the whole process's."""
    try:
        refuse_open_database(os.path.realpath(path))
    except ToolError:
        return True
    return False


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
        return str(_readable(context.path(value)))
    return _readable(context.path(value)) if isinstance(value, PurePath) else value


def _readable(path: Path) -> Path:
    for file in path.rglob("*") if path.is_dir() else [path]:
        if _is_open_database(file):
            raise ToolError(
                f"{file.name!r} belongs to a database that a program has open, and this reader "
                "could corrupt it. Read other files, or query the database with SQL.",
                "denied",
            )
    return path
