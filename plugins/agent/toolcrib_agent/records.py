"""An unfinished run, as it is kept in its toolbox's session."""

from __future__ import annotations

import time
import uuid
from dataclasses import dataclass, field

from toolcrib import Toolbox
from toolcrib_agent.results import Json

# It covers the fields of `Record`, and the keys that `Loop` gives its calls in the journal.
FORMAT = 1

_COUNTS = ("prompt", "completion", "total", "cached", "reasoning")


@dataclass
class Record:
    """All that it takes to go on. Whatever is put here has been masked.

    Attributes:
        root: Its toolbox's, if that has one.
        counted_from: The steps that had been taken when it last ran out of them.
        turn: A reply whose calls are not all answered: its `message`, whether it was `cut_off`,
            and the positions of the calls that masking `altered`.
        asked: What waits for the user: the model's `call_id`, `questions` and `reason`.
    """

    model_format: str
    mode: str
    messages: list[Json]
    root: str | None = None
    run_id: str = field(default_factory=lambda: f"run_{uuid.uuid4().hex[:16]}")
    steps_taken: int = 0
    counted_from: int = 0
    turn: Json | None = None
    asked: Json | None = None
    plan: list[Json] = field(default_factory=list)
    tools_executed: list[Json] = field(default_factory=list)
    node_trace: list[Json] = field(default_factory=list)
    token_usage: dict[str, int] = field(
        default_factory=lambda: {f"{name}_tokens": 0 for name in _COUNTS}
    )

    def trace(self, node: str, **detail: object) -> None:
        entry = {"node": node, "run_id": self.run_id, "seq": len(self.node_trace) + 1}
        self.node_trace.append({**entry, "ts": time.time(), "detail": detail})


class Keeper:
    """Saves one run for whoever started or resumed it last, so that two never both go on."""

    def __init__(self, toolbox: Toolbox, agent_name: str) -> None:
        self._session = toolbox.session
        self._agent_name = agent_name
        self._latest = f"agent/latest/{agent_name}"
        self._claim = uuid.uuid4().hex

    def start(self, record: Record) -> None:
        self._session.put(_driver(record.run_id), self._claim)
        self.save(record)
        self._session.put(self._latest, record.run_id)

    def load(self, run_id: str | None) -> Record:
        """A run, by default the one that this agent started last."""
        wanted = run_id or self._session.get(self._latest)
        saved = wanted and self._session.get(_run(wanted))
        if saved and saved["format"] > FORMAT:
            raise ValueError(
                f"The run {wanted} was saved in format {saved['format']}, and this toolcrib-agent "
                f"reads up to {FORMAT}. Upgrade toolcrib-agent."
            )
        if not saved or saved["agent"] != self._agent_name:
            where = f"session {self._session.id!r}" if self._session.id else "this toolbox"
            raise ValueError(
                f"The agent {self._agent_name!r} has no unfinished run{f' {run_id}' * bool(run_id)}"
                f" in {where}. Start one, or use the session and the name that it ran under."
            )
        return Record(**saved["run"])

    def take_over(self, run_id: str) -> Record:
        self._session.put(_driver(run_id), self._claim)
        return self.load(run_id)  # Read after the claim, so as to have the last driver's work.

    def save(self, record: Record) -> None:
        self._check_claim(record)
        saved = {"format": FORMAT, "agent": self._agent_name, "run": vars(record)}
        self._session.put(_run(record.run_id), saved)

    def forget(self, record: Record) -> None:
        self._check_claim(record)
        self._session.put(_run(record.run_id), None)
        self._session.put(_driver(record.run_id), None)
        if self._session.get(self._latest) == record.run_id:
            self._session.put(self._latest, None)

    def _check_claim(self, record: Record) -> None:
        if self._session.get(_driver(record.run_id)) != self._claim:
            raise ValueError(f"The run {record.run_id} was resumed elsewhere, and goes on there.")


def _run(run_id: str) -> str:
    return f"agent/run/{run_id}"


def _driver(run_id: str) -> str:
    return f"agent/driver/{run_id}"
