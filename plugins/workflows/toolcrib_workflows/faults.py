"""All that is wrong with a workflow as it is written, gathered rather than raised one by one."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from toolcrib.support import mark_cut

if TYPE_CHECKING:
    from toolcrib_workflows.workflow import Workflow

_MOST_IN_A_MESSAGE = 10


class Faults(list[str]):
    """Messages, each of which starts with its place."""

    def add(self, place: str, messages: Iterable[str]) -> None:
        self.extend(f"{place}: {message}" for message in messages)

    @contextmanager
    def noting(self, place: str) -> Iterator[None]:
        try:
            yield
        except ValueError as error:
            self.add(place, [str(error)])
        except RecursionError:
            self.add(place, ["It is nested too deeply."])


class InvalidWorkflow(ValueError):
    """A workflow with faults.

    Attributes:
        draft: As much of it as could be read, whose tools can still be checked. It must not run.
    """

    def __init__(self, faults: list[str], draft: Workflow | None = None) -> None:
        super().__init__(faults)
        self.faults, self.draft = faults, draft

    def __str__(self) -> str:
        more = len(self.faults) - _MOST_IN_A_MESSAGE
        rest = f" There are {more} more, which `toolcrib workflow check` lists." if more > 0 else ""
        return " ".join(self.faults[:_MOST_IN_A_MESSAGE]) + rest


def start_of(text: str, length: int) -> str:
    """The start of some text for a message. The toolbox masks a secret that this cuts in two."""
    mark_cut(text, length)
    return text[:length]
