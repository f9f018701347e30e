"""Approval in a framework that keeps paused calls itself, and never tells a tool of a refusal.

Nothing stays pending in the toolbox, where a refusal would strand it. The session keeps only a
digest of each question, so that an approval is spent on the call that was asked about.
"""

from __future__ import annotations

import asyncio
import json
import os
import threading
from contextlib import suppress
from typing import Any
from weakref import WeakValueDictionary

from toolcrib import Call, Toolbox, ToolResult
from toolcrib.support import in_thread
from toolcrib_bridges.exporting import digest, is_direct, is_paused, subject, waiting_call

_QUESTIONS = "bridges/questions"
_MOST_QUESTIONS = 1_000
# By process and session, so that neither a fork nor another session's stalled store holds one.
_editing: WeakValueDictionary[object, threading.Lock] = WeakValueDictionary()


class Handover:
    def __init__(self, box: Toolbox) -> None:
        self._box = box
        self._turns: WeakValueDictionary[object, asyncio.Lock] = WeakValueDictionary()

    def would_ask(self, name: str, arguments: dict[str, Any]) -> bool:
        """Whether to pause before a call: policy says so, or its last attempt met a question."""
        identity = _identity(name, arguments)
        if self._box.needs_approval(name, arguments):
            self._swap(identity, digest(self._box.mask(str(self._box.cwd))))
        return identity in (self._box.session.get(_QUESTIONS) or {})

    async def attempt(self, name: str, arguments: Any, approved: bool) -> ToolResult | Call:
        """The result, or else the call that someone must be asked about."""
        identity = _identity(name, arguments)
        # Identical calls would share one pending entry, and take each other's decision.
        async with self._turns.setdefault((asyncio.get_running_loop(), identity), asyncio.Lock()):
            asked = await in_thread(self._swap, identity, None) if approved else None
            while is_paused(result := await self._box.acall(name, arguments)):
                call = await in_thread(waiting_call, self._box, result)
                if call is None:
                    break
                direct = is_direct(self._box, name, call)
                # The identity has a direct call's tool and arguments, which leaves its folder.
                question = digest(str(call.cwd)) if direct else subject(call)
                # With no record, the framework's approval still covers the call that it showed.
                if not (approved and (asked == question if asked else direct)):
                    await in_thread(self._swap, identity, question)
                    await in_thread(self._box.withdraw, call.id)
                    return call
                await in_thread(self._box.resolve, call.id, True)
                approved = False
            return result

    def _swap(self, identity: str, question: str | None) -> str | None:
        with _editing.setdefault((os.getpid(), self._box.session.id), threading.Lock()):
            questions: dict[str, str] = dict(self._box.session.get(_QUESTIONS) or {})
            earlier = questions.pop(identity, None)
            if question is not None:
                questions[identity] = question
            newest = dict(list(questions.items())[-_MOST_QUESTIONS:])
            self._box.session.put(_QUESTIONS, newest or None)
        return earlier


def _identity(name: str, arguments: Any) -> str:
    with suppress(ValueError, RecursionError):  # The toolbox will say what is wrong with them.
        return digest(name, json.loads(arguments) if isinstance(arguments, str) else arguments)
    return digest(name)
