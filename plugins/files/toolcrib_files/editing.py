"""`edit_file`."""

from collections.abc import Iterator
from itertools import islice

from toolcrib import StatelessTool, ToolContext, ToolError
from toolcrib.support import mark_cut
from toolcrib_files import text
from toolcrib_files.base import FileTool
from toolcrib_files.saving import locked, save

_LARGEST = 32_000_000
_MOST_PLACES = 10
_MOST_SHOWN = 2000


class EditFileTool(FileTool, StatelessTool):
    """Replace one piece of text in a file. It must occur exactly once, or nothing changes."""

    name = "edit_file"
    risk = 1
    examples = [{"path": "app.py", "old_text": "retries = 3", "new_text": "retries = 5"}]

    def __call__(
        self,
        path: str,
        old_text: str,
        new_text: str,
        encoding: str | None = None,
        context: ToolContext | None = None,
    ) -> str:
        """Edit the file. Every byte outside the edit stays as it was.

        Args:
            path: The file.
            old_text: The exact text to replace, with enough around it to be unique.
            new_text: What takes its place.
            encoding: For a file that is not UTF-8 and has no BOM, such as "cp1252".
        """
        encoding = text.checked_encoding(encoding)
        old, new = text.with_ending(old_text, "\n"), text.with_ending(new_text, "\n")
        if not old:
            raise ToolError(
                "old_text is empty. To make a file, use write_file.", "invalid_arguments"
            )
        if old == new:
            raise ToolError("old_text and new_text are the same.", "invalid_arguments")
        with self._workspace(context, f"edit {path!r}") as workspace:
            file = workspace.file(path, write=True)
            with locked(file):
                before = file.lstat()
                if before.st_size > _LARGEST:
                    raise ToolError(
                        f"{path!r} has {before.st_size:,} bytes, and edit_file takes up to "
                        f"{_LARGEST:,}. Change it with a program that streams."
                    )
                coding, stored = _decode(path, text.read_start(file, _LARGEST + 1), encoding)
                edited, line = _replace(path, stored, old, new)
                save(file, coding.encode(edited), before)
            return _summary(workspace.show(file), edited, line, new.count("\n"))


def _decode(name: str, data: bytes, encoding: str | None) -> tuple[text.Coding, str]:
    coding = text.coding_of(data, encoding)
    if text.is_binary(data, coding):
        raise text.binary(name)
    try:
        stored = data.removeprefix(coding.bom).decode(coding.codec)
    except UnicodeError as error:
        raise text.undecodable(name, coding, error) from None
    if data and coding.encode(stored) != data:
        raise ToolError(
            f"Saving {name!r} as {coding.codec} would change bytes outside the edit, so nothing "
            'was written. Check `encoding`; "latin-1" keeps every byte.'
        )
    return coding, stored


def _replace(name: str, stored: str, old: str, new: str) -> tuple[str, int]:
    """The stored text after the edit, and the line where the edit starts."""
    plain = text.with_ending(stored, "\n")
    if text.line_ending(stored) == "\r":
        plain, old, new = (part.replace("\r", "\n") for part in (plain, old, new))
    places = list(islice(_occurrences(plain, old), _MOST_PLACES + 1))
    if not places:
        raise ToolError(f"old_text is not in {name!r}, so nothing changed. {_hint(plain, old)}")
    if len(places) > 1:
        lines = dict.fromkeys(str(_line_at(plain, place)) for place in places[:_MOST_PLACES])
        count = len(places) if len(places) <= _MOST_PLACES else f"over {_MOST_PLACES}"
        raise ToolError(
            f"old_text occurs {count} times in {name!r} (lines {', '.join(lines)}), so nothing "
            "changed. Include more of the text around the one that you mean."
        )
    start, end = (_stored_offset(stored, plain, at) for at in (places[0], places[0] + len(old)))
    # In a file of mixed endings, the new lines follow the line that they start on.
    this_line = stored[start : stored.find("\n", start) + 1]
    ending = text.line_ending(this_line or stored)
    return stored[:start] + new.replace("\n", ending) + stored[end:], _line_at(stored, start)


def _occurrences(plain: str, old: str) -> Iterator[int]:
    """Those that overlap count too, which `str.count` would miss."""
    place = -1
    while (place := plain.find(old, place + 1)) >= 0:
        yield place


def _line_at(content: str, offset: int) -> int:
    return content.count("\n", 0, offset) + 1


def _stored_offset(stored: str, plain: str, offset: int) -> int:
    """Where an offset in the text with LF endings falls in the text as it is stored."""
    if len(stored) == len(plain):
        return offset
    line_start = len(stored) - len(stored.split("\n", plain.count("\n", 0, offset))[-1])
    return line_start + offset - (plain.rfind("\n", 0, offset) + 1)


def _hint(plain: str, old: str) -> str:
    first = old.strip().partition("\n")[0].strip()
    if first and (place := plain.find(first)) >= 0:
        return (
            f"Its first line is at line {_line_at(plain, place)}. Read the file there, and copy "
            "the text exactly, with its indentation."
        )
    return "Read the file again, and copy the text exactly."


def _summary(name: str, edited: str, line: int, added: int) -> str:
    first = max(line - 2, 1)
    last = min(line + added + 2, first + 29)
    plain = text.with_ending(edited, "\n").removesuffix("\n")
    start = len(plain) - len(plain.split("\n", first - 1)[-1])
    lines = "\n".join(plain[start : start + _MOST_SHOWN + 1].split("\n")[: last - first + 1])
    shown = lines[:_MOST_SHOWN]
    mark_cut(plain, start)
    mark_cut(plain, start + len(shown))
    ellipsis = "…" if shown != lines else ""
    return f"Edited {name} at line {line}. From line {first}, it now reads:\n{shown}{ellipsis}"
