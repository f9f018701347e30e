"""Telling plugins that a call has ended."""

from __future__ import annotations

import logging
from collections.abc import Iterable

from toolcrib.call.output import redacted
from toolcrib.contracts.call import Call
from toolcrib.discovery.hooks import Implementation
from toolcrib.errors import describe_exception
from toolcrib.result import ToolResult
from toolcrib.support.masking import Masker


def notify(
    observers: Iterable[Implementation], call: Call, result: ToolResult, masker: Masker
) -> None:
    """Give each observer copies of its own. One that raises does not affect the others."""
    for observe in observers:
        try:
            wider = masker.for_observers(call.arguments)
            observe(call=call.redacted(), result=redacted(result, wider))
        except Exception as error:
            logging.getLogger("toolcrib").warning(
                "Plugin %r, in toolcrib_call_finished, raised %s",
                observe.plugin,
                masker.text(describe_exception(error)),
            )
