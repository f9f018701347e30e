"""The end of the path: validate the output, mask, cap."""

from __future__ import annotations

import json
import logging
import sys
from typing import Any

from toolcrib.contracts.errors import (
    ApprovalRequired,
    ArgumentsError,
    ToolError,
    describe_exception,
)
from toolcrib.contracts.result import UNPARSED, Image, ToolResult
from toolcrib.execution.slots import Slot
from toolcrib.support.jsondata import encodable, json_data
from toolcrib.support.masking import Masker

MAX_TEXT = 50_000

_log = logging.getLogger("toolcrib")
_encode = json.JSONEncoder(ensure_ascii=False, allow_nan=False, separators=(",", ":")).encode


def success(slot: Slot, value: Any, masker: Masker) -> ToolResult:
    """The result for what a tool returned. Raises `ToolError` if the value will not do."""
    try:
        if slot.check_output is not None:
            value = slot.check_output(value)
        if not masker.active:
            if type(value) is int:
                return ToolResult(value, str(value), value)
            if (text := _plain_json(value)) is not None:
                return ToolResult(value, capped(text), UNPARSED, (), None, text)
        images: list[Image] = []

        def keep(image: Image) -> str:
            images.append(image)
            return repr(image)

        data = json_data(value, keep)
        return of_data(value, masker.data(data) if masker.active else data, tuple(images))
    except ValueError as error:
        from toolcrib.validation.outputs import explain

        fault = f"{slot.tool.name} ran, but its result is not valid: {explain(error)}."
        raise ToolError(fault, "invalid_output") from None
    except Exception as error:
        raise failure_of(f"The result of {slot.tool.name}", error, masker) from None


def _plain_json(value: Any) -> str | None:
    """The JSON text of a value that needs no converting; None for any other, and for a string."""
    if isinstance(value, str):
        return None
    try:
        text = _encode(value)
        if not text.isascii():
            text.encode()
    except (TypeError, ValueError, RecursionError):
        return None
    return text


def of_data(value: Any, data: Any, images: tuple[Image, ...]) -> ToolResult:
    # Providers refuse a blank text block, so a blank string is shown in quotes.
    is_text = isinstance(data, str) and data and not data.isspace()
    return ToolResult(value, capped(data if is_text else _encode(data)), data, images)


def capped(text: str) -> str:
    if len(text) <= MAX_TEXT:
        return text
    half = MAX_TEXT // 2 - 100
    dropped = len(text) - 2 * half
    note = f"[... {dropped:,} characters left out. Ask for less at a time to see them. ...]"
    return f"{text[:half]}\n{note}\n{text[-half:]}"


def failure(error: ToolError, masker: Masker) -> ToolResult:
    error = masked(error, masker)
    result = ToolResult(None, f"Error ({error.kind}): {error.message}", error=error)
    result._call_id = error._pending_id
    return result


def masked(error: ToolError, masker: Masker) -> ToolError:
    """A copy that is safe to show. It keeps its cause only if no secret is in that traceback."""
    message = capped(masker.text(encodable(error.message or "The tool gave no reason.")))
    is_value_error = isinstance(error, ArgumentsError)
    copy = ArgumentsError(message) if is_value_error else ToolError(message, error.kind)
    copy._pending_id = error._pending_id
    cause = error.__cause__
    if cause is not None and (not masker.active or masker.text(t := _traceback(cause)) == t):
        copy.__cause__ = cause
    copy.__suppress_context__ = True
    return copy


def failure_of(who: str, error: BaseException, masker: Masker) -> ToolError:
    """What an exception from a tool or a plugin comes to. An interruption is raised again."""
    while isinstance(error, BaseExceptionGroup) and len(error.exceptions) == 1:
        error = error.exceptions[0]
    if isinstance(error, ToolError):
        return error
    if _is_interruption(error):
        raise error
    if isinstance(error, ApprovalRequired):
        waiting = ToolError(str(error), "approval_required")
        waiting._pending_id = error.calls[0].id if error.calls else None
        return waiting
    if _log.isEnabledFor(logging.DEBUG):
        _log.debug("%s raised:\n%s", who, masker.text(_traceback(error)))
    converted = ToolError(f"{who} raised {describe_exception(error)}")
    converted.__cause__ = error
    return converted


def _is_interruption(error: BaseException) -> bool:
    if isinstance(error, BaseExceptionGroup):
        return any(map(_is_interruption, error.exceptions))
    asyncio = sys.modules.get("asyncio")
    if asyncio is not None and isinstance(error, asyncio.CancelledError):
        # A tool that awaits a task that was cancelled has failed, and its caller has not left.
        try:
            return bool(asyncio.current_task().cancelling())
        except (RuntimeError, AttributeError):
            return False
    return not isinstance(error, Exception | SystemExit)


def _traceback(error: BaseException) -> str:
    from traceback import format_exception

    return "".join(format_exception(error))


def redacted(result: ToolResult, masker: Masker) -> ToolResult:
    """The copy that observers get."""
    if result.error is not None:
        copy = failure(ToolError(result.error.message, result.error.kind), masker)
    else:
        data = masker.data(result.data, by_key=True)
        copy = of_data(data, data, result.images)
    copy._call_id, copy.duration = result.call_id, result.duration
    return copy


def recorded(result: ToolResult) -> dict[str, Any]:
    """The result as the journal keeps it."""
    record = result.to_dict()
    return {key: record[key] for key in ("data", "images", "call_id", "error")}


def replayed(record: dict[str, Any], masker: Masker) -> ToolResult:
    from base64 import b64decode

    if record["error"] is not None:
        result = failure(ToolError(record["error"]["message"], record["error"]["kind"]), masker)
    else:
        data = masker.data(record["data"])
        images = tuple(Image(b64decode(i["base64"]), i["media_type"]) for i in record["images"])
        result = of_data(data, data, images)
    result._call_id = record["call_id"]
    return result
