"""From definitions and settings, to tools that are ready to run."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

from toolcrib.contracts.errors import (
    DefinitionError,
    ToolError,
    describe_exception,
    did_you_mean,
    how_to_install,
)
from toolcrib.contracts.extensions import Runner
from toolcrib.discovery.catalogue import RUNNERS, Catalogue
from toolcrib.discovery.hooks import Hooks
from toolcrib.execution.resources import Resources
from toolcrib.execution.settings import EVERY_TOOL, Settings
from toolcrib.execution.slots import Choice, Holder, Slot
from toolcrib.support.masking import Masker
from toolcrib.tools.definitions import refine
from toolcrib.tools.instances import ToolInstance
from toolcrib.tools.tool import Tool
from toolcrib.validation.settings import constructor_of

_RUNNER_PACKAGES = {
    **dict.fromkeys(("process", "venv", "sandbox", "container"), "isolation"),
    "ray": "ray",
}


class Assembler:
    """Builds the slots of a toolbox, or of a view, which shares the objects of its `base`."""

    def __init__(
        self,
        installed: Catalogue,
        settings: Settings,
        masker: Masker,
        resources: Resources,
        base: Assembler | None = None,
    ) -> None:
        self._installed = installed
        self._settings = settings
        self._masker = masker
        self._resources = resources
        self._holders: dict[int, Holder] = dict(base._holders) if base else {}
        self._keys: set[str] = set(base._keys) if base else set()
        self._runners: list[tuple[str, object, Runner]] = list(base._runners) if base else []

    def build(self, choices: list[Choice], hooks: Hooks) -> list[Slot]:
        holders = [self._holder_for(choice) for choice in choices]
        members: dict[Holder, list[Choice]] = {}
        for choice, holder in zip(choices, holders, strict=True):
            members.setdefault(holder, []).append(choice)
        for holder, sharing in members.items():
            if holder.instance is None and holder.problem is None:
                self._construct(holder, sharing)
        return [self.slot(c, holder, hooks) for c, holder in zip(choices, holders, strict=True)]

    def slot(self, choice: Choice, holder: Holder, hooks: Hooks) -> Slot:
        """Finish a definition: what `__init__` set, then plugins' changes, then the user's."""
        tool = refine(choice.tool, holder.instance._object) if holder.instance else choice.tool
        for modify in hooks.modify:
            changed = modify(tool=tool)
            if not isinstance(changed, Tool | None):
                raise ValueError(f"Plugin {modify.plugin!r} must return a Tool from modify_tool.")
            tool = changed or tool
        given, own = self._settings_for(choice, tool)
        if given:
            self._settings.offer(_sections(choice.tool, tool), ())
            self._settings.offer(_own_sections(choice.tool), ["use"] if choice.apart else ())
            tool = _with_common_settings(tool, given, own)
        self._masker.watch(tool.secrets, tool.env)
        self._masker.learn(tool._given["default_params"])
        runner, problem = None, holder.problem
        try:
            if tool.runner != "inline":
                problem = holder.problem if holder.lacks_settings else None
                runner = self._runner(tool, _sections(choice.tool, tool), given)
            _check_body(tool)
        except DefinitionError as error:
            problem = error
        return Slot(tool, choice._replace(settings=given), holder, runner, problem)

    def _settings_for(self, choice: Choice, tool: Tool) -> tuple[dict[str, Any], dict[str, Any]]:
        """All that applies to a tool, and the part that was set for it alone."""
        if not self._settings.sections and not choice.settings:
            return {}, {}
        own = {**choice.settings, **self._settings.merged(*_own_sections(choice.tool, tool))}
        return {**self._settings.merged("*", tool.source), **own}, own

    def _holder_for(self, choice: Choice) -> Holder:
        tool = choice.tool
        if tool.owner is None:
            return Holder(tool.name, tool)
        holder = self._holders.get(id(tool.owner))
        is_class = isinstance(tool.owner, type)
        apart = is_class and (choice.apart or (holder and tool.function in holder.functions))
        if holder is None or apart:
            is_method = getattr(tool.function, "__name__", "") != "__call__" and not apart
            cls = tool.owner if is_class else type(tool.owner)
            key = cls.__name__ if is_method else tool.name
            while key in self._keys:
                key += "+"
            self._keys.add(key)
            holder = Holder(key, tool)
            if not apart:
                self._holders[id(tool.owner)] = holder
        holder.functions.append(tool.function)
        return holder

    def _construct(self, holder: Holder, sharing: list[Choice]) -> None:
        tool = sharing[0].tool
        is_class = isinstance(tool.owner, type)
        if is_class:
            wide, own = {}, {}
            for choice in sharing:
                given, narrow = self._settings_for(choice, choice.tool)
                wide.update(given)
                own.update(narrow)
            sections = _sections(*(choice.tool for choice in sharing))
            try:
                holder.settings = self._arguments(tool.owner, tool, sections, {**wide, **own}, own)
            except DefinitionError as error:
                holder.problem, holder.lacks_settings = error, True
                return
        try:
            instance = holder.instance = ToolInstance(tool, holder.settings)
        except Exception as error:
            holder.problem = self._not_constructed(tool, error, bool(holder.settings))
            return
        if tool.owner is not None:
            self._adopt(instance, [choice.tool for choice in sharing], borrowed=not is_class)

    def _adopt(self, instance: ToolInstance, tools: list[Tool], borrowed: bool) -> None:
        attributes = getattr(instance._object, "__dict__", {}).values()
        self._masker.learn([v for v in attributes if hasattr(type(v), "get_secret_value")])
        if close := instance._closer(("close", "aclose"), tools):
            self._resources.add(close, instance._closer(("aclose", "close"), tools), borrowed)

    def _arguments(
        self,
        cls: type,
        tool: Tool,
        sections: list[str],
        given: Mapping[str, Any],
        own: Iterable[str] = (),
    ) -> dict[str, Any]:
        """The validated arguments for a tool's or a runner's constructor."""
        constructor = constructor_of(cls)
        names = set(constructor.names)
        if constructor.takes_any:
            names.update(key for key in own if key not in (*EVERY_TOOL, "use"))
        self._settings.offer(sections, names)
        try:
            chosen = {key: value for key, value in given.items() if key in names}
            arguments = constructor.validate(chosen, self._settings.folder)
        except ValueError as error:
            raise ValueError(self._masker.text(f"For {tool.name}, {error}.")) from None
        self._masker.learn(arguments)
        if missing := [name for name in constructor.required if name not in arguments]:
            raise DefinitionError(
                f"{tool.name} lacks the setting {' and '.join(map(repr, missing))}. Give it as "
                f"settings={{{tool.name!r}: {{{missing[0]!r}: ...}}}}, or --set {missing[0]}=..."
            )
        return arguments

    def _not_constructed(self, tool: Tool, error: Exception, had_settings: bool) -> ToolError:
        if had_settings and isinstance(error, ValueError) and not isinstance(error, ToolError):
            message = f"The settings for {tool.name} are wrong: {error}"
            raise ValueError(self._masker.text(message)) from None
        cause = error.message if isinstance(error, ToolError) else describe_exception(error)
        return DefinitionError(f"{tool.name} could not be set up: {cause}")

    def _runner(self, tool: Tool, sections: list[str], given: Mapping[str, Any]) -> Runner:
        try:
            cls = self._runner_class(tool, given)
        except DefinitionError:
            self._settings.offer(sections, given)  # No one can say which are the runner's.
            raise
        arguments = self._arguments(cls, tool, sections, given)
        for name, settings, existing in self._runners:
            if (name, settings) == (tool.runner, arguments):
                return existing
        try:
            runner: Runner = cls(**arguments)
        except Exception as error:
            raise self._not_constructed(tool, error, bool(arguments)) from None
        self._runners.append((tool.runner, arguments, runner))
        self._resources.add(runner.close)
        return runner

    def _runner_class(self, tool: Tool, given: Mapping[str, Any]) -> Any:
        if (cls := self._installed.extension(RUNNERS, tool.runner)) is not None:
            return cls
        known = {"inline", *_RUNNER_PACKAGES, *(e.name for e in self._installed.entries(RUNNERS))}
        plugin = _RUNNER_PACKAGES.get(tool.runner)
        fix = how_to_install(plugin) if plugin else "Install the plugin that provides it"
        message = f"{tool.name} needs the {tool.runner!r} runner. {fix}."
        if tool.runner not in known and "runner" in given:
            raise ValueError(message + did_you_mean(tool.runner, known))
        raise DefinitionError(message)


def _own_sections(*tools: Tool) -> list[str]:
    names = [(tool.source, tool.name.removeprefix(f"{tool.source}:")) for tool in tools]
    return [section for source, name in names for section in (name, f"{source}:{name}")]


def _sections(*tools: Tool) -> list[str]:
    return ["*", *(tool.source for tool in tools), *_own_sections(*tools)]


def _with_common_settings(tool: Tool, given: Mapping[str, Any], own: Mapping[str, Any]) -> Tool:
    changes = {key: given[key] for key in EVERY_TOOL if key in given}
    tied = tool.image or tool.delegates or tool._given["runner"] == "inline"
    if tied and "runner" not in own:
        changes.pop("runner", None)
    for key, number in (("timeout", float), ("risk", int)):
        if isinstance(changes.get(key), str):
            try:
                changes[key] = number(changes[key])
            except ValueError:
                raise ValueError(f"For {tool.name}, the {key} must be a number.") from None
    for key in ("runner", "description"):
        if not isinstance(changes.get(key, ""), str):
            raise ValueError(f"For {tool.name}, the {key} must be a string.")
    if changes.get("risk") in (None, *range(tool.risk)):
        changes.pop("risk", None)
    return tool.replace(**changes) if changes else tool


def _check_body(tool: Tool) -> None:
    if tool.function is None and tool.content is None:
        raise DefinitionError(f"{tool.name} has no function and no content, so it cannot run.")
    if tool.function is None and tool.runner == "inline":
        raise DefinitionError(
            f"{tool.name} is a script. Give it an image, or set its runner to 'process', "
            "'sandbox' or 'container' (from toolcrib-isolation)."
        )
