"""The hook manager."""

from __future__ import annotations

import inspect
from collections.abc import Iterator, Sequence
from typing import Any

import pluggy

from toolcrib.contracts import hookspecs
from toolcrib.contracts.errors import DefinitionError, did_you_mean
from toolcrib.discovery.catalogue import HOOKS, Catalogue

NamedPlugin = tuple[str, object]

_SPECS = [name for name in vars(hookspecs) if name.startswith("toolcrib_")]
# The core calls each implementation of these by itself, so that one plugin's exception or
# answer cannot hide another's. That leaves nothing for a pluggy wrapper to wrap.
_CALLED_SINGLY = (
    "toolcrib_configure",
    "toolcrib_modify_tool",
    "toolcrib_validate_call",
    "toolcrib_around_call",
    "toolcrib_call_finished",
)


class Implementation:
    """One plugin's function for one hook."""

    __slots__ = ("_function", "_names", "owner", "plugin")

    def __init__(self, found: pluggy.HookImpl) -> None:
        self.plugin = found.plugin_name
        self.owner = found.plugin
        self._function = found.function
        self._names = found.argnames

    def __call__(self, **arguments: Any) -> Any:
        return self._function(*[arguments[name] for name in self._names])


class _Manager(pluggy.PluginManager):
    def parse_hookimpl_opts(self, plugin: object, name: str) -> Any:
        member = inspect.getattr_static(plugin, name, None)
        if not (inspect.isfunction(member) or isinstance(member, staticmethod | classmethod)):
            return None
        options = super().parse_hookimpl_opts(plugin, name)
        # A policy that lacks its decorator must not be skipped in silence.
        return {} if options is None and name.startswith("toolcrib_") else options


class Hooks:
    """A fixed set of plugins, and their implementations in calling order.

    Attributes:
        broken: Why installed hook plugins failed to load. While there is any, no call runs.
    """

    def __init__(self, plugins: Sequence[NamedPlugin], broken: Sequence[str] = ()) -> None:
        self.plugins = list(plugins)
        self.broken = list(broken)
        self._with_built_in: dict[object, Hooks] = {}
        self._manager = _Manager("toolcrib")
        self._manager.add_hookspecs(hookspecs)
        for name, plugin in plugins:
            self._register(name, plugin)
        self.relay = self._manager.hook
        self.configure, self.modify, self.validate, self.around, self.finished = (
            self.implementations(name) for name in _CALLED_SINGLY
        )
        self.stands_in = bool(self.implementations("toolcrib_run_call"))
        self.on_calls = bool(
            self.validate or self.around or self.finished or self.stands_in or broken
        )

    def implementations(self, hook: str) -> list[Implementation]:
        return [Implementation(i) for i in reversed(getattr(self.relay, hook).get_hookimpls())]

    def extended(self, plugins: Sequence[object]) -> Hooks:
        """These hooks and some more plugins'.

        Raises:
            ValueError: If one of them implements a hook wrongly.
        """
        if not plugins:
            return self
        named = [(getattr(p, "__name__", type(p).__name__), p) for p in plugins]
        return Hooks([*self.plugins, *named], self.broken)

    def require_hooks_of(self, plugins: Sequence[object]) -> None:
        """Refuse a plugin that would do nothing: it may have been meant as a policy."""
        for plugin in plugins:
            if not self._manager.get_hookcallers(plugin):
                raise ValueError(
                    f"The plugin {plugin!r:.60} has no hooks. Give an object or a module with "
                    "functions such as toolcrib_validate_call."
                )

    def with_built_in(self, plugin: object) -> Hooks:
        """`extended`, remembered: most toolboxes have just the installed hooks."""
        if plugin not in self._with_built_in:
            self._with_built_in[plugin] = self.extended([plugin])
        return self._with_built_in[plugin]

    def configured(self, toolbox: object, settings: object, skip: int) -> Hooks:
        """Configure all but the first `skip` plugins, and add the ones that they return."""
        fresh = [plugin for _, plugin in self.plugins[skip:]]
        answers = [
            configure(toolbox=toolbox, settings=settings)
            for configure in self.configure
            if any(configure.owner is plugin for plugin in fresh)
        ]
        return self.extended([answer for answer in answers if answer is not None])

    def _register(self, name: str, plugin: object) -> None:
        if self._manager.is_registered(plugin):
            return
        if inspect.isclass(plugin) or inspect.isroutine(plugin):
            raise ValueError(f"Plugin {name!r} must be a module or an instance that has hooks.")
        while self._manager.has_plugin(name):
            name += "+"
        try:
            self._manager.register(plugin, name)
        except pluggy.PluginValidationError as error:
            raise ValueError(" ".join(str(error).split())) from None
        for fault in self._faults(plugin):
            raise ValueError(f"Plugin {name!r} {fault}")

    def _faults(self, plugin: object) -> Iterator[str]:
        for caller in self._manager.get_hookcallers(plugin) or ():
            for found in caller.get_hookimpls():
                if found.plugin is not plugin:
                    continue
                if not caller.has_spec() and not found.optionalhook:
                    hint = did_you_mean(caller.name, _SPECS)
                    yield f"implements {caller.name!r}, which is not a hook.{hint}"
                if inspect.iscoroutinefunction(found.function):
                    yield f"makes {caller.name} async. Hooks are synchronous."
                if caller.name in _CALLED_SINGLY and (found.wrapper or found.hookwrapper):
                    yield f"wraps {caller.name}, which takes plain implementations only."


def installed_hooks(installed: Catalogue) -> Hooks:
    """The hooks of every installed plugin, loaded once."""
    if Hooks not in installed.derived:
        plugins: list[NamedPlugin] = []
        broken = [
            f"Plugin {source!r} has unreadable entry points: {cause}. "
            f"Reinstall it, or set TOOLCRIB_DISABLE={source}."
            for source, cause in installed.unreadable.items()
            if f"[{HOOKS}]" in (installed.distributions[source].read_text("entry_points.txt") or "")
        ]
        for entry in installed.entries(HOOKS):
            try:
                plugin = (entry.source, entry.load())
                Hooks([plugin])
            except DefinitionError as error:
                broken.append(error.message)
            except ValueError as error:
                broken.append(entry.failure(str(error)).message)
            else:
                plugins.append(plugin)
        installed.derived[Hooks] = Hooks(plugins, broken)
    hooks: Hooks = installed.derived[Hooks]
    return hooks
