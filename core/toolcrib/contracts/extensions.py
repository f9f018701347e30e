"""The protocols of named extensions: runners and stores."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any, Protocol, runtime_checkable

if TYPE_CHECKING:
    from toolcrib.contracts.call import Call

Progress = Callable[[float, float | None, str], None]


@runtime_checkable
class Runner(Protocol):
    """Runs tools somewhere. Register the class in the `toolcrib.runners` entry-point group.

    The constructor's arguments are the runner's settings, and it must be cheap. A toolbox
    makes one runner for each distinct set of settings. Calls may overlap, and may arrive on
    different event loops.

    A runner may also have `async prepare(call, progress)`, which is awaited before each `run`
    and outside the tool's timeout: the place to build an environment. One that keeps live objects
    may have `reset(settings)`, to forget the object made from that very mapping.
    """

    async def run(
        self, call: Call, settings: Mapping[str, Any], state: Any, progress: Progress
    ) -> tuple[Any, Any]:
        """Run the call, and return its value and the new state.

        `settings` are the validated arguments for the tool's constructor. `state` is JSON data.
        It is None for a tool that is stateless or not durable, and may be None for a durable one
        that is to start afresh. `ToolInstance` turns these into a running tool.
        If the tool moves its `cwd`, assign it to `call.context.cwd`.

        Raise `ToolError` for a failure. A timeout arrives as a cancellation, and the work must
        have stopped by the time that it propagates.
        """

    def close(self) -> None:
        """Stop everything that this runner started."""


@runtime_checkable
class Store(Protocol):
    """Keeps sessions. Register the class in `toolcrib.stores`, under its URL scheme.

    The constructor takes the URL. Values are JSON data, and every method may be called from
    any thread. A store may also have `close()`, and `paths`: local files that tools must not
    write.
    """

    def lock(self, session: str) -> AbstractContextManager[object]:
        """Wait until no one else holds the session's lock, in any process, and hold it.

        It is released when its holder dies, and may be released by another thread than the
        one that took it. The other methods work with or without it, and never wait for it.
        """

    def get(self, session: str, key: str) -> Any:
        """The value, or None if there is none."""

    def put(self, session: str, items: Mapping[str, Any]) -> None:
        """Save all of the items durably, or none of them. A value of None deletes its key."""

    def keys(self, session: str) -> list[str]:
        """The session's keys."""

    def sessions(self) -> list[str]:
        """The sessions that have at least one key."""

    def delete(self, session: str) -> None:
        """Remove the session, if it exists."""
