"""`write_file`."""

import codecs
import os
from contextlib import suppress
from pathlib import Path

from toolcrib import StatelessTool, ToolContext, ToolError
from toolcrib_files import text
from toolcrib_files.base import FileTool
from toolcrib_files.saving import locked, save
from toolcrib_files.workspace import Workspace, require_regular


class WriteFileTool(FileTool, StatelessTool):
    """Create a text file, with any missing folders, or replace all that a file holds."""

    name = "write_file"
    risk = 1
    examples = [{"path": "notes/todo.md", "content": "- Write the tests\n"}]

    def __call__(
        self,
        path: str,
        content: str,
        encoding: str | None = None,
        context: ToolContext | None = None,
    ) -> str:
        """Write the file. One that exists keeps its mode, line endings and BOM.

        Args:
            path: The file.
            content: Its whole text.
            encoding: For a file that must not be UTF-8, such as "cp1252".
        """
        encoding = text.checked_encoding(encoding)
        with self._workspace(context, f"write {path!r}") as workspace:
            file = _destination(workspace, path)
            if not file.parent.exists():
                text.coding_of(b"", encoding).encode(content)  # Fail before making folders.
                file.parent.mkdir(parents=True, exist_ok=True)
            with locked(file):
                before, data = _planned(path, file, content, encoding)
                save(file, data, before)
            written = f"Written {len(content)} chars to {workspace.show(file)}"
            if before is None:
                return written
            return f"{written} (replaced the existing file of {before.st_size:,} bytes)"

    def preview_call(
        self,
        path: str,
        content: str,
        encoding: str | None = None,
        context: ToolContext | None = None,
    ) -> str:
        """The change, as a unified diff."""
        from toolcrib_files.diffs import FileDiff, Version, on_disk, preview

        encoding = text.checked_encoding(encoding)
        with self._workspace(context, f"write {path!r}") as workspace:
            file = _destination(workspace, path)
            before, data = _planned(path, file, content, encoding)
            name = workspace.show(file)
            old = on_disk(name, file) if before else None
            return preview([FileDiff(old, Version(name, data))], encoding)


def _destination(workspace: Workspace, path: str) -> Path:
    file = workspace.path(path, write=True)
    if path.endswith("/"):
        raise ToolError(f"{path!r} names a folder. Name a file.", "invalid_arguments")
    return file


def _planned(
    name: str, file: Path, content: str, encoding: str | None
) -> tuple[os.stat_result | None, bytes]:
    """The status of the file if it exists, and the bytes to write."""
    before, head = None, b""
    with suppress(FileNotFoundError):
        before = file.lstat()
    if before is not None:
        require_regular(name, before)
        head = text.read_start(file, 1 << 16)
    return before, _in_the_style_of(name, head, content, encoding)


def _in_the_style_of(name: str, head: bytes, content: str, encoding: str | None) -> bytes:
    """The content as the file that starts with `head` is stored, or converted if that is asked."""
    coding = old = text.coding_of(head, None)
    if text.is_binary(head, old):  # It may be UTF-16 with no BOM.
        coding = old = text.coding_of(head, encoding)
    if encoding is not None and not old.codec.startswith(encoding):
        coding = text.coding_of(b"", encoding)
    if coding.bom:
        content = content.removeprefix("\ufeff")
    if text.is_binary(head, old):
        return coding.encode(content)
    if encoding is None and not content.isascii():
        try:
            codecs.getincrementaldecoder(old.codec)().decode(head)
        except UnicodeError as error:
            raise text.undecodable(name, old, error) from None
    ending = text.line_ending(head.decode(old.codec, "replace"))
    return coding.encode(content if ending == "\n" else text.with_ending(content, ending))
