"""`Workflow`: typed inputs, and steps that each call a tool."""

from __future__ import annotations

import dataclasses
import os
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from toolcrib import Arg, Problem, Tool, Toolbox
from toolcrib_workflows.checking import problems
from toolcrib_workflows.files import read
from toolcrib_workflows.graph import mermaid
from toolcrib_workflows.running import Definition
from toolcrib_workflows.steps import CompiledStep, Step, check_name, check_references, in_order
from toolcrib_workflows.templates import Template

MOST_STEPS = 500


class Workflow:
    """A chain of calls. Give it to a toolbox, with the tools that it `requires`.

    Args:
        name: Its name as a tool.
        steps: What it does.
        inputs: Its arguments as a tool. Steps read them as `inputs.NAME`.
        result: What it returns, with references as in a step's arguments. By default, each
            step's result under that step's name.
        description: What a model reads about it.
        file: Where it came from, for messages.

    Attributes:
        tool: It as a `Tool`, of the source `workflows`.
        requires: The tools that its steps name.

    Raises:
        ValueError: For a malformed step, a reference to nothing, or a cycle.
    """

    def __init__(
        self,
        name: str,
        steps: Iterable[Step],
        *,
        inputs: Iterable[Arg] = (),
        result: Any = None,
        description: str = "",
        file: str | os.PathLike[str] | None = None,
    ) -> None:
        where = f"Workflow {name!r}" if file is None else os.fspath(file)
        steps, inputs = list(steps), list(inputs)
        with _located(f"{where}: "):
            _check_outline(name, description, steps, inputs)
        step_names, input_names = (dict.fromkeys(x.name for x in part) for part in (steps, inputs))
        checked, compiled = [], []
        for arg in inputs:
            with _located(f"{where}, input {arg.name!r}: "):
                checked.append(_checked_input(arg))
        for step in steps:
            with _located(f"{where}, step {step.name!r}: "):
                compiled.append(CompiledStep(step, input_names, step_names))
        with _located(f"{where}, result: "):
            template = None if result is None else Template(result)
            check_references(template.expressions if template else (), input_names, step_names)
        with _located(f"{where}, "):
            self._definition = Definition(name, where, in_order(compiled), template)
        self.name = name
        self.requires = tuple(dict.fromkeys(step.tool for step in steps))
        self.tool = Tool(
            name,
            description or f"A workflow that calls {', '.join(self.requires)}.",
            function=self._definition.run,
            args=checked,
            delegates=True,
            source="workflows",
        )

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Workflow:
        """Read a TOML file. Raises `ValueError`, naming the file and the step."""
        return cls(**read(Path(path).expanduser()), file=path)

    def check(self, toolbox: Toolbox) -> list[Problem]:
        """What would keep it from starting in this toolbox, in nested workflows too."""
        return problems(self._definition, toolbox)

    def graph(self) -> str:
        """Its steps and what each waits for, as a Mermaid flowchart."""
        return mermaid(self._definition.steps)

    def __repr__(self) -> str:
        return f"<Workflow {self.name}>"


@contextmanager
def _located(place: str) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{place}{error}") from None
    except RecursionError:
        raise ValueError(f"{place}It is nested too deeply.") from None


def _check_outline(name: str, description: str, steps: list[Step], inputs: list[Arg]) -> None:
    if not (isinstance(name, str) and name.strip() and isinstance(description, str)):
        raise ValueError("Its name and its description must be text, and the name not empty.")
    if not all(isinstance(s, Step) for s in steps) or not all(isinstance(a, Arg) for a in inputs):
        raise ValueError("steps must be a list of Step, and inputs a list of Arg.")
    if not 1 <= len(steps) <= MOST_STEPS:
        raise ValueError(f"It has {len(steps)} steps. Give it from 1 to {MOST_STEPS}.")
    for kind, names in (("steps", [s.name for s in steps]), ("inputs", [a.name for a in inputs])):
        if twice := [name for name, count in Counter(names).items() if count > 1]:
            raise ValueError(f"Two {kind} are called {twice[0]!r}. Rename one.")


def _checked_input(arg: Arg) -> Arg:
    check_name(arg.name)
    if arg.default is None:
        return arg
    if arg.required:
        raise ValueError("It is required, so its default would never be used. Remove one.")
    default = Tool("its default", args=[arg]).validate_inputs({arg.name: arg.default})[arg.name]
    return dataclasses.replace(arg, default=default)
