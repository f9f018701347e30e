"""Keeping changes out of git's own files. git runs the programs that its hooks and config name."""

import os
from collections.abc import Iterable
from pathlib import Path

from toolcrib import ToolError
from toolcrib_files.names import fold


def refuse_git_internals(text: str, spellings: Iterable[str]) -> None:
    """Refuse the path `text` if any of its absolute spellings is `.git`, or is inside one."""
    paths = [Path(spelling) for spelling in spellings]
    folders = {folder for path in paths for folder in path.parents}
    names = {name for path in paths for name in path.parts}
    if any(map(_is_dot_git, names)) or any(map(_is_git_folder, folders)):
        raise ToolError(
            f"{text!r} belongs to git's own files. Use git to change those, or ask the user to "
            "turn on the setting 'allow_git_writes'.",
            "denied",
        )


def _is_dot_git(name: str) -> bool:
    # Windows ignores a name's last dots and spaces, and reads what follows a colon as a stream.
    return fold(name).partition(":")[0].rstrip(". ") == ".git"


def _is_git_folder(folder: Path) -> bool:
    """git's own test. It finds a bare repository, and the folder that a `.git` link leads to."""

    def has(name: str) -> bool:
        return os.path.lexists(folder / name)

    return has("HEAD") and (has("commondir") or (has("objects") and has("refs")))
