"""`delete_file`."""

import stat

from toolcrib import StatelessTool, ToolContext
from toolcrib.support import refuse_open_database
from toolcrib_files.base import FileTool
from toolcrib_files.saving import locked
from toolcrib_files.workspace import require_regular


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
            file = workspace.path(path, write=True, follow_symlinks=False)
            status = workspace.status(file)
            if not stat.S_ISLNK(status.st_mode):
                require_regular(path, status)
            with locked(file):  # Or an edit that is under way would bring it back.
                refuse_open_database(file)
                file.unlink()
            return f"Deleted {workspace.show(file)}"
