"""A tool's place in a toolbox."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from toolcrib.contracts.errors import ToolError
from toolcrib.contracts.extensions import Runner
from toolcrib.tools.instances import ToolInstance
from toolcrib.tools.tool import Tool
from toolcrib.validation.schemas import copy_data

if TYPE_CHECKING:
    from concurrent.futures import Future

_UNSET: Any = object()


class Choice(NamedTuple):
    """A tool that was asked for, with settings that it brings along."""

    tool: Tool
    settings: Mapping[str, Any] = {}
    by_selector: bool = False
    # A named copy shares its object with no other tool.
    apart: bool = False


class Holder:
    """The object behind one or more tools, and its state.

    Attributes:
        key: The name that its state is saved under.
        instance: None if the class could not be constructed here. A runner may still manage it.
        problem: Why not.
        settings: The constructor's validated arguments.
        straggler: An inline call that was given up on, but whose thread may still be running.
    """

    def __init__(self, key: str, tool: Tool) -> None:
        self.key = key
        self.instance: ToolInstance | None = None
        self.problem: ToolError | None = None
        self.lacks_settings = False
        self.settings: Mapping[str, Any] = {}
        self.functions: list[Any] = []
        self.straggler: Future[Any] | None = None
        self._tool = tool
        self._state: Any = None
        self._initial: Any = _UNSET

    @property
    def durable(self) -> bool:
        if self.instance is not None:
            return self.instance._durable
        return self._tool.stateful and getattr(self._tool.owner, "durable", True)

    def dump(self) -> Any:
        return self._state if self.instance is None else self.instance.dump_state()

    def load(self, state: Any) -> None:
        if self.instance is None:
            self._state = state
        else:
            self.instance.load_state(state)

    def restore(self, saved: dict[str, Any] | None) -> None:
        """Take the saved state, or the initial one, whatever the last call left behind."""
        if self._initial is _UNSET:
            self._initial = self.dump()
        self.load(copy_data(self._initial) if saved is None else saved["state"])

    def reset(self) -> None:
        self._state, self._initial = None, _UNSET
        if self.instance is not None and hasattr(self.instance._object, "reset"):
            self.instance._object.reset()


class Slot:
    """A final definition, and what it takes to run it.

    Attributes:
        choice: How it was asked for.
        problem: Why its calls are `not_configured`.
        runner: None for inline.
        is_bare: Whether running it is just calling `direct`.
    """

    direct: Callable[..., Any]

    def __init__(
        self,
        tool: Tool,
        choice: Choice,
        holder: Holder,
        runner: Runner | None,
        problem: ToolError | None,
    ) -> None:
        self.tool = tool
        self.choice = choice
        self.holder = holder
        self.runner = runner
        self.problem = problem
        self.instance = ToolInstance(tool, share=holder.instance) if holder.instance else None
        self.is_bare = False
        self.is_async = False
        self.check_output: Callable[[Any], Any] | None = None
        self.validate: Callable[[Any], dict[str, Any]] = self._prepare

    def _prepare(self, arguments: Any) -> dict[str, Any]:
        """Build the validators, on the first call."""
        tool = self.tool
        validate = tool._arguments.validate
        if (output := tool._output) is not None:
            self.check_output = output.check_remote if self.runner else output.check
        self.is_async = tool._signature is not None and tool._signature.is_async
        needs_care = self.runner or self.problem or tool.stateful or tool.timeout or tool.secrets
        if self.instance and not (needs_care or tool.delegates):
            if (direct := self.instance._direct()) is not None:
                self.direct, self.is_bare = direct, True
        self.validate = validate
        return validate(arguments)
