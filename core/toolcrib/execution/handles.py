"""A toolbox's tool, as a Python callable."""

from __future__ import annotations

from contextlib import ExitStack
from typing import TYPE_CHECKING, Any

from toolcrib.contracts.errors import ArgumentsError
from toolcrib.contracts.result import ToolResult
from toolcrib.execution.slots import Slot
from toolcrib.execution.waiting import BLOCKING, drive

if TYPE_CHECKING:
    from toolcrib.toolbox import Toolbox


class ToolHandle:
    """Calls one tool through its toolbox, and has the attributes of the tool's definition."""

    def __init__(self, toolbox: Toolbox, slot: Slot) -> None:
        self._toolbox = toolbox
        self._slot = slot
        self._toolcrib_definition = slot.tool
        self._toolcrib_choice = slot.choice._replace(by_selector=False)

    def __call__(self, /, *values: Any, **arguments: Any) -> Any:
        """Return the tool's value, or raise `ToolError`."""
        return _value(self._toolbox.call(self._slot.tool.name, self._named(values, arguments)))

    async def acall(self, /, *values: Any, **arguments: Any) -> Any:
        """The same, for async code."""
        name = self._slot.tool.name
        return _value(await self._toolbox.acall(name, self._named(values, arguments)))

    def reset(self) -> None:
        """Give a stateful tool its initial state again, in the saved session too."""
        if self._slot.tool.stateful:
            drive(self._reset())

    def close(self) -> None:
        """Close the toolbox that this tool is in."""
        self._toolbox.close()

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._slot.tool, name)

    def __repr__(self) -> str:
        return f"<callable {self._slot.tool.source}:{self._slot.tool.name}>"

    def _named(self, values: tuple[Any, ...], arguments: dict[str, Any]) -> dict[str, Any]:
        if not values:
            return arguments
        tool = self._slot.tool
        positional = dict(zip((arg.name for arg in tool.args), values, strict=False))
        if len(positional) < len(values) or not positional.keys().isdisjoint(arguments):
            raise ArgumentsError(f"{tool.name} got too many values. Give the arguments by name.")
        return {**positional, **arguments}

    async def _reset(self) -> None:
        shared, holder = self._toolbox._pipeline.shared, self._slot.holder
        with ExitStack() as held:
            await shared.hold_session(BLOCKING, held)
            await shared.turns.take(holder, BLOCKING, held)
            holder.reset()
            if forget := getattr(self._slot.runner, "reset", None):
                forget(holder.settings)
            shared.records.put({f"state/{holder.key}": None})


def _value(result: ToolResult) -> Any:
    if result.error is not None:
        raise result.error
    return result.value
