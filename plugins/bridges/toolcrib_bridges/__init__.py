"""Bridges to agent frameworks. None is imported until its bridge is used."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from agents import Tool as AgentsTool
    from agents import ToolApprovalItem
    from langchain_core.tools import BaseTool
    from pydantic_ai.toolsets import AbstractToolset

    from toolcrib import Call, Toolbox

__all__ = ["pending_call", "to_langchain", "to_openai_agents", "to_pydantic_ai"]


def to_langchain(box: Toolbox) -> list[BaseTool]:
    """The toolbox's tools, for LangChain or LangGraph. A call that needs approval interrupts."""
    with _bridging(box, "langchain"):
        from toolcrib_bridges.for_langchain import tools_of
    return tools_of(box)


def to_pydantic_ai(box: Toolbox) -> AbstractToolset[Any]:
    """The toolbox as a Pydantic AI toolset. A call that needs approval is deferred."""
    with _bridging(box, "pydantic-ai"):
        from toolcrib_bridges.for_pydantic_ai import Toolset
    return Toolset(box)


def to_openai_agents(box: Toolbox) -> list[AgentsTool]:
    """The toolbox's tools, for the OpenAI Agents SDK. Policy decides `needs_approval`."""
    with _bridging(box, "openai-agents"):
        from toolcrib_bridges.for_openai_agents import tools_of
    return tools_of(box)


def pending_call(box: Toolbox, item: ToolApprovalItem) -> Call | None:
    """The call behind one of the OpenAI Agents SDK's interruptions, with its preview and caller.

    The call then waits in `box.pending`. Approve it with `box.resolve`, and then let the SDK go on
    with `state.approve`. This runs the preview and uses the store, so in async code, call it in a
    thread.

    Returns:
        None if the interruption is not this toolbox's, or nothing is left to decide.
    """
    with _bridging(box, "openai-agents"):
        from toolcrib_bridges.for_openai_agents import hold
    return hold(box, item)


@contextmanager
def _bridging(box: object, extra: str) -> Iterator[None]:
    from toolcrib import Toolbox

    if not isinstance(box, Toolbox):
        raise ValueError(f"A bridge takes a Toolbox, not a {type(box).__name__}: Toolbox(tools).")
    try:
        yield
    except ImportError as error:
        fault = f"This bridge needs the `{extra}` extra of toolcrib-bridges ({error})."
        fix = f"In a checkout of toolcrib, run `pip install './plugins/bridges[{extra}]'`."
        raise ImportError(f"{fault} {fix}") from error
