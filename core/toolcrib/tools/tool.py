"""`Tool`: the one kind of definition that every way of writing a tool leads to."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, NoReturn

from toolcrib.errors import ArgumentsError
from toolcrib.support.masking import Masker
from toolcrib.tools.names import DEFAULT_SOURCE, bare_name, matches, name_from_class, wire_names
from toolcrib.tools.spec import DEFINE_ARGUMENTS, DEFINE_OUTPUT, ToolSpec
from toolcrib.validation.docstrings import read_docstring
from toolcrib.validation.schemas import Schema, copy_data
from toolcrib.validation.signatures import named_layer

if TYPE_CHECKING:
    import builtins

    from pydantic import BaseModel

    from toolcrib.tools.declarations import Arg, FileSpec, Source, Volume


class Tool:
    """An immutable definition of a tool. It holds no state, and builds its schema on first use.

    Its arguments come from one of `args`, `parameters` and `function_input`, or else from the
    signature of `function`.

    Args:
        name: By default, the function's.
        description: What the model reads; by default, the function's docstring. `desc` is
            another spelling.
        function: Any callable, sync or async.
        args: Declared arguments.
        parameters: The arguments as a JSON Schema.
        function_input: The arguments as a pydantic model. The function takes its fields, or
            the model itself as its one parameter.
        function_output: A pydantic model for the result. A bare value fills a one-field model.
        output_schema: A JSON Schema for the result.
        default_params: Keywords for the function that the model neither sees nor sets.
        risk: 0 harmless; 1 side effects or exposure; 2 destructive, or arbitrary code.
            Undeclared is 1, and 2 for a script.
        read_only: It changes nothing, so it runs in `plan` mode, and beside other such calls.
        timeout: Seconds to wait for it.
        env: Environment variables that its child processes get, if they are set.
        secrets: Variables that it needs, named in either case. Their values are masked.
        requirements: Packages that it needs. Having any selects the `venv` runner.
        runner: Where it runs. Declaring `inline` ties it to the calling process.
        delegates: It only calls other tools of its toolbox, which are judged in its place.
        examples: Valid arguments, each a dict, for documentation and checks.
        type: `docker` selects the `container` runner; `python` changes nothing.
        image: A container image. Having one selects the `container` runner.
        content: A script, in place of a function.
        with_volumes: What to mount in the container.
        with_files: Files to place in the container.
        source: The source that selectors know it by. A `Source` is kept as `origin` instead.
        owner: The class that `function` is a method of, which each toolbox instantiates; or
            the instance that it is bound to.
        stateful: Whether the owner keeps state between calls.
        preview: A function that tells an approver what a call would do, such as with a diff. It
            takes the tool's arguments, and must change nothing. An approval is void if its text
            has changed by the time that the call runs.
    """

    name: str
    function: Callable[..., Any] | None
    function_input: builtins.type[BaseModel] | None
    function_output: builtins.type[BaseModel] | None
    risk: int
    read_only: bool
    timeout: float | None
    env: tuple[str, ...]
    secrets: tuple[str, ...]
    requirements: tuple[str, ...]
    runner: str
    delegates: bool
    examples: tuple[Mapping[str, Any], ...]
    type: str | None
    image: str | None
    content: str | None
    with_volumes: tuple[Volume, ...]
    with_files: tuple[FileSpec, ...]
    source: str
    origin: Source | None
    owner: Any
    stateful: bool
    preview: Callable[..., Any] | None
    _spec: ToolSpec

    def __init__(
        self,
        name: str | None = None,
        description: str | None = None,
        *,
        desc: str | None = None,
        function: Callable[..., Any] | None = None,
        args: Sequence[Arg] | None = None,
        parameters: Mapping[str, Any] | None = None,
        function_input: Any = None,
        function_output: Any = None,
        output_schema: Mapping[str, Any] | None = None,
        default_params: Mapping[str, Any] | None = None,
        risk: int | None = None,
        read_only: bool = False,
        timeout: float | None = None,
        env: Iterable[str] = (),
        secrets: Iterable[str] = (),
        requirements: Iterable[str] = (),
        runner: str | None = None,
        delegates: bool = False,
        examples: Iterable[Mapping[str, Any]] = (),
        type: str | None = None,
        image: str | None = None,
        content: str | None = None,
        with_volumes: Iterable[Volume] = (),
        with_files: Iterable[FileSpec] = (),
        source: str | Source | None = None,
        owner: Any = None,
        stateful: bool = False,
        preview: Callable[..., Any] | None = None,
    ) -> None:
        given = dict(locals())
        del given["self"], given["desc"]
        given["description"] = desc if description is None else description
        if name is None and function is not None:
            given["name"] = _name_of(function)
        _check(given)
        for field in ("env", "secrets", "requirements", "examples", "with_volumes", "with_files"):
            given[field] = tuple(given[field])
        if args is not None:
            given["args"] = tuple(args)
        fields = {**given, "_spec": ToolSpec(given)}
        for computed in ("description", "args", "parameters", "output_schema", "default_params"):
            del fields[computed]
        if risk is None:
            fields["risk"] = 1 if content is None else 2
        if runner is None:
            isolated = "venv" if given["requirements"] else "inline"
            fields["runner"] = "container" if image or type == "docker" else isolated
        fields["origin"] = None if isinstance(source, str) else source
        fields["source"] = source if isinstance(source, str) else DEFAULT_SOURCE
        self.__dict__.update(fields)

    def replace(self, **changes: Any) -> Tool:
        """A copy with some of the constructor's arguments changed."""
        given = dict(self._spec.given)
        for alternatives in (DEFINE_ARGUMENTS, DEFINE_OUTPUT):
            if not changes.keys().isdisjoint(alternatives):
                given.update(dict.fromkeys(alternatives))
        copy = object.__new__(type(self))
        Tool.__init__(copy, **{**given, **changes})
        vars(copy)["origin"] = copy.origin or self.origin
        spec_of(copy).inherit(self._spec, changed=changes.keys())
        return copy

    def matches(self, selector: str) -> bool:
        """Whether a selector, such as `files:*`, covers this tool as a `deny` rule would.

        A copy that a `use` setting made is also covered by the name of its original.
        """
        original = self._spec.copy_of
        return matches(selector, self.source, bare_name(self.source, self.name)) or (
            original is not None and matches(selector, self.source, original)
        )

    @cached_property
    def description(self) -> str:
        """What the model reads about the tool."""
        if self._spec.given["description"] is not None:
            return str(self._spec.given["description"])
        return read_docstring(next(iter(self._spec.docstrings()), None)).description

    @property
    def parameters(self) -> Schema:
        """A copy of the arguments' JSON Schema."""
        schema: Schema = copy_data(self._spec.schema)
        return schema

    @property
    def output_schema(self) -> Schema | None:
        """A copy of the result's JSON Schema, if it declares one."""
        schema: Schema | None = copy_data(self._spec.output and self._spec.output.schema)
        return schema

    @cached_property
    def args(self) -> tuple[Arg, ...]:
        """The arguments, as declared or as read from the schema."""
        from toolcrib.tools.declarations import args_from_schema

        declared: tuple[Arg, ...] | None = self._spec.given["args"]
        return args_from_schema(self._spec.schema) if declared is None else declared

    def validate_inputs(self, inputs: Mapping[str, Any] | str) -> dict[str, Any]:
        """Check and mend arguments as a call would, and fill in the defaults.

        Raises:
            ValueError: Naming each argument that is wrong.
        """
        arguments = self._spec.arguments
        try:
            return arguments.validate(inputs)
        except ArgumentsError as error:
            raise ArgumentsError(f"Invalid arguments for {self.name}: {error}") from None

    def to_dict(self) -> dict[str, Any]:
        """The definition as an OpenAI function tool."""
        masker = Masker(os.environ)
        masker.watch(self.secrets, self.env)
        function = {
            "name": wire_names([self.name])[self.name],
            "description": masker.text(self.description),
            "parameters": masker.definitions(self._spec.schema),
        }
        return {"type": "function", "function": function}

    def __repr__(self) -> str:
        return f"<Tool {self.source}:{self.name}>"

    def __setattr__(self, name: str, value: object) -> NoReturn:
        raise AttributeError(f"A Tool is immutable. Use tool.replace({name}=...).")


def spec_of(tool: Tool) -> ToolSpec:
    """What the core knows about a tool, beyond its public attributes."""
    return tool._spec  # noqa: SLF001


class FunctionTool(Tool):
    """A `Tool` that is named and described by its function. Takes `Tool`'s keywords."""

    def __init__(self, function: Callable[..., Any], **options: Any) -> None:
        super().__init__(function=function, **options)


def _name_of(function: Callable[..., Any]) -> str:
    named = named_layer(function)
    return getattr(named, "__name__", None) or name_from_class(type(named))


def _check(given: dict[str, Any]) -> None:
    name, function, timeout = given["name"], given["function"], given["timeout"]
    if not isinstance(name, str) or not name.strip():
        raise ValueError("A Tool needs a name, or a function to take one from.")
    if function is not None and not callable(function):
        fault = "function must be callable"
    elif given["preview"] is not None and not callable(given["preview"]):
        fault = "preview must be a function that takes the tool's arguments"
    elif function is not None and given["content"] is not None:
        fault = "give a function or content, not both"
    elif sum(given[field] is not None for field in DEFINE_ARGUMENTS) > 1:
        fault = "give only one of args, parameters and function_input"
    elif not isinstance(given["parameters"], Mapping | None):
        fault = "parameters must be a JSON Schema, as a dict"
    elif any(key in (given["parameters"] or ()) for key in ("parameters", "input_schema")):
        fault = "parameters is just the JSON Schema, and not a provider's whole definition"
    elif given["risk"] not in (None, 0, 1, 2):
        fault = f"risk must be 0, 1 or 2, not {given['risk']!r}"
    elif timeout is not None and not (isinstance(timeout, int | float) and 0 < timeout < 1e9):
        fault = f"timeout must be a positive number of seconds, not {timeout!r}"
    elif given["type"] not in (None, "python", "docker"):
        fault = f"type must be 'python' or 'docker', not {given['type']!r}"
    elif any(isinstance(given[field], str) for field in ("env", "secrets", "requirements")):
        fault = "env, secrets and requirements are lists of names, not strings"
    else:
        return
    raise ValueError(f"Tool {name!r}: {fault}.")
