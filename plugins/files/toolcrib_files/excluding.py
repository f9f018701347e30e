"""The `exclude` setting. Where `.gitignore` syntax would hide less, it errs toward hiding."""

import os
from collections.abc import Iterable, Iterator

import bracex

from toolcrib_files.names import fold
from toolcrib_files.rules import Rules, rule


class Exclusions:
    """Globs that match at any depth and in any case. One with a leading slash is anchored."""

    def __init__(self, globs: Iterable[str]) -> None:
        relative, absolute = [], []
        for given in globs:
            negation = "!" if given.startswith("!") else ""
            for glob in _readings(given.removeprefix("!")):
                anchored = glob.startswith("/")
                try:
                    relative.append(rule(fold(negation + (glob if anchored else f"**/{glob}"))))
                except ValueError:
                    raise ValueError(f"{given!r} in exclude is not a valid glob.") from None
                if anchored or negation:
                    absolute.append(relative[-1])
                if anchored:  # Paths are compared once resolved, and `/tmp` is a link on macOS.
                    absolute.append(rule(fold(negation + os.path.realpath(glob))))
        self._relative = Rules(relative)
        self._absolute = Rules(absolute) if absolute else None

    def hide(self, path: str, root: str, is_folder: bool) -> bool:
        """Whether an absolute path is excluded. `root` is the prefix that is not looked at."""
        if self._absolute is not None and _covers(self._absolute, path, is_folder):
            return True
        return path.startswith(root) and _covers(self._relative, path[len(root) :], is_folder)


def _readings(glob: str) -> Iterator[str]:
    if not glob.strip(" /"):
        raise ValueError(f"{glob!r} in exclude is not a valid glob.")
    for alternative in dict.fromkeys([glob, *bracex.expand(glob, keep_escapes=True)]):
        alternative = os.path.expanduser(alternative).removeprefix("./")
        yield alternative
        if "[" in alternative:  # It may be a name, such as `[id].js`.
            yield alternative.replace("[", "[[]")


def _covers(rules: Rules, path: str, is_folder: bool) -> bool:
    """Whether the rules match a path or a folder that it is in."""
    path = fold(path).lstrip(os.sep)
    while path:
        if rules.verdict(path, is_folder):
            return True
        path, is_folder = path.rpartition(os.sep)[0], True
    return False
