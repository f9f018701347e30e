"""The tools that only signal to the agent: a question for the user, and the plan."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, model_validator

from toolcrib import Tool
from toolcrib_agent.results import Json


class Option(BaseModel):
    model_config = ConfigDict(extra="forbid")

    value: str
    label: str = ""

    @model_validator(mode="before")
    @classmethod
    def _from_bare_value(cls, given: Any) -> Any:
        return {"value": str(given)} if type(given) in (str, int, float) else given


class Question(BaseModel):
    model_config = ConfigDict(extra="forbid")

    id: str = Field(min_length=1, description="A short name, which keys the answer.")
    text: str = Field(min_length=1)
    type: Literal["text", "single_choice", "multi_choice", "boolean", "number"] = "text"
    options: list[Option] | None = Field(None, description="Needed for the two choice types.")
    required: bool = True

    @model_validator(mode="after")
    def _has_choices(self) -> Self:
        if self.options and "type" not in self.model_fields_set:
            self.type = "single_choice"
        if self.type.endswith("choice") and not self.options:
            raise ValueError(f"a {self.type} question needs options")
        return self


def _distinct(questions: list[Question]) -> list[Question]:
    if len({question.id for question in questions}) < len(questions):
        raise ValueError("each question needs an id of its own")
    return questions


def ask_user(
    questions: Annotated[list[Question], Field(min_length=1), AfterValidator(_distinct)],
    reason: str | None = None,
) -> str:
    """Ask the user for what you cannot find out yourself, and wait for the answers.

    Put all your questions in one call. Other tools called in the same turn are not run.

    Args:
        questions: What to ask.
        reason: Why you need to know.
    """
    return "The user has not answered yet."


def set_plan(steps: Annotated[list[str], Field(min_length=1)]) -> str:
    """Show the user your plan, before work that takes several steps. It replaces any earlier one.

    Args:
        steps: A short line for each step. They are numbered from 1.
    """
    return f"The plan is set, with steps 1 to {len(steps)}. Report on each with update_step."


def update_step(step: int, status: Literal["running", "done", "skipped", "error"]) -> str:
    """Show the user how a step of your plan stands. A step that is not in the plan is ignored.

    Args:
        step: Its number, from 1.
        status: How it stands.
    """
    return "Noted."


def _signal(function: Callable[..., str]) -> Tool:
    # Stateful, so that the signals of one turn take effect in the order they were sent.
    return Tool(
        function=function, source="agent", risk=0, read_only=True, runner="inline", stateful=True
    )


ASK_USER = _signal(ask_user)
PLANNING = (_signal(set_plan), _signal(update_step))


def replanned(plan: list[Json], name: str, arguments: Json) -> list[Json]:
    """The plan after a call of `set_plan` or `update_step`."""
    if name == "set_plan":
        steps = enumerate(arguments["steps"], 1)
        return [{"step": n, "description": text, "status": "pending"} for n, text in steps]
    changed = {"status": arguments["status"]}
    return [{**step, **changed} if step["step"] == arguments["step"] else step for step in plan]


def checked_answers(questions: list[Json], answers: Mapping[str, Any]) -> Json:
    """The answers by id, each of its question's type, with None for one that was left out."""
    ids = [question["id"] for question in questions]
    if not isinstance(answers, Mapping):
        raise ValueError(f"Answers are a dict, keyed by the questions' ids: {', '.join(ids)}.")
    if unknown := [name for name in answers if name not in ids]:
        raise ValueError(f"No question has the id {unknown[0]!r}. The ids: {', '.join(ids)}.")
    return {q["id"]: checked_answer(q, answers.get(q["id"])) for q in questions}


def checked_answer(question: Json, answer: Any) -> Any:
    """One answer. Text is read as the question's type, so that a form can pass on what it got."""
    kind, name = question["type"], question["id"]
    if answer is None or answer == "":
        if question["required"]:
            raise ValueError(f"The question {name!r} needs an answer: {question['text']}")
        return None
    options = question["options"] or []
    choices = [option["value"] for option in options]
    if isinstance(answer, str):
        answer = _from_text(kind, answer, options)
    if kind == "single_choice":
        answer = _chosen(answer, options)
        fits, wanted = answer in choices, f"one of {', '.join(choices)}"
    elif kind == "multi_choice":
        if isinstance(answer, list | tuple):
            answer = [_chosen(item, options) for item in answer]
        fits = isinstance(answer, list) and None not in answer
        wanted = f"a list out of {', '.join(choices)}"
    elif kind == "number":
        fits = type(answer) is int or (type(answer) is float and math.isfinite(answer))
        wanted = "a number"
    elif kind == "boolean":
        fits, wanted = isinstance(answer, bool), "yes or no"
    else:
        fits, wanted = isinstance(answer, str), "text"
    if not fits:
        raise ValueError(f"The answer to {name!r} must be {wanted}.")
    return answer


def shown(option: Json) -> str:
    value, label = option["value"], option["label"]
    return str(value) if label in ("", value) else f"{value} ({label})"


def _chosen(answer: Any, options: list[Json]) -> str | None:
    """The value that an answer is, or else that of the one option that it could mean."""
    text = str(answer)
    if any(option["value"] == text for option in options):
        return text
    meant = {
        option["value"]
        for option in options
        for name in (option["value"], option["label"], shown(option))
        if name and name.casefold() == text.strip().casefold()
    }
    return meant.pop() if len(meant) == 1 else None


def _from_text(kind: str, text: str, options: list[Json]) -> Any:
    if kind == "multi_choice":
        is_one = _chosen(text, options) is not None
        return [text] if is_one else [item.strip() for item in text.split(",")]
    if kind == "boolean":
        words = {"y": True, "yes": True, "true": True, "n": False, "no": False, "false": False}
        return words.get(text.strip().lower())
    if kind == "number":
        for number in (int, float):
            try:
                return number(text)
            except ValueError:
                continue
    return text
