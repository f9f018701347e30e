"""`delete_file`."""

import stat
from pathlib import Path

from toolcrib import StatelessTool, ToolContext
from toolcrib.support import refuse_open_database
from toolcrib_files.base import FileTool
from toolcrib_files.saving import locked
from toolcrib_files.workspace import Workspace, require_regular


class DeleteFileTool(FileTool, StatelessTool):
    """Delete one file, for good. For a symbolic link, this deletes the link and not its target."""

    name = "delete_file"
    risk = 2
    examples = [{"path": "notes/todo.md"}]

    def __call__(self, path: str, context: ToolContext | None = None) -> str:
        """Delete the file.

        Args:
            path: The file. Folders are not deleted.
        """
        with self._workspace(context, f"delete {path!r}") as workspace:
            file = _deletable(workspace, path)
            with locked(file):  # Or an edit that is under way would bring it back.
                refuse_open_database(file)
                file.unlink()
            return f"Deleted {workspace.show(file)}"

    def preview_call(self, path: str, context: ToolContext | None = None) -> str:
        """What would be lost, as a unified diff."""
        from toolcrib_files.diffs import FileDiff, on_disk, preview

        with self._workspace(context, f"delete {path!r}") as workspace:
            file = _deletable(workspace, path)
            return preview([FileDiff(on_disk(workspace.show(file), file), None)])


def _deletable(workspace: Workspace, path: str) -> Path:
    file = workspace.path(path, write=True, follow_symlinks=False)
    status = workspace.status(file)
    if not stat.S_ISLNK(status.st_mode):
        require_regular(path, status)
    return file
