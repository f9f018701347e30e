"""A whole text file in memory, for the tools that change a part of it."""

from pathlib import Path

from toolcrib import ToolError
from toolcrib_files import text

LARGEST = 32_000_000


def read_whole(name: str, file: Path) -> bytes:
    """The bytes of a file that is small enough to edit."""
    if (size := file.lstat().st_size) > LARGEST:
        raise ToolError(
            f"{name!r} has {size:,} bytes, and this tool takes up to {LARGEST:,}. "
            "Change it with a program that streams."
        )
    return text.read_start(file, LARGEST + 1)


def decode(name: str, data: bytes, encoding: str | None) -> tuple[text.Coding, str]:
    """A file's coding and its text, if encoding that text gives the same bytes again."""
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
