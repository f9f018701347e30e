"""Patterns in `.gitignore` syntax: git's own, and the `exclude` setting."""

import os
import re
import unicodedata
from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache

import re2  # type: ignore[import-untyped]
from pathspec import GitIgnoreSpec
from pathspec.patterns.gitignore.spec import GitIgnoreSpecPattern

from toolcrib_files.names import escaped

_QUIET = re2.Options()
_QUIET.log_errors = False


@lru_cache(maxsize=256)
def ignore_rules(text: str) -> GitIgnoreSpec:
    """The rules of an ignore file. Like git, this passes over a line that makes no sense."""
    patterns = []
    for line in escaped(text).split("\n"):
        with suppress(ValueError):
            patterns.append(_pattern(line.removesuffix("\r")))
    # RE2 cannot be made to backtrack, whoever wrote the file.
    return GitIgnoreSpec(patterns, backend="re2")


def verdict(rules: GitIgnoreSpec, path: str, is_folder: bool) -> bool | None:
    """True if the rules match a relative path, False if a `!` takes it back, else None."""
    # pathspec's `**` stops at a newline, which a folder's name may hold.
    plain = escaped(path).replace("\n", " ")
    return rules.check_file(f"{plain}/" if is_folder else plain).include


def _pattern(line: str) -> GitIgnoreSpecPattern:
    # To git, `a/**` is what lies in `a`. To pathspec it is also `a`, which a walk would then skip.
    line = re.sub(r"/\*\*(/?)$", r"/**/*\1", line)
    try:
        pattern = GitIgnoreSpecPattern(line)
        if pattern.regex is not None:
            re2.compile(pattern.regex.pattern, _QUIET)
    except (re.error, re2.error):
        raise ValueError(f"{line!r} is not a valid glob.") from None
    return pattern


class Exclusions:
    """The `exclude` setting. Where `.gitignore` syntax would hide less, it errs toward hiding."""

    def __init__(self, globs: Iterable[str]) -> None:
        relative, absolute = [], []
        for given in globs:
            negation = "!" if given.startswith("!") else ""
            glob = os.path.expanduser(given.removeprefix("!")).removeprefix("./")
            anchored = glob.startswith("/")
            pattern = _pattern(fold(negation + (glob if anchored else f"**/{glob}")))
            if not glob.strip() or pattern.include is None:
                raise ValueError(f"{given!r} is not a valid glob.")
            relative.append(pattern)
            if anchored or negation:
                absolute.append(pattern)
            if anchored:  # Paths are compared once resolved, and `/tmp` is a link on macOS.
                absolute.append(_pattern(fold(negation + os.path.realpath(glob))))
        self._relative = GitIgnoreSpec(relative, backend="re2")
        self._absolute = GitIgnoreSpec(absolute, backend="re2") if absolute else None

    def hide(self, path: str, root: str, is_folder: bool) -> bool:
        """Whether an absolute path is excluded. `root` is the prefix that is not looked at."""
        if self._absolute is not None and verdict(self._absolute, fold(path), is_folder):
            return True
        below = path.removeprefix(root) if path.startswith(root) else ""
        return bool(below and verdict(self._relative, fold(below), is_folder))


def fold(name: str) -> str:
    """One spelling for all the names that macOS and Windows take for the same file."""
    return name.lower() if name.isascii() else unicodedata.normalize("NFC", name.casefold())
