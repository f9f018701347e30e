"""The middleware step: let plugins wrap, repeat or replace the attempts at a tool."""

from __future__ import annotations

from collections.abc import Callable, Coroutine, Sequence
from functools import partial
from typing import Any, NamedTuple

from toolcrib.build.bound import BoundTool
from toolcrib.call.failures import failure, failure_of
from toolcrib.call.invocation import Invocation
from toolcrib.call.output import remasked
from toolcrib.concurrency.waiter import Start
from toolcrib.contracts.call import Call, Middleware
from toolcrib.discovery.hooks import Hooks
from toolcrib.errors import ToolError
from toolcrib.result import ToolResult
from toolcrib.support.masking import Masker

Attempt = Callable[[Invocation], Coroutine[Any, Any, ToolResult]]


class NamedMiddleware(NamedTuple):
    plugin: str
    function: Middleware | None


# For each tool, what each plugin answered to `toolcrib_middleware`, outermost first.
MiddlewareTable = dict[BoundTool, list[NamedMiddleware]]


def ask_for_middleware(
    tools: Sequence[BoundTool], hooks: Hooks, known: MiddlewareTable
) -> MiddlewareTable:
    """Ask each plugin about each tool, unless the toolbox that this one is a view of has."""
    table: MiddlewareTable = {}
    for bound in tools if hooks.middleware else ():
        earlier = dict(known.get(bound, ()))
        table[bound] = []
        for hook in hooks.middleware:
            answer = earlier[hook.plugin] if hook.plugin in earlier else hook(tool=bound.tool)
            if not (answer is None or callable(answer)):
                raise ValueError(
                    f"Plugin {hook.plugin!r} must answer toolcrib_middleware with None, or with "
                    "a function such as `async def middleware(call, proceed)`."
                )
            table[bound].append(NamedMiddleware(hook.plugin, answer))
    return table


def with_middleware(layers: Sequence[NamedMiddleware], attempt: Attempt, masker: Masker) -> Attempt:
    """The attempt inside its middleware; with none, the attempt itself."""
    return _Wrapped(layers, attempt, masker).run if layers else attempt


class _Wrapped:
    def __init__(self, layers: Sequence[NamedMiddleware], attempt: Attempt, masker: Masker) -> None:
        self._layers = layers
        self._attempt = attempt
        self._masker = masker

    async def run(self, invocation: Invocation) -> ToolResult:
        outer = partial(self._run_layers, invocation.call)
        result = await invocation.locks.waiter.run_around(outer, partial(self._attempt, invocation))
        return remasked(result, self._masker)

    async def _run_layers(self, call: Call, attempt: Start[ToolResult]) -> ToolResult:
        attempts = _OneAtATime(attempt)
        proceed: Start[ToolResult] = attempts.run
        for layer in reversed(self._layers):
            proceed = partial(self._run_layer, layer, call, proceed)
        try:
            return await proceed()
        finally:
            await attempts.close()

    async def _run_layer(
        self, layer: NamedMiddleware, call: Call, proceed: Start[ToolResult]
    ) -> ToolResult:
        assert layer.function is not None
        try:
            result = await layer.function(call, proceed)
        except BaseException as error:
            who = f"The middleware of plugin {layer.plugin!r}"
            return failure(failure_of(who, error, self._masker), self._masker)
        if isinstance(result, ToolResult):
            return result
        fault = f"The middleware of plugin {layer.plugin!r} must return a ToolResult"
        return failure(ToolError(f"{fault}, not {type(result).__name__}."), self._masker)


class _OneAtATime:
    """Keeps attempts from overlapping each other, or outliving the call and its locks."""

    def __init__(self, attempt: Start[ToolResult]) -> None:
        import asyncio

        self._attempt = attempt
        self._lock = asyncio.Lock()
        self._closed = False

    async def run(self) -> ToolResult:
        async with self._lock:
            if self._closed:
                raise RuntimeError("This call has ended. Await proceed() inside the middleware.")
            return await self._attempt()

    async def close(self) -> None:
        self._closed = True
        if self._lock.locked():  # The middleware left an attempt running in a task of its own.
            async with self._lock:
                pass
