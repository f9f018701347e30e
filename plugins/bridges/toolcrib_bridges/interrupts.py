"""Approval through LangGraph's interrupts.

To resume, LangGraph runs a whole node again, and hands out the answers by position. Calls that
share a node run in any order, so here an answer names its call, and a finished call is replayed.
"""

from __future__ import annotations

import asyncio
import threading
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from functools import lru_cache
from typing import Any

from langgraph.errors import GraphInterrupt
from langgraph.runtime import ExecutionInfo, get_runtime
from langgraph.types import interrupt

from toolcrib import Toolbox, ToolResult
from toolcrib_bridges.exporting import digest, is_direct, subject, waiting_call

_Answers = dict[str, tuple[bool, str]]

_HOW = 'Resume with {"id": this id, "approved": true or false}, and a "message" for the model.'


class Interrupts:
    def __init__(self, box: Toolbox) -> None:
        self._box = box
        self._reading = threading.Lock()
        # By task. One that is evicted loses nothing, since its next run reads them all again.
        self._answers: Callable[[str], _Answers] = lru_cache(maxsize=256)(lambda _: {})
        self._running: dict[asyncio.Event, str | None] = {}

    def key(self, name: str, arguments: Any, call_id: str | None) -> str | None:
        """What keeps a call from running again with its node."""
        task, tool = _task(), self._box.offered[name]
        if task is None or task.thread_id is None or call_id is None:
            return None
        if tool.read_only and not self._box.needs_approval(name):
            return None
        # A model's ids can repeat from turn to turn. A task's id does not.
        return f"langgraph/{digest(task.task_id, call_id, name, arguments)}"

    def decide(self, name: str, call_id: str | None, paused: ToolResult) -> bool:
        """Record the answer on a waiting call, or interrupt. False if there is no one to ask."""
        task, call = _task(), waiting_call(self._box, paused)
        if task is None or call is None:
            return False
        # The id of a direct call is the same in any toolbox, so resuming it needs no session.
        direct = is_direct(self._box, name, call)
        asked = f"ask_{digest(task.task_id, call_id, subject(call))}" if direct else call.id
        request = {**call.to_dict(), "id": asked, "how_to_answer": _HOW}
        with self._reading:
            answers = self._answers(task.task_id)
            while asked not in answers:
                match answer := interrupt(request):
                    case {"id": str(answered), "approved": bool(approved)}:
                        answers[answered] = approved, str(answer.get("message") or "")
            decision = answers.pop(asked)
        self._box.resolve(call.id, *decision)
        return True

    @asynccontextmanager
    async def among_neighbours(self) -> AsyncIterator[None]:
        """Hold an interrupt until the node's other calls end, since it would abandon them."""
        task, ended = _task(), asyncio.Event()
        own = self._running[ended] = task.task_id if task else None
        try:
            try:
                yield
            finally:
                del self._running[ended]
                ended.set()
        except GraphInterrupt:
            while others := [e for e, task_id in self._running.copy().items() if task_id == own]:
                await others[0].wait()
            raise


def _task() -> ExecutionInfo | None:
    try:
        runtime = get_runtime()
    except (RuntimeError, KeyError):  # Outside a graph.
        return None
    return runtime.execution_info if runtime else None
