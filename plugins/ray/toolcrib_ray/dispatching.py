"""From a call to a Ray task, or to an actor's method, and back."""

from __future__ import annotations

import asyncio
import hmac
import inspect
import os
import pickle
import threading
from collections.abc import Callable, Mapping
from concurrent import futures
from contextlib import suppress
from functools import cache
from typing import Any

from toolcrib import Call, Tool, ToolError
from toolcrib.support import child_environment, mark_cut
from toolcrib_isolation import Packer
from toolcrib_ray import worker
from toolcrib_ray.capacity import Capacity
from toolcrib_ray.failures import loss, setup_failure
from toolcrib_ray.flights import Flight, Flights, Listeners
from toolcrib_ray.library import if_connected, ray

_READ_ONLY_ATTEMPTS = 4
_CLOSING_SECONDS = 10
# Up to this many calls in flight, each hears of its reply at once.
_FEW = 16
# Ray shows runtime environments to anyone, and a plain digest would let them guess at a secret.
_DIGEST_KEY = os.urandom(16)


class Dispatcher:
    """One runner's calls.

    Args:
        reserves: Ray's `num_cpus`, `num_gpus` and `resources` options.
        direct: False through Ray Client, which cannot stream, and where a look is a request.
    """

    def __init__(self, reserves: Mapping[str, Any], node_wait: float, direct: bool) -> None:
        self._reserves = {name: value for name, value in reserves.items() if value is not None}
        self._uses_gpus = bool(reserves["num_gpus"])
        self._direct = direct
        self._packer = Packer()
        self._capacity = Capacity(reserves, node_wait)
        self._flights = Flights(self._capacity.obstacle)
        self._tasks: dict[tuple[Tool, str, bool], tuple[Any, bool]] = {}
        self._warm: set[tuple[tuple[str, ...], str]] = set()
        # By the id of the settings, which stands for the tool's object.
        self._actors: dict[int, Any] = {}
        self._lock = threading.Lock()

    def connected(self) -> bool:
        return bool(ray.is_initialized())

    async def warm(self, call: Call) -> None:
        """Have Ray build the tool's environment, and start a worker in it, on a node that fits."""
        tool, group = call.tool, _group(call)
        if (tool.requirements, group) in self._warm:
            return
        if nodes := await asyncio.to_thread(if_connected, self._capacity.fitting_nodes):
            # It reserves nothing, or a busy cluster would hold a call up past any timeout.
            task = _remote(worker.perform_here, False).options(
                num_cpus=0,
                label_selector={"ray.io/node-id": f"in({','.join(nodes)})"},
                runtime_env=_runtime_env(tool, group),
            )
            with suppress(ray.exceptions.RayError):  # The call itself may fare better.
                await self._fly(tool, lambda: Flight(task.remote(b""), False, False), {})
                self._warm.add((tool.requirements, group))

    async def run(
        self, call: Call, settings: Mapping[str, Any], state: Any, progress: Callable[..., None]
    ) -> tuple[Any, Any]:
        tool, group = call.tool, _group(call)
        parcel = self._packer.pack(call, settings, state)
        # Ray passes bytes as they are, and would take far longer over an object.
        packed = pickle.dumps(parcel, pickle.HIGHEST_PROTOCOL)
        streams = self._direct and parcel.context is not None
        listeners: Listeners = {"progress": progress, "output": call.context.emit, "cut": mark_cut}
        if parcel.resident is None:
            task, gentle = self._task(tool, group, streams)
            reply = await self._anywhere(
                tool, lambda: Flight(task.remote(packed), streams, gentle), listeners
            )
        else:
            reply = await self._at_home(tool, group, id(settings), packed, streams, listeners)
        return self._packer.unpack(call, reply)

    def reset(self, settings: Mapping[str, Any]) -> None:
        with self._lock:
            actor = self._actors.pop(id(settings), None)
        _dismiss([] if actor is None else [actor])

    def close(self) -> None:
        self._flights.close()
        with self._lock:
            actors, self._actors = list(self._actors.values()), {}
        _dismiss(actors)

    async def _anywhere(
        self, tool: Tool, submit: Callable[[], Flight], listeners: Listeners
    ) -> Any:
        attempts = _READ_ONLY_ATTEMPTS if tool.read_only else 1
        for _ in range(attempts):
            try:
                return await self._fly(tool, submit, listeners)
            except ray.exceptions.RayError as error:
                failure = loss(tool, error, attempts, resident=False)
        raise failure

    async def _at_home(
        self,
        tool: Tool,
        group: str,
        home: int,
        packed: bytes,
        streams: bool,
        listeners: Listeners,
    ) -> Any:
        actor = None

        def submit() -> Flight:
            nonlocal actor
            with self._lock:
                if (actor := self._actors.get(home)) is None:
                    options = {**self._reserves, "runtime_env": _runtime_env(tool, group)}
                    actor = self._actors[home] = _resident().options(**options).remote()
            method = actor.stream if streams else actor.perform
            return Flight(method.remote(packed), streams, True, actor)

        try:
            return await self._fly(tool, submit, listeners)
        except BaseException as error:
            with self._lock:
                if actor is not None and self._actors.get(home) is actor:
                    del self._actors[home]
            if_connected(ray.kill, actor)
            if isinstance(error, ray.exceptions.RayError):
                raise loss(tool, error, 1, resident=True) from None
            raise

    async def _fly(self, tool: Tool, submit: Callable[[], Flight], listeners: Listeners) -> Any:
        if not ray.is_initialized():  # Submitting would start a cluster.
            raise ToolError("This process has disconnected from Ray.", "interrupted")
        flight = self._flights.launch(submit)
        try:
            return await flight.reply(listeners, self._direct and len(self._flights) > _FEW)
        except asyncio.CancelledError:
            await flight.stopped()
            raise
        except ray.exceptions.RayError as error:
            if failure := flight.reason or setup_failure(tool, error):
                raise failure from None
            raise
        finally:
            self._flights.land(flight)

    def _task(self, tool: Tool, group: str, streams: bool) -> tuple[Any, bool]:
        """What submits a tool's calls, and whether the tool is async."""
        if (known := self._tasks.get((tool, group, streams))) is None:
            functions = (tool.function, type(tool.function).__call__)
            is_async = any(map(inspect.iscoroutinefunction, functions))
            # An object may hold things that belong to one thread, so all its calls get the same.
            perform = worker.perform if is_async or tool.owner is not None else worker.perform_here
            remote = _remote(worker.stream if streams else perform, self._uses_gpus)
            task = remote.options(
                name=tool.name, runtime_env=_runtime_env(tool, group), **self._reserves
            )
            known = self._tasks[tool, group, streams] = task, is_async
        return known


@cache
def _remote(function: Callable[[bytes], Any], uses_gpus: bool) -> Any:
    # Ray's own retries would repeat a side effect, and after running out of memory never end.
    # Only a worker's exit is sure to free a GPU's memory for whoever reserves it next.
    define: Any = ray.remote(max_retries=0, max_calls=int(uses_gpus))
    return define(function)


@cache
def _resident() -> Any:
    return ray.remote(max_restarts=0, max_task_retries=0)(worker.Resident)


def _group(call: Call) -> str:
    """Ray keeps workers apart by environment, so one that saw a secret serves no other tool."""
    tool = call.tool
    if not (tool.env or tool.secrets):
        return "plain"
    variables = sorted(child_environment(call.context.environ, tool.env, tool.secrets).items())
    digest = hmac.digest(_DIGEST_KEY, ascii(variables).encode(), "sha256").hex()[:32]
    return " ".join([digest, *sorted(tool.env)])


def _runtime_env(tool: Tool, group: str) -> dict[str, Any]:
    packages = {"uv": sorted(tool.requirements)} if tool.requirements else {}
    return {"env_vars": {worker.GROUP_VARIABLE: group}, **packages}


def _dismiss(actors: list[Any]) -> None:
    """Let actors close their tools, and then end them."""
    closing = [if_connected(lambda a: a.close.remote().future(), actor) for actor in actors]
    futures.wait(filter(None, closing), _CLOSING_SECONDS)
    for actor in actors:
        if_connected(ray.kill, actor)
