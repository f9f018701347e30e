"""`Toolbox`: one conversation's tools, policy and state."""

from __future__ import annotations

import copy
import os
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path
from types import MappingProxyType
from typing import Any, Self

from toolcrib.contracts.call import Ask, Call, Deny
from toolcrib.contracts.errors import ToolError, did_you_mean
from toolcrib.contracts.extensions import Progress, Store
from toolcrib.contracts.result import ToolResult
from toolcrib.discovery.catalogue import catalogue
from toolcrib.discovery.hooks import installed_hooks
from toolcrib.execution.assembly import Assembler
from toolcrib.execution.choosing import Chooser, as_list
from toolcrib.execution.handles import ToolHandle
from toolcrib.execution.jobs import Approver
from toolcrib.execution.pipeline import Pipeline
from toolcrib.execution.resources import Resources
from toolcrib.execution.settings import ConfigSettings, Settings
from toolcrib.execution.shared import Shared, checked_root, checked_store
from toolcrib.execution.slots import Slot
from toolcrib.execution.views import added_to, check_rules, shown_of, with_policy
from toolcrib.execution.waiting import AWAITING, BLOCKING, drive
from toolcrib.policy.rules import Rules, checked_mode, checked_rules, verdict
from toolcrib.sessions.records import Session
from toolcrib.support.paths import spellings
from toolcrib.tools.tool import Tool

_Path = str | os.PathLike[str]
_Arguments = Mapping[str, Any] | str | None
_Json = dict[str, Any]


class Toolbox:
    """One conversation's tools, policy and state. It is cheap to make and safe across threads.

    Use it as a sync or async context manager, so that its tools get closed.

    Args:
        tools: Selectors, functions, tool classes, instances, `Tool`s and `ToolFactory`'s
            callables, in any mix.
        root: The folder that tools' paths are confined to, and where `cwd` starts.
        settings: Constructor arguments, keyed by `"*"`, source or tool name. The narrowest wins.
        mode: `auto` runs everything, `ask` needs approval above risk 0, and `plan` runs only
            read-only tools.
        rules: Lists of selectors under `allow`, `ask` and `deny`.
        approve: Given a `Call`, answers True, False or `Deny(reason)`. It may be async. Without
            it, a call that needs approval waits in `pending`.
        session: The name to save state, `cwd` and the call journal under.
        store: Where to save them: a URL, a path or a `Store`.
        context: What tools get as `ToolContext.app`.
        environ: Stands in for `os.environ`.
        plugins: Objects or modules whose hooks apply to this toolbox alone.

    Raises:
        ValueError: For a wrong mode, rule, selector, setting or plugin.
    """

    def __init__(
        self,
        tools: Any,
        *,
        root: _Path | None = None,
        settings: Mapping[str, Mapping[str, Any]] | None = None,
        mode: str = "auto",
        rules: Mapping[str, Iterable[str]] | None = None,
        approve: Approver | None = None,
        session: str | None = None,
        store: _Path | Store | None = None,
        context: Any = None,
        environ: Mapping[str, str] | None = None,
        plugins: Iterable[object] = (),
    ) -> None:
        self._mode, self._rules = checked_mode(mode), checked_rules(rules)
        if not (approve is None or callable(approve)):
            raise ValueError("approve is a function of a call. To run all, use mode='auto'.")
        self._approve = approve
        self._settings = Settings(settings)
        opened = checked_store(store, session)
        environ = os.environ if environ is None else environ
        self._shared = Shared(checked_root(root), environ, context, opened, session)
        self._resources = Resources(self, self._shared.masker)
        self._base: Toolbox | None = None
        self._installed = catalogue()
        self._hooks = installed_hooks(self._installed)
        self._slots: dict[str, Slot] = {}
        self._unavailable: dict[str, ToolError] = {}
        self._assembler = Assembler(
            self._installed, self._settings, self._shared.masker, self._resources
        )
        try:
            self._guard(settings, store, opened)
            chooser = self._extend(as_list(tools), list(plugins), configured=0)
            if self._settings.sections:
                self._settings.check_all_taken(chooser.known_names(), self._installed.disabled)
            check_rules(self._rules, self._slots, chooser)
        except BaseException:
            self.close()
            raise
        self._show(self._slots)

    @classmethod
    def from_config(cls, path: _Path, **overrides: Any) -> Self:
        """Make a toolbox from a TOML file. Keywords replace its values; `settings` are merged."""
        from toolcrib.execution.config import toolbox_arguments

        return cls(**toolbox_arguments(path, overrides))

    @cached_property
    def tools(self) -> Mapping[str, Tool]:
        """The definitions, by name, with settings applied."""
        return MappingProxyType({slot.tool.name: slot.tool for slot in self._shown.values()})

    @cached_property
    def offered(self) -> Mapping[str, Tool]:
        """What a model is shown: definitions by wire name, less those that are always denied."""
        tools = {wire: slot.tool for wire, slot in self._shown.items()}
        denied = {
            w for w, t in tools.items() if isinstance(verdict(t, self._mode, self._rules), Deny)
        }
        return MappingProxyType({wire: t for wire, t in tools.items() if wire not in denied})

    @property
    def mode(self) -> str:
        """`auto`, `ask` or `plan`."""
        return self._mode

    @property
    def rules(self) -> Rules:
        """The selectors under `allow`, `ask` and `deny`."""
        return self._rules

    @property
    def root(self) -> Path | None:
        """The resolved folder that paths are confined to, or None."""
        return self._shared.root

    @property
    def cwd(self) -> Path:
        """The toolbox's own working directory."""
        return self._shared.current_directory()

    @property
    def environ(self) -> Mapping[str, str]:
        """Its stand-in for `os.environ`."""
        return self._shared.environ

    @property
    def config_dir(self) -> Path:
        """What paths in settings are relative to: the config's folder, or else the process's."""
        return self._settings.folder or Path.cwd()

    @property
    def session(self) -> Session:
        """Where plugins keep JSON data, with `get(key)` and `put(key, value)`."""
        return Session(self._shared.records)

    @property
    def pending(self) -> list[Call]:
        """The calls that wait for a decision, oldest first. Their arguments are JSON data."""
        return [self._pipeline.waiting_call(saved) for saved in self._shared.approvals.waiting()]

    def schemas(self, format: str, strict: bool = False) -> list[_Json]:
        """The value for a provider's `tools` parameter.

        Args:
            format: `openai`, `openai-responses`, `anthropic`, `gemini`, `bedrock` or `mcp`.
            strict: Use the provider's strict mode, for each tool whose schema it can express.
        """
        from toolcrib.formats import define

        masker = self._shared.masker
        definitions = define(format, self.offered, strict)
        return masker.definitions(definitions) if masker.active else definitions

    def call(
        self,
        name: str,
        arguments: _Arguments = None,
        *,
        key: str | None = None,
        approve: Approver | None = None,
        progress: Progress | None = None,
    ) -> ToolResult:
        """Call a tool. A fault of the tool's or the model's is in the result, and never raised.

        Args:
            name: The tool's name or wire name.
            arguments: A dict, or JSON text.
            key: Makes the call run at most once: a repeat gives the recorded result. Inside a
                delegating tool, keys belong to that one run of it.
            approve: Takes the place of the toolbox's callback.
            progress: Gets `(done, total, message)`, maybe from another thread.
        """
        if self._resources.closed:
            raise _closed()
        return drive(self._pipeline.perform(BLOCKING, name, arguments, key, approve, progress))

    async def acall(
        self,
        name: str,
        arguments: _Arguments = None,
        *,
        key: str | None = None,
        approve: Approver | None = None,
        progress: Progress | None = None,
    ) -> ToolResult:
        """`call`, for async code. A sync tool runs in a thread."""
        if self._resources.closed:
            raise _closed()
        return await self._pipeline.perform(AWAITING, name, arguments, key, approve, progress)

    def respond(
        self,
        response: Any,
        format: str,
        *,
        key: str | None = None,
        approve: Approver | None = None,
        progress: Progress | None = None,
    ) -> list[_Json]:
        """Run every call in a model's response, and return the messages to append.

        Args:
            response: The SDK's object or its dict, whole or just the message.
            format: As for `schemas`.
            key: Keeps the results after the response is answered, so that a repeat runs nothing.
            approve: As for `call`.
            progress: As for `call`.

        Raises:
            ApprovalRequired: If a call waits. Resolve it and repeat: nothing runs twice.
            ValueError: If the response is not in that format.
        """
        return drive(self._respond(BLOCKING, response, format, key, approve, progress))

    async def arespond(
        self,
        response: Any,
        format: str,
        *,
        key: str | None = None,
        approve: Approver | None = None,
        progress: Progress | None = None,
    ) -> list[_Json]:
        """`respond`, for async code."""
        return await self._respond(AWAITING, response, format, key, approve, progress)

    def resolve(self, call_id: str, approved: bool, reason: str = "") -> None:
        """Record the decision on a pending call. It runs when the caller repeats it.

        This never waits for a running call, and is safe to repeat. An approval can be taken back
        until the call runs, and a refusal cannot. The model reads a refusal's `reason`, and hooks
        find either kind in `Call.reason`.
        """
        self._shared.approvals.decide(call_id, approved, self.mask(reason))

    def withdraw(self, call_id: str) -> None:
        """Drop a pending call and any decision on it, so that a repeat asks again."""
        with ExitStack() as held:
            drive(self._shared.hold_session(BLOCKING, held))
            self._shared.approvals.drop(call_id)

    def needs_approval(self, name: str, arguments: _Arguments = None) -> bool:
        """Whether a call would wait in `pending`, decisions apart. Nothing runs or is recorded.

        Without `arguments`, whether any call of the tool might, or one that it delegates.
        """
        slot = self._pipeline.by_name.get(name)
        if slot is None or self._approve is not None:
            return False
        if arguments is not None:
            return drive(self._pipeline.if_asked(BLOCKING, name, arguments)) is not None
        reached = self._slots.values() if slot.tool.delegates else [slot]
        verdicts = (verdict(other.tool, self._mode, self._rules) for other in reached)
        return bool(self._hooks.validate) or any(isinstance(v, Ask) for v in verdicts)

    def derive(
        self,
        *,
        add: Any = (),
        show: str | Iterable[str] | None = None,
        mode: str | None = None,
        plugins: Iterable[object] = (),
    ) -> Toolbox:
        """A view on the same state. Closing it closes only what it added.

        Args:
            add: More tools. One replaces a tool of its name.
            show: Selectors for the tools to keep in sight, besides those added. The rest can be
                called only by other tools, through `ToolContext.toolbox`.
            mode: Another mode.
            plugins: More hooks.
        """
        view = self._twin()
        view._mode = self._mode if mode is None else checked_mode(mode)
        view._resources = Resources(view, self._shared.masker, self._resources)
        view._assembler = Assembler(
            self._installed, self._settings, self._shared.masker, view._resources, self._assembler
        )
        try:
            view._extend(as_list(add), list(plugins), configured=len(self._hooks.plugins))
            view._show(shown_of(view._slots, self._slots, self._shown, show))
        except BaseException:
            view.close()
            raise
        return view

    def protect(self, path: _Path) -> None:
        """Keep `ToolContext.path` and the sandbox from writing a file or a folder."""
        self._shared.protected.paths |= spellings(path)

    def conceal(self, secret: str) -> None:
        """Make a value known as a secret, so that it is masked from now on."""
        self._shared.masker.add(secret)

    def mask(self, text: str) -> str:
        """The text with known secrets masked."""
        return self._shared.masker.text(text)

    def on_close(self, callback: Callable[[], Any]) -> None:
        """Call a function, which may be async, when the toolbox closes."""
        self._resources.add(callback)

    def close(self) -> None:
        """Close each tool, runner and plugin, newest first. It is safe to repeat."""
        drive(self._resources.close(BLOCKING))

    async def aclose(self) -> None:
        """`close`, for async code."""
        await self._resources.close(AWAITING)

    def __getitem__(self, name: str) -> ToolHandle:
        """The tool as a callable, which returns the value or raises `ToolError`."""
        if name not in self._pipeline.by_name:
            hint = self._unavailable.get(name) or did_you_mean(str(name), self.tools).strip()
            raise KeyError(f"This toolbox has no tool called {name!r}. {hint}".strip())
        return ToolHandle(self, self._pipeline.by_name[name])

    __iter__ = None  # Python would otherwise iterate by asking for tools 0, 1, 2...

    def __contains__(self, name: object) -> bool:
        return name in self._pipeline.by_name

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    def __repr__(self) -> str:
        return f"<Toolbox of {len(self._slots)} tools, mode {self._mode}>"

    async def _respond(self, *arguments: Any) -> list[_Json]:
        from toolcrib.execution.responding import respond

        if self._resources.closed:
            raise _closed()
        return await respond(self, *arguments)

    def _guard(self, settings: object, store: object, opened: Store | None) -> None:
        """Keep the config and the store from tools, and their secrets from text."""
        self._shared.masker.learn(self._settings.sections)
        if isinstance(settings, ConfigSettings):
            self.protect(settings.path)
            self._shared.masker.learn(settings.secrets, secret=True)
        if isinstance(store, str) and "@" in store:
            self.conceal(store)
        for path in getattr(opened, "paths", ()):
            self.protect(path)
        if opened is not store and (close := getattr(opened, "close", None)):
            self.on_close(close)

    def _extend(self, tools: list[Any], plugins: list[object], configured: int) -> Chooser:
        """Add plugins and tools. The first `configured` plugins have had their settings."""
        before = self._hooks
        extended = before.extended(plugins)
        extended.require_hooks_of(plugins)
        self._hooks = extended.configured(self, self._settings, configured)
        if len(self._hooks.modify) > len(before.modify):
            finish = self._assembler.slot
            self._slots = {
                w: finish(s.choice, s.holder, self._hooks) for w, s in self._slots.items()
            }
        chooser = Chooser(self, self._installed, self._hooks, self._settings)
        added = self._assembler.build(chooser.choose(tools), self._hooks)
        self._slots = added_to(self._slots, added)
        self._shared.masker.spare(self._slots)
        self._unavailable = {**self._unavailable, **chooser.unavailable}
        return chooser

    def _show(self, slots: dict[str, Slot]) -> None:
        self._shown = slots
        hooks = with_policy(self._hooks, self._mode, self._rules)
        self._pipeline = Pipeline(
            self, self._shared, hooks, slots, self._unavailable, self._approve
        )

    def _twin(self) -> Toolbox:
        twin = copy.copy(self)
        for cached in ("tools", "offered", "_unhidden"):
            vars(twin).pop(cached, None)
        twin._base = self  # Keeps it from being collected, and so closed.
        return twin

    @cached_property
    def _unhidden(self) -> Toolbox:
        if len(self._shown) == len(self._slots):
            return self
        twin = self._twin()
        twin._show(self._slots)
        return twin


def _closed() -> RuntimeError:
    return RuntimeError("This toolbox is closed. Make a new one.")
