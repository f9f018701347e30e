"""Making the `Call` objects that hooks, approvers and runners see."""

from __future__ import annotations

from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from toolcrib.build.surroundings import Surroundings
from toolcrib.call.context import CallContext
from toolcrib.call.options import NO_OPTIONS, CallOptions
from toolcrib.contracts.call import Call
from toolcrib.errors import ArgumentsError
from toolcrib.sessions.state import SessionState
from toolcrib.support.jsondata import encodable
from toolcrib.support.masking import Masker
from toolcrib.tools.tool import Tool


class CallFactory:
    """Makes the calls of one toolbox or view.

    Args:
        toolbox: What hooks find in `Call.toolbox`.
        inner_toolbox: The toolbox that tools call other tools through.
    """

    def __init__(
        self,
        toolbox: Any,
        inner_toolbox: Any,
        surroundings: Surroundings,
        session: SessionState,
        masker: Masker,
    ) -> None:
        self._toolbox = toolbox
        self._inner_toolbox = inner_toolbox
        self._surroundings = surroundings
        self._session = session
        self._masker = masker

    def new(
        self, tool: Tool, arguments: dict[str, Any], options: CallOptions, parent: Call | None
    ) -> tuple[Call, CallContext]:
        cwd, masker = self._session.cwd, self._masker
        context = CallContext(
            self._inner_toolbox, self._surroundings, cwd, options.progress, masker
        )
        call = Call(
            context.call_id,
            tool,
            arguments,
            cwd,
            self._toolbox,
            context,
            masker,
            datetime.now(UTC),
            context.caller,
            options.model_call_id,
            options.group,
            parent,
        )
        if options.on_event is not None:
            from toolcrib.call.events import CallEvents

            context.events = CallEvents(call, options.on_event, masker)
        return call, context

    def waiting(self, saved: dict[str, Any], tool: Tool | None) -> Call:
        """A waiting call, from its record. The first release's records have fewer fields."""
        tool = tool or Tool(saved["tool"], source=saved["source"], risk=saved["risk"])
        if saved.get("runner", tool.runner) != tool.runner:
            tool = tool.replace(runner=saved["runner"])
        call, _ = self.new(tool, saved["arguments"], NO_OPTIONS, None)
        call.id, call.cwd, call.reason = saved["id"], Path(saved["cwd"]), saved["reason"]
        call.caller = call.context.caller = saved.get("caller")
        call.model_call_id, call.group = saved.get("model_call_id"), saved.get("group")
        call.decision, call.preview = "pending", saved.get("preview")
        if "created" in saved:
            call.created = datetime.fromisoformat(saved["created"])
        elif "since" in saved:
            call.created = datetime.fromtimestamp(saved["since"], UTC)
        return call

    def refused(
        self, name: str, tool: Tool | None, sent: Any, options: CallOptions, parent: Call | None
    ) -> tuple[Call, CallContext]:
        """What observers are shown of a call whose name or arguments were wrong."""
        from toolcrib.validation.parsing import as_text, parse

        try:
            arguments = {} if options.refusal else parse(as_text(sent))
        except ArgumentsError:
            arguments = {}
        label = self._masker.text(encodable(str(name)))[:200].strip() or "(no name)"
        return self.new(tool or Tool(label), arguments, options, parent)
