"""Running a call with the arguments that its approver changed."""

from __future__ import annotations

import json
from typing import Any

from toolcrib.call.failures import failure_of
from toolcrib.call.invocation import Invocation
from toolcrib.errors import ArgumentsError
from toolcrib.support.masking import Masker
from toolcrib.tools.tool import spec_of
from toolcrib.validation.parsing import as_text, parse
from toolcrib.validation.schemas import portable_parameter

_LONGEST_VALUE_SHOWN = 2_000


def apply_edit(invocation: Invocation, edit: dict[str, Any], masker: Masker) -> None:
    """Validate the edited arguments in full, and leave a note of the change for the model."""
    call = invocation.call
    _ = invocation.fingerprint  # The caller repeats the call as it was, so that is its identity.
    shown = masker.arguments(call.arguments)
    # The model may have sent an argument under the name that its provider allows.
    replaced = {*edit, *map(portable_parameter, edit)}
    kept = {k: v for k, v in parse(as_text(invocation.sent)).items() if k not in replaced}
    try:
        call.arguments = spec_of(call.tool).arguments.validate({**kept, **edit})
    except ArgumentsError as error:
        message = f"{call.tool.name} was not run: the approver's edit is not valid: {error}"
        raise ArgumentsError(message) from None
    except Exception as error:
        raise failure_of(f"Checking the arguments of {call.tool.name}", error, masker) from None
    invocation.edit = masker.arguments(edit)
    changes = [f"{k} = {_brief(v, masker)}" for k, v in edit.items() if shown.get(k, ...) != v]
    if changes:
        invocation.notes.append(
            f"[The approver changed this call of {call.tool.name}: {', '.join(changes)}]"
        )


def _brief(value: Any, masker: Masker) -> str:
    text = json.dumps(masker.data(value), ensure_ascii=False)
    return text if len(text) <= _LONGEST_VALUE_SHOWN else f"{text[:_LONGEST_VALUE_SHOWN]}..."
