"""Patterns in `.gitignore` syntax, as one RE2 set, which no pattern can make backtrack.

pathspec is not used, because its patterns also match all that lies below a match. In a walk that
gives other answers than git's once a rule starts with `!`.
"""

import os
import re
from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

import re2  # type: ignore[import-untyped]

from toolcrib_files.names import escaped

_OPTIONS = re2.Options()
_OPTIONS.log_errors = False
_OPTIONS.dot_nl = True
_OPTIONS.max_mem = 64 << 20

_MEMBER = r"\[:[a-z]+:\]|\\.|[^\]\\]"
_TOKEN = re.compile(rf"\[(?P<negated>[!^]?+)(?P<members>\]?+(?>{_MEMBER})*+)\]|\\?.", re.DOTALL)
_WILDCARDS = {"*": "[^/]*", "?": "[^/]"}


class Rule(NamedTuple):
    """One line: a regex for the whole of a relative path."""

    regex: str
    negated: bool
    folders_only: bool


def rule(line: str) -> Rule:
    """Raises `ValueError` for a line that can match nothing."""
    text = escaped(line).removeprefix("!").rstrip(" ")
    if text.endswith("\\") and line.endswith(" "):
        text += " "
    body = text.removesuffix("/")
    *folders, last = body.removeprefix("/").split("/")
    if "/" not in body:
        folders = ["**"]
    try:
        regex = "".join("(?:.*/)?" if name == "**" else f"{_name(name)}/" for name in folders)
        regex += ".+" if last == "**" else _name(last)
        re2.compile(regex, _OPTIONS)
    except (ValueError, re2.error):
        raise ValueError(f"{line!r} is not a valid glob.") from None
    return Rule(regex, line.startswith("!"), text.endswith("/"))


def _name(glob: str) -> str:
    if not glob:
        raise ValueError("an empty name")
    return _TOKEN.sub(_token, glob)


def _token(found: re.Match[str]) -> str:
    if found["members"] is not None:
        members = re.findall(rf"{_MEMBER}|\]", found["members"], re.DOTALL)
        listed = "".join(m if m == "-" or len(m) > 2 else re2.escape(m[-1]) for m in members)
        listed = re.sub(r"^-", r"\\-", listed)  # It must not make a range with the slash.
        return f"[^/{listed}]" if found["negated"] else f"[{listed}]"
    if found[0] in ("[", "\\"):
        raise ValueError("unfinished")
    return _WILDCARDS.get(found[0]) or re2.escape(found[0][-1])


class Rules:
    """Rules in order, of which the last that matches decides."""

    def __init__(self, rules: Iterable[Rule]) -> None:
        self._rules = list(rules)
        self._set = re2.Set.FullMatchSet(_OPTIONS)
        for each in self._rules:
            self._set.Add(each.regex)
        self._set.Compile()

    def verdict(self, path: str, is_folder: bool) -> bool | None:
        """True if a relative path itself matches, False if a `!` takes it back, else None."""
        matching = self._set.Match(escaped(path.replace(os.sep, "/")))
        for index in sorted(matching or (), reverse=True):
            if is_folder or not self._rules[index].folders_only:
                return not self._rules[index].negated
        return None


@lru_cache(maxsize=64)
def ignore_rules(text: str) -> Rules:
    """The rules of an ignore file. Like git, this passes over a line that makes no sense."""
    rules = []
    for line in text.split("\n"):
        if not line.startswith("#"):
            with suppress(ValueError):
                rules.append(rule(line.removesuffix("\r")))
    return Rules(rules)
