"""How a run is told to the model."""

import re
import signal
from typing import Any, NamedTuple

from toolcrib import ToolError

_CUT = re.compile(r"\n\[\.\.\. [\d,]+ bytes left out \.\.\.\]\n")


class Outcome(NamedTuple):
    return_code: int
    stdout: str
    stderr: str


def result_of(outcome: Outcome, duration: float, note: str = "", **more: Any) -> dict[str, Any]:
    """The result, with the verdict ahead of the output."""
    notes = ([note] if note else []) + notes_on(outcome)
    return {
        "success": outcome.return_code == 0,
        "return_code": outcome.return_code,
        "duration": round(duration, 2),
        **more,
        **({"note": " ".join(notes)} if notes else {}),
        "stdout": outcome.stdout,
        "stderr": outcome.stderr,
    }


def notes_on(outcome: Outcome, silence: str = "It printed nothing.") -> list[str]:
    notes = []
    if outcome.return_code < 0:
        number = -outcome.return_code
        notes.append(f"It was ended by signal {number} ({signal.strsignal(number)}).")
    if not (outcome.stdout or outcome.stderr):
        notes.append(silence)
    if _CUT.search(outcome.stdout) or _CUT.search(outcome.stderr):
        notes.append(
            "The middle of the output is left out. To see it, ask for less, or write the output "
            "to a file and read that in parts."
        )
    return notes


def timeout_error(timeout: float, what_next: str, outcome: Outcome) -> ToolError:
    printed = output_so_far(outcome) or "\nIt printed nothing."
    return ToolError(f"Timed out after {timeout:g} s. {what_next}{printed}", "timeout")


def output_so_far(outcome: Outcome) -> str:
    streams = {"stdout": outcome.stdout, "stderr": outcome.stderr}
    return "".join(f"\n{name} so far:\n{text}" for name, text in streams.items() if text)
