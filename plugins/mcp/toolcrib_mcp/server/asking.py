"""The question that a client's user is asked, and what the answer means."""

from __future__ import annotations

import asyncio
import json
from collections.abc import Awaitable, Callable, Mapping
from typing import Any

from mcp import types
from mcp.server.context import ServerRequestContext

from toolcrib import Call, Deny

ANSWER_SECONDS = 600

# A field to tick, because some clients accept an empty form without showing it.
FORM: dict[str, Any] = {
    "type": "object",
    "properties": {
        "approve": {"type": "boolean", "title": "Run it", "default": False},
        "reason": {"type": "string", "title": "If not, what to tell the model"},
    },
    "required": ["approve"],
}

_FORMS = types.ClientCapabilities(
    elicitation=types.ElicitationCapability(form=types.FormElicitationCapability())
)


def can_ask(context: ServerRequestContext[Any]) -> bool:
    return context.session.check_client_capability(_FORMS)


def question(call: Mapping[str, Any]) -> str:
    """All that a call will do, from its `to_dict()`. Nothing is shortened or left invisible."""
    lines = [f"Run {call['tool']} in {call['cwd']}? It needs approval: {call['reason']}."]
    for name, value in call["arguments"].items():
        lines.append(f"{name} = {json.dumps(value, ensure_ascii=False)}")
    return "\n".join(map(_visible, lines))


def decision(answer: types.ElicitResult) -> bool | Deny:
    content = answer.content or {}
    if answer.action == "accept" and content.get("approve") is True:
        return True
    return Deny(str(content.get("reason") or ""))


def approver(context: ServerRequestContext[Any]) -> Callable[[Call], Awaitable[bool | Deny]]:
    """Asks in the middle of a call, as revisions before 2026 do."""
    loop = asyncio.get_running_loop()

    async def elicit(message: str) -> bool | Deny:
        try:
            async with asyncio.timeout(ANSWER_SECONDS):
                answer = await context.session.elicit_form(message, FORM, context.request_id)
        except TimeoutError:
            return Deny(f"no one answered within {ANSWER_SECONDS} seconds.")
        return decision(answer)

    async def approve(call: Call) -> bool | Deny:
        # A sync tool that delegates brings its questions on another loop.
        asked = asyncio.run_coroutine_threadsafe(elicit(question(call.to_dict())), loop)
        return await asyncio.wrap_future(asked)

    return approve


def _visible(line: str) -> str:
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in line)
