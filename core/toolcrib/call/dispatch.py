"""The front of the call path: resolve the name, validate the arguments, and pick the route."""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterable, Mapping
from datetime import UTC, datetime
from functools import cached_property, partial
from pathlib import Path
from time import perf_counter
from types import MappingProxyType
from typing import TYPE_CHECKING, Any

from toolcrib.build.bound import BoundTool
from toolcrib.build.surroundings import Surroundings
from toolcrib.build.views import ToolTable
from toolcrib.call.context import CallContext
from toolcrib.call.failures import failure, failure_of
from toolcrib.call.invocation import CallOptions, Invocation, running
from toolcrib.call.middleware import MiddlewareTable
from toolcrib.call.observers import notify
from toolcrib.call.output import PLAIN_TYPES, capped
from toolcrib.call.policy import ToolVerdicts
from toolcrib.call.route import Route
from toolcrib.concurrency.forks import leave_to_the_parent, reset_after_fork
from toolcrib.concurrency.locks import LockScope
from toolcrib.concurrency.waiter import Waiter
from toolcrib.contracts.call import Approver, Ask, Call, Deny
from toolcrib.discovery.hooks import Hooks
from toolcrib.errors import ArgumentsError, ToolError, did_you_mean
from toolcrib.result import MAX_TEXT, ToolResult
from toolcrib.sessions.state import SessionState
from toolcrib.support.cuts import listener
from toolcrib.support.jsondata import encodable
from toolcrib.support.masking import CutSecrets, Masker
from toolcrib.tools.tool import Tool

if TYPE_CHECKING:
    from toolcrib.call.approval import Approval
    from toolcrib.contracts.event import Event, Listener

NO_OPTIONS = CallOptions()


class Dispatcher:
    """Takes the calls of one toolbox or view.

    Attributes:
        toolbox: Only to be passed on to hooks.
        inner_toolbox: Gives the toolbox that tools call other tools through.
    """

    def __init__(
        self,
        toolbox: Any,
        inner_toolbox: Callable[[], Any],
        table: ToolTable,
        hooks: Hooks,
        verdicts: ToolVerdicts,
        middleware: MiddlewareTable,
        session: SessionState,
        masker: Masker,
        surroundings: Surroundings,
        approve: Approver | None,
    ) -> None:
        self.table = table
        self.hooks = hooks
        self.verdicts = verdicts
        self.session = session
        self.masker = masker
        self.caller = surroundings.caller
        self._toolbox = toolbox
        self._inner_toolbox = inner_toolbox
        self._middleware = middleware
        self._surroundings = surroundings
        self._approve = approve
        self._routes: dict[str, Route] = {}

    @cached_property
    def offered(self) -> Mapping[str, Tool]:
        shown, verdict = self.table.shown.items(), self.verdicts.of
        return MappingProxyType({w: b.tool for w, b in shown if not isinstance(verdict(b), Deny)})

    async def perform(
        self, waiter: Waiter, name: str, arguments: Any, options: CallOptions = NO_OPTIONS
    ) -> ToolResult:
        """Make one call. Only a cancellation or Ctrl-C is raised."""
        started = perf_counter()
        route = self._routes.get(name) or self._route_or_none(name)
        is_plain = (options is NO_OPTIONS or options.are_plain) and (
            (parent := running.get()) is None or parent.options.on_event is None
        )
        if route is None or route.direct is None or not is_plain:
            return await self._perform_in_full(waiter, name, arguments, options, started)
        # The short cut: every step of the chain would do nothing for this call.
        cuts = listener.set(CutSecrets(self.masker)) if self.masker.active else None
        try:
            try:
                values = route.validate(arguments)
            except Exception as error:
                raise self._invalid(route.tool, error) from error.__cause__
            if waiter is not route.native_waiter:
                result = await route.call_across(values, waiter)
            else:
                value = await route.direct(**values) if route.is_async else route.direct(**values)
                if type(value) in PLAIN_TYPES:
                    result = route.finish(value)
                else:
                    result = await route.finish_later(value, waiter)
        except BaseException as error:
            result = failure(failure_of(route.tool.name, error, self.masker), self.masker)
        finally:
            if cuts is not None:
                listener.reset(cuts)
        if len(result.text) > MAX_TEXT:
            capped(result)
        result.duration = perf_counter() - started
        return result

    async def _perform_in_full(
        self, waiter: Waiter, name: str, arguments: Any, options: CallOptions, started: float
    ) -> ToolResult:
        parent = running.get()
        if parent is not None and parent.locks.ended:  # A task has outlived the call that made it.
            parent = None
        options = self._inherited(options, parent)
        invocation = result = None
        cuts = listener.set(CutSecrets(self.masker))
        try:
            route = self._resolve(name)
            invocation = self._invocation(waiter, route, arguments, options, parent)
            result = await route.chain.run(invocation)
        except ToolError as error:
            result = failure(error, self.masker)
            if invocation is not None:
                invocation.identified(result)
        finally:
            if result is None:
                result = failure(ToolError("The call was cancelled.", "interrupted"), self.masker)
                if invocation is not None:
                    invocation.identified(result)
            result.duration = perf_counter() - started
            if self.hooks.finished or options.on_event:
                call = (
                    invocation.call
                    if invocation
                    else self._refused(name, arguments, options, parent, result)
                )
                notify(self.hooks.finished, call, result, self.masker)
                if isinstance(call.context, CallContext) and call.context.events is not None:
                    call.context.events.finished(result)
            listener.reset(cuts)
        if parent is not None and invocation is not None and parent.inner_scope:
            parent.notes += invocation.notes
        return result

    async def would_ask(
        self, waiter: Waiter, name: str, arguments: Any, options: CallOptions = NO_OPTIONS
    ) -> tuple[Approval, Invocation] | None:
        """The call and its approval step, if it would wait. Nothing runs or is recorded."""
        try:
            route = self._resolve(name)
            invocation = self._invocation(waiter, route, arguments, options, None)
            call, access = invocation.call, partial(self.session.access, invocation.locks)
            call.cwd = call.context.cwd = await access(self.session.current_directory)
            await route.chain.policy.run(invocation)
            approval = route.chain.approval
            if approval is None or call.decision == "allowed":
                return None
            is_remembered = await access(partial(approval.remembered, invocation))
        except Exception:  # Whatever is wrong with the call is reported when it is made.
            return None
        return None if is_remembered else (approval, invocation)

    def might_ask(self, tools: Iterable[BoundTool]) -> bool:
        """Whether some call of one of these tools could need approval."""
        verdicts = map(self.verdicts.of, tools)
        return bool(self.hooks.validate) or any(isinstance(v, Ask) for v in verdicts)

    def pending(self) -> list[Call]:
        """The calls that wait for a decision. This toolbox need not have their tools."""
        return [self.saved_call(saved) for saved in self.session.approvals.waiting()]

    def after_fork(self) -> None:
        """The routes lead to the parent's objects and runners."""
        leave_to_the_parent(self._routes)
        self._routes = {}

    def _route_or_none(self, name: str) -> Route | None:
        try:
            return self._resolve(name)
        except ToolError:
            return None

    def _resolve(self, name: str) -> Route:
        if name not in self._routes:
            if (bound := self.table.by_name.get(name)) is None:
                raise self._unknown(name)
            if not self._routes:
                reset_after_fork(self)
            layers = [m for m in self._middleware.get(bound, ()) if m.function is not None]
            try:
                self._routes[name] = Route(
                    bound, self.verdicts.of(bound), layers, self.hooks, self.session, self.masker
                )
            except Exception as error:
                raise self._invalid(bound.tool, error) from error.__cause__
        return self._routes[name]

    def _inherited(self, options: CallOptions, parent: Invocation | None) -> CallOptions:
        """A call that a tool makes goes on with the callbacks and the scope of that tool's call."""
        if parent is None or parent.session is not self.session:
            return options
        return options._replace(
            approve=options.approve or parent.approve,
            progress=options.progress or parent.options.progress,
            on_event=_both(options.on_event, parent.options.on_event),
            scope=options.scope or parent.inner_scope,
            group=options.group or parent.inner_group,
        )

    def _invocation(
        self,
        waiter: Waiter,
        route: Route,
        sent: Any,
        options: CallOptions,
        parent: Invocation | None,
    ) -> Invocation:
        if options.refusal is not None:
            raise options.refusal
        try:
            values = route.validate(sent)
        except Exception as error:
            raise self._invalid(route.tool, error) from error.__cause__
        if options.key is not None and options.scope is None and self.session.records.store_is_idle:
            warning = "A store saves nothing without a session, so this key is only in memory."
            logging.getLogger("toolcrib").warning(warning)
        call, context = self._new_call(route.tool, values, options, parent)
        locks = LockScope(waiter, options.locks or (parent.locks if parent else None))
        invocation = Invocation(call, context, sent, options, locks, self.session)
        invocation.approve = options.approve or self._approve
        return invocation

    def _new_call(
        self, tool: Tool, arguments: dict[str, Any], options: CallOptions, parent: Invocation | None
    ) -> tuple[Call, CallContext]:
        cwd, masker, surroundings = self.session.cwd, self.masker, self._surroundings
        context = CallContext(self._inner_toolbox(), surroundings, cwd, options.progress, masker)
        call = Call(
            context.call_id,
            tool,
            arguments,
            cwd,
            self._toolbox,
            context,
            masker,
            datetime.now(UTC),
            surroundings.caller,
            options.model_call_id,
            options.group,
            parent.call if parent else None,
        )
        if options.on_event is not None:
            from toolcrib.call.events import CallEvents

            context.events = CallEvents(call, options.on_event, masker)
        return call, context

    def saved_call(self, saved: dict[str, Any]) -> Call:
        """A waiting call, from its record. The first release's have fewer fields."""
        bound = self.table.by_name.get(saved["tool"])
        tool = (
            bound.tool if bound else Tool(saved["tool"], source=saved["source"], risk=saved["risk"])
        )
        if saved.get("runner", tool.runner) != tool.runner:
            tool = tool.replace(runner=saved["runner"])
        call, _ = self._new_call(tool, saved["arguments"], NO_OPTIONS, None)
        call.id, call.cwd, call.reason = saved["id"], Path(saved["cwd"]), saved["reason"]
        call.caller = call.context.caller = saved.get("caller")
        call.model_call_id, call.group = saved.get("model_call_id"), saved.get("group")
        call.decision, call.preview = "pending", saved.get("preview")
        if "created" in saved:
            call.created = datetime.fromisoformat(saved["created"])
        elif "since" in saved:
            call.created = datetime.fromtimestamp(saved["since"], UTC)
        return call

    def _refused(
        self,
        name: str,
        arguments: Any,
        options: CallOptions,
        parent: Invocation | None,
        result: ToolResult,
    ) -> Call:
        """What observers are shown of a call whose name or arguments were wrong."""
        from toolcrib.validation.parsing import as_text, parse

        try:
            given = {} if options.refusal else parse(as_text(arguments))
        except ArgumentsError:
            given = {}
        label = self.masker.text(encodable(str(name)))[:200].strip() or "(no name)"
        bound = self.table.by_name.get(name)
        call, _ = self._new_call(bound.tool if bound else Tool(label), given, options, parent)
        call.id = result.call_id
        return call

    def _unknown(self, name: str) -> ToolError:
        if (known := self.table.unavailable.get(name)) is not None:
            return ToolError(known.message, known.kind)
        names = list(self.offered)
        more = f", and {len(names) - 30} more" if len(names) > 30 else ""
        listing = (
            f"The tools are: {', '.join(names[:30])}{more}." if names else "There are no tools."
        )
        hint = did_you_mean(str(name), names)
        return ToolError(f"No tool is called {name!r}.{hint} {listing}", "unknown_tool")

    def _invalid(self, tool: Tool, error: Exception) -> ToolError:
        if isinstance(error, ArgumentsError):
            return ArgumentsError(f"Invalid arguments for {tool.name}: {error}")
        return failure_of(f"Checking the arguments of {tool.name}", error, self.masker)


def _both(first: Listener | None, second: Listener | None) -> Listener | None:
    if first is None or second is None or first == second:
        return first or second

    def tell_both(event: Event) -> None:
        try:
            first(event)
        finally:
            second(event)

    return tell_both
