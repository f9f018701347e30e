"""The state of one tool call, from validation to its result."""

from __future__ import annotations

from collections.abc import Mapping
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, NamedTuple

from toolcrib.build.bound import Abandoned
from toolcrib.call.context import CallContext
from toolcrib.concurrency.locks import LockScope
from toolcrib.concurrency.waiter import Waiter
from toolcrib.contracts.call import Approver, Call
from toolcrib.errors import ToolError
from toolcrib.result import ToolResult
from toolcrib.support.context import Progress
from toolcrib.tools.tool import spec_of

if TYPE_CHECKING:
    from toolcrib.contracts.event import Listener


class CallOptions(NamedTuple):
    """What a caller may give besides a tool's name and arguments.

    Attributes:
        key: An idempotency key, which makes the call run at most once.
        scope: The id of the response, or of the delegating call, that this call is a part of.
        locks: Those of the response that this call is a part of.
        refusal: Why the call must not run, if the response that it is a part of says so.
    """

    key: str | None = None
    approve: Approver | None = None
    progress: Progress | None = None
    on_event: Listener | None = None
    scope: str | None = None
    locks: LockScope | None = None
    model_call_id: str | None = None
    group: str | None = None
    refusal: ToolError | None = None

    @property
    def are_plain(self) -> bool:
        """Whether they leave a call free to take the short cut."""
        return self.key is None and self.on_event is None and self.refusal is None


class Invocation:
    """What the steps of one call hand on to each other.

    Attributes:
        sent: The arguments as they were sent, before validation.
        session: Tells a call of the same toolbox from a call of some other one.
        key: The idempotency key, prefixed with the id of the response or parent call that it
            belongs to.
        inner_scope: For a tool that delegates, the id that prefixes the keys of its own calls.
            It is the same on every repeat of this call.
        asked_about_arguments: Whether a hook asked for approval of these very arguments.
        preview_digest: Stands for what the approver is shown that the call would do.
        was_decided_earlier: Whether it has used a decision that `resolve` recorded.
        is_refused: Whether a decision came to nothing: it said no, or its edit was turned down.
        notes: What to tell the model besides the result, such as an approver's edit.
        attempted: Whether the call got past all its middleware at least once.
        record: The journal's record that the tool has started.
        changes: What the last successful attempt changed in the session.
        abandoned: An attempt that is still running, though no one waits for it.
    """

    approve: Approver | None = None
    asked_about_arguments = False
    preview_digest: str | None = None
    was_decided_earlier = False
    is_refused = False
    attempted = False
    record: dict[str, Any] | None = None
    abandoned: Abandoned | None = None
    _fingerprint: str | None = None

    def __init__(
        self,
        call: Call,
        context: CallContext,
        sent: Any,
        options: CallOptions,
        locks: LockScope,
        session: object,
    ) -> None:
        self.call = call
        self.context = context
        self.sent = sent
        self.options = options
        self.locks = locks
        self.session = session
        self.notes: list[str] = []
        self.changes: dict[str, Any] = {}
        self.key = None if options.key is None else f"{options.scope or 'key'}/{options.key}"
        self.inner_scope: str | None = None
        if call.tool.delegates:
            self.inner_scope = self.key or f"{options.scope or 'run'}/{self.fingerprint}"

    @property
    def fingerprint(self) -> str:
        """A digest of the tool and its arguments, which tells a repeat from another call."""
        if self._fingerprint is None:
            from toolcrib.sessions.fingerprints import digest
            from toolcrib.validation.parsing import as_text, parse

            tool, arguments = self.call.tool, self.call.arguments
            # Defaults such as a fresh UUID differ on every call, so hash the arguments as sent.
            if spec_of(tool).arguments.makes_up_defaults:
                is_parsed = isinstance(self.sent, Mapping)
                arguments = self.sent if is_parsed else parse(as_text(self.sent))
            self._fingerprint = digest(tool.source, tool.name, arguments)
        return self._fingerprint

    @property
    def has_delegating_parent(self) -> bool:
        return self.call.parent is not None and self.call.parent.tool.delegates

    @property
    def inner_group(self) -> str | None:
        """The `group` of the calls that this one makes."""
        return self.call.group or (self.inner_scope and group_of(self.inner_scope))

    def identified(self, result: ToolResult) -> ToolResult:
        """Give the result this call's id, unless it has the id of a call that is waiting."""
        result.call_id = getattr(result.error, "call_id", None) or self.call.id
        return result


# The call whose tool is running here, which is the parent of any call made from here.
running: ContextVar[Invocation | None] = ContextVar("toolcrib_running", default=None)


def group_of(scope: str) -> str:
    from toolcrib.sessions.fingerprints import digest

    return f"group_{digest(scope)[:16]}"


def new_lock_scope(waiter: Waiter) -> LockScope:
    """A scope for work that the running tool, if there is one, is waiting for."""
    parent = running.get()
    return LockScope(waiter, parent.locks if parent else None)
