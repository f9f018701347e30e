"""A finding of `toolcrib check` or `toolcrib doctor`."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Problem:
    """Something that is wrong with a definition, or with this machine.

    Attributes:
        code: A stable identifier, such as `unknown-placeholder`.
        message: What is wrong. It never holds a secret's value.
        fix: The next step.
        severity: An `error` fails the command. `info` reports something that works.
    """

    code: str
    message: str
    fix: str = ""
    severity: Literal["error", "warning", "info"] = "error"
