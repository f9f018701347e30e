"""`terminal_navigation`."""

import errno
import os
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

from toolcrib import StatefulTool, ToolContext, ToolError
from toolcrib_files.base import FileTool
from toolcrib_files.names import escaped
from toolcrib_files.workspace import Workspace, allowed

_DEEPEST_STACK = 100


class TerminalNavigationTool(FileTool, StatefulTool):
    """Show or change the working directory, where every tool's relative paths start."""

    name = "terminal_navigation"
    risk = 0
    runner = "inline"  # A worker could move only its own copy of `cwd`.
    examples = [{"action": "pwd"}, {"action": "pushd", "directory": "."}]

    def __init__(
        self, root: Path | None = None, exclude: list[str] | None = None, max_chars: int = 48_000
    ) -> None:
        super().__init__(root, exclude, max_chars)
        self.reset()

    def reset(self) -> None:
        self.dir_stack: list[str] = []
        self.previous_dir: str | None = None

    def __call__(
        self,
        action: Literal["cd", "pwd", "pushd", "popd", "dirs"],
        directory: str | None = None,
        context: ToolContext | None = None,
    ) -> dict[str, Any]:
        """Act as a shell would.

        Args:
            action: `cd` moves and `pwd` shows where you are. `pushd` moves and remembers where
                you were, `popd` goes back there, and `dirs` lists what is remembered.
            directory: Where `cd` or `pushd` goes. "-" is the previous directory.
        """
        with self._workspace(context or self._own_context, "change directory") as workspace:
            result: dict[str, Any] = {"success": True, "action": action}
            here = escaped(str(workspace.cwd))
            if action in ("cd", "pushd", "popd"):
                workspace.move_to(self._destination(workspace, action, directory))
                result["previous_dir"] = self.previous_dir = here
            if action == "pushd":
                self.dir_stack.append(here)
            result["current_dir"] = escaped(str(workspace.cwd))
            if action in ("pushd", "popd", "dirs"):
                result["dir_stack"] = list(self.dir_stack)
            return result

    def _destination(self, workspace: Workspace, action: str, directory: str | None) -> Path:
        if action == "popd":
            return self._pop(workspace)
        if action == "pushd" and len(self.dir_stack) >= _DEEPEST_STACK:
            raise ToolError(f"The stack is full, at {_DEEPEST_STACK} directories. Use cd or popd.")
        if directory == "-":
            if self.previous_dir is None:
                raise ToolError("There is no previous directory. Name one.", "invalid_arguments")
            directory = self.previous_dir
        if not directory:
            raise ToolError(f"{action} needs `directory`.", "invalid_arguments")
        return _enterable(workspace, directory)

    def _pop(self, workspace: Workspace) -> Path:
        if not self.dir_stack:
            raise ToolError("The stack is empty. Use cd, or pushd before popd.")
        # A failed call saves no state, so a folder that is gone would block the stack for ever.
        for index in reversed(range(len(self.dir_stack))):
            try:
                folder = _enterable(workspace, self.dir_stack[index])
            except (ToolError, OSError):
                continue
            del self.dir_stack[index:]
            return folder
        raise ToolError("No directory on the stack can be entered any longer. Use cd.")

    @cached_property
    def _own_context(self) -> ToolContext:
        """Holds `cwd` for an instance that is called directly, with no toolbox."""
        return ToolContext(root=self.root)


def _enterable(workspace: Workspace, directory: str) -> Path:
    folder = workspace.folder(directory)
    if not allowed(folder, os.X_OK):
        raise PermissionError(errno.EACCES, f"Permission denied for {directory!r}")
    return folder
