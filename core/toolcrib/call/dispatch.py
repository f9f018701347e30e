"""The front of the call path: resolve the name, validate the arguments, and pick the route."""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property
from pathlib import Path
from time import perf_counter
from types import MappingProxyType
from typing import Any

from toolcrib.build.bound import BoundTool
from toolcrib.build.surroundings import Surroundings
from toolcrib.build.views import ToolTable
from toolcrib.call.context import CallContext
from toolcrib.call.failures import failure, failure_of
from toolcrib.call.invocation import CallOptions, Invocation, running
from toolcrib.call.middleware import MiddlewareTable
from toolcrib.call.observers import notify
from toolcrib.call.output import capped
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
from toolcrib.support.context import Progress
from toolcrib.support.cuts import listener
from toolcrib.support.jsondata import encodable
from toolcrib.support.masking import CutSecrets, Masker
from toolcrib.tools.tool import Tool

CUT_OFF: Any = object()
"""In place of arguments that the model did not get to finish."""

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
        call = None
        cuts = listener.set(CutSecrets(self.masker)) if self.masker.active else None
        try:
            route = self._routes.get(name) or self._resolve(name)
            if arguments is CUT_OFF:
                raise _cut_off(route.tool)
            try:
                values = route.validate(arguments)
            except Exception as error:
                raise self._invalid(route.tool, error) from error.__cause__
            if route.direct is not None and options.key is None:
                # The short cut: every step of the chain would do nothing for this call.
                try:
                    if waiter is route.native_waiter:
                        value = route.direct(**values)
                        if route.is_async:
                            value = await value
                        if type(value) in _NEVER_AWAITABLE:
                            result = route.finish(value)
                        else:
                            result = await route.finish_later(value, waiter)
                    else:
                        result = await route.call_across(values, waiter)
                except BaseException as error:
                    failed = failure_of(route.tool.name, error, self.masker)
                    raise failed from failed.__cause__
                if len(result.text) > MAX_TEXT:
                    capped(result)
            else:
                invocation = self._invocation(waiter, route.tool, arguments, values, options)
                call = invocation.call
                cuts = cuts or listener.set(CutSecrets(self.masker))
                result = await route.chain.run(invocation)
        except ToolError as error:
            result = failure(error, self.masker)
            if call is not None:
                result.call_id = call.id
        except BaseException:
            result = failure(ToolError("The call was cancelled.", "interrupted"), self.masker)
            if call is not None:
                result.call_id = call.id
            raise
        finally:
            result.duration = perf_counter() - started
            if self.hooks.finished:
                seen = call or self._refused_call(name, arguments, result)
                notify(self.hooks.finished, seen, result, self.masker)
            if cuts is not None:
                listener.reset(cuts)
        return result

    async def would_ask(
        self, waiter: Waiter, name: str, arguments: Any, options: CallOptions = NO_OPTIONS
    ) -> Invocation | None:
        """The call, if policy would ask for its approval. Nothing runs, and nothing is recorded."""
        try:
            route = self._resolve(name)
            values = route.validate(arguments)
            invocation = self._invocation(waiter, route.tool, arguments, values, options)
            call = invocation.call
            call.cwd = await self.session.access(invocation.locks, self.session.current_directory)
            await route.chain.policy.run(invocation)
        except Exception:  # Whatever is wrong with the call is reported when it is made.
            return None
        return None if call.decision == "allowed" else invocation

    async def hold_if_asked(
        self, waiter: Waiter, name: str, arguments: Any, options: CallOptions
    ) -> str | None:
        """Without running a call, make it wait if it would have to. Gives the id to resolve."""
        if invocation := await self.would_ask(waiter, name, arguments, options):
            try:
                return await self._resolve(name).chain.approval.hold(invocation)
            except ToolError:
                return None
        return None

    def might_ask(self, tools: Iterable[BoundTool]) -> bool:
        """Whether some call of one of these tools could need approval."""
        verdicts = map(self.verdicts.of, tools)
        return bool(self.hooks.validate) or any(isinstance(v, Ask) for v in verdicts)

    def pending(self) -> list[Call]:
        """The calls that wait for a decision. This toolbox need not have their tools."""
        return [self._waiting_call(saved) for saved in self.session.approvals.waiting()]

    def after_fork(self) -> None:
        """The routes lead to the parent's objects and runners."""
        leave_to_the_parent(self._routes)
        self._routes = {}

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

    def _invocation(
        self, waiter: Waiter, tool: Tool, sent: Any, values: dict[str, Any], options: CallOptions
    ) -> Invocation:
        parent = running.get()
        if parent is not None and parent.locks.ended:  # A task has outlived the call that made it.
            parent = None
        if parent is not None and parent.session is self.session:
            options = options._replace(
                approve=options.approve or parent.options.approve,
                progress=options.progress or parent.options.progress,
                scope=options.scope or parent.inner_scope,
            )
        if options.approve is None and self._approve is not None:
            options = options._replace(approve=self._approve)
        if options.key is not None and options.scope is None and self.session.records.store_is_idle:
            warning = "A store saves nothing without a session, so this key is only in memory."
            logging.getLogger("toolcrib").warning(warning)
        call, context = self._new_call(tool, values, options.progress)
        call.parent = parent.call if parent else None
        locks = LockScope(waiter, options.locks or (parent.locks if parent else None))
        return Invocation(call, context, sent, options, locks, self.session)

    def _new_call(
        self, tool: Tool, arguments: dict[str, Any], progress: Progress | None = None
    ) -> tuple[Call, CallContext]:
        cwd, masker = self.session.cwd, self.masker
        context = CallContext(self._inner_toolbox(), self._surroundings, cwd, progress, masker)
        return Call(context.call_id, tool, arguments, cwd, self._toolbox, context, masker), context

    def _waiting_call(self, saved: dict[str, Any]) -> Call:
        bound = self.table.by_name.get(saved["tool"])
        tool = (
            bound.tool if bound else Tool(saved["tool"], source=saved["source"], risk=saved["risk"])
        )
        if saved.get("runner", tool.runner) != tool.runner:
            tool = tool.replace(runner=saved["runner"])
        call, _ = self._new_call(tool, saved["arguments"])
        call.id, call.cwd, call.reason = saved["id"], Path(saved["cwd"]), saved["reason"]
        call.decision = "pending"
        return call

    def _refused_call(self, name: str, arguments: Any, result: ToolResult) -> Call:
        """What observers are shown of a call whose name or arguments were wrong."""
        from toolcrib.validation.parsing import as_text, parse

        try:
            given = parse(as_text(arguments))
        except ArgumentsError:
            given = {}
        label = self.masker.text(encodable(str(name)))[:200].strip() or "(no name)"
        bound = self.table.by_name.get(name)
        call, _ = self._new_call(bound.tool if bound else Tool(label), given)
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


_NEVER_AWAITABLE = frozenset({str, int, float, bool, type(None), dict, list})


def _cut_off(tool: Tool) -> ToolError:
    return ArgumentsError(
        f"{tool.name} was not run: the response was cut off at its token limit, so the arguments "
        "may be incomplete. Send the call again, shorter if it was long."
    )
