"""Changing several files together: if one cannot be changed, the others are put back."""

import os
import stat
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from toolcrib import ToolError
from toolcrib.support import refuse_open_database
from toolcrib_files.patches.planning import Change, Content
from toolcrib_files.saving import discard, locked, require_writable, spare_name, write_draft


@contextmanager
def folders_locked(files: Iterable[Path]) -> Iterator[None]:
    """Make and lock the folders of these files. After a failure, the new ones are removed."""
    made: list[Path] = []
    try:
        one_in_each = {}
        for file in files:
            for folder in reversed([folder for folder in file.parents if not folder.exists()]):
                folder.mkdir(exist_ok=True)
                made.append(folder)
            status = file.parent.stat()
            one_in_each[status.st_dev, status.st_ino] = file
        with ExitStack() as locks:
            # Every caller takes them in the same order, so that no two wait for each other.
            for _, file in sorted(one_in_each.items()):
                locks.enter_context(locked(file))
            yield
    except BaseException:
        for folder in reversed(made):
            with suppress(OSError):
                folder.rmdir()
        raise


def commit(changes: list[Change]) -> None:
    """Write every new version beside its file, and only then rename them all into place."""
    with ExitStack() as leftovers:
        drafts = {}
        for file, before, after in changes:
            if before and after:
                require_writable(file, file.lstat())
            if after:
                drafts[file] = write_draft(file, after.data, after.origin)
                leftovers.callback(discard, drafts[file])
                _set_mode(drafts[file], after)
        for change in changes:
            refuse_open_database(change.file)
        backups: dict[Path, Path | None] = {}
        try:
            # Deletions come last, so that a crash in mid-rename leaves two copies and not none.
            for file, before, after in sorted(changes, key=lambda change: change.after is None):
                backups[file] = _set_aside(file, keep=after is not None) if before else None
                if after:
                    os.replace(drafts[file], file)
        except BaseException:
            _restore(backups)
            raise
        for backup in filter(None, backups.values()):
            discard(backup)


def _set_mode(draft: Path, content: Content) -> None:
    if content.executable is not None:
        mode = stat.S_IMODE(draft.stat().st_mode)
        # As with git, those who may read the file may run it.
        draft.chmod(mode | (mode & 0o444) >> 2 if content.executable else mode & ~0o111)


def _set_aside(file: Path, keep: bool) -> Path:
    """Give a file a second name. With `keep`, readers still find it under its own, if possible."""
    backup = spare_name(file)
    if keep:
        with suppress(OSError):  # Some file systems have no hard links.
            os.link(file, backup)
            return backup
    os.rename(file, backup)
    return backup


def _restore(backups: dict[Path, Path | None]) -> None:
    stuck = []
    for file, backup in backups.items():
        try:
            if backup is None:
                file.unlink(missing_ok=True)
            elif not (file.exists() and file.samefile(backup)):
                os.replace(backup, file)
            else:
                discard(backup)
        except OSError:
            stuck.append(f"{file} (its old content is in {backup.name})" if backup else str(file))
    if stuck:
        raise ToolError(
            f"The patch failed midway, and these could not be put back: {', '.join(stuck)}.",
            "interrupted",
        )
