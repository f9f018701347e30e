"""A file's bytes as text. A line ends at LF, as for grep, and CRLF reads as LF."""

import codecs
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from toolcrib import ToolError

CHUNK = 1 << 20

# The file was regular when it was checked. These keep one that has been swapped from blocking.
_FLAGS = os.O_RDONLY | sum(getattr(os, f"O_{f}", 0) for f in ("NONBLOCK", "NOFOLLOW", "BINARY"))
_BOMS = {
    codecs.BOM_UTF8: "utf-8",
    codecs.BOM_UTF32_LE: "utf-32-le",
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
}
_ANY_BOM = tuple(_BOMS)
_NOT_FOR_FILES = ("idna", "punycode", "unicode-escape", "raw-unicode-escape")
_WRITE_A_BOM = {"utf-8-sig": "utf-8", "utf-16": "utf-16-le", "utf-32": "utf-32-le"}


class Coding(NamedTuple):
    """How a file is encoded: a codec that adds no BOM, and the BOM that the file starts with."""

    codec: str
    bom: bytes = b""

    def encode(self, text: str) -> bytes:
        try:
            return self.bom + text.encode(self.codec)
        except UnicodeEncodeError as error:
            raise ToolError(
                f"{self.codec} cannot hold {error.object[error.start]!r}. Nothing was written. "
                "Replace that character, or choose another `encoding`.",
                "invalid_arguments",
            ) from None


UTF8 = Coding("utf-8")


def checked_encoding(encoding: str | None) -> str | None:
    """The standard name of the `encoding` argument."""
    if not encoding:
        return None
    try:
        "a".encode(encoding)  # Unlike a look-up, this refuses codecs such as zlib.
        if (name := codecs.lookup(encoding).name) in _NOT_FOR_FILES:
            raise LookupError(name)
        return name
    except (LookupError, ValueError):
        raise ToolError(
            f"{encoding[:50]!r} is not a text encoding. Set `encoding` to a name such as "
            '"utf-8", "cp1252" or "shift_jis".',
            "invalid_arguments",
        ) from None


def coding_of(head: bytes, encoding: str | None) -> Coding:
    """The coding of a file that starts with `head`. Only a BOM says what the caller did not."""
    if head.startswith(_ANY_BOM) and (encoding is None or encoding.startswith("utf-")):
        return next(Coding(codec, bom) for bom, codec in _BOMS.items() if head.startswith(bom))
    if encoding is None:
        return UTF8
    if encoding in _WRITE_A_BOM:
        codec = _WRITE_A_BOM[encoding]
        return Coding(codec, b"" if head else "\ufeff".encode(codec))
    return Coding(encoding)


def is_binary(head: bytes, coding: Coding) -> bool:
    """git's test, a NUL in the first 8,000 bytes, unless text in this coding is full of them."""
    return head.find(b"\0", 0, 8000) >= 0 and not coding.codec.startswith(("utf-16", "utf-32"))


def open_to_read(path: str | Path) -> int:
    """A descriptor, which the caller closes."""
    return os.open(path, _FLAGS)


def read_start(path: str | Path, size: int) -> bytes:
    """The first `size` bytes of a file."""
    with open(open_to_read(path), "rb") as file:
        return file.read(size)


def chunks(descriptor: int, head: bytes) -> Iterator[bytes]:
    """`head`, which has been read already, and then the rest of the file."""
    yield head
    while chunk := os.read(descriptor, CHUNK):
        yield chunk


def decoded(pieces: Iterator[bytes], codec: str, errors: str = "strict") -> Iterator[str]:
    """The text of a file, in pieces that are never empty."""
    decoder = codecs.getincrementaldecoder(codec)(errors)
    held = ""
    for piece in pieces:
        text = held + decoder.decode(piece)
        held = "\r" if text.endswith("\r") else ""  # The next piece may start with its LF.
        if text := text.removesuffix(held).replace("\r\n", "\n"):
            yield text
    if text := held + decoder.decode(b"", final=True):
        yield text


def undecodable(name: str, coding: Coding, error: UnicodeError) -> ToolError:
    """The error for a file that is in another encoding."""
    where = ""
    if isinstance(error, UnicodeDecodeError):
        where = f" (at {error.object[max(error.start - 20, 0) : error.end]!r})"
    return ToolError(
        f"{name!r} is not valid {coding.codec}{where}. Pass its encoding in `encoding`, such as "
        '"cp1252" or "shift_jis". "latin-1" takes any bytes.'
    )


def binary(name: str) -> ToolError:
    """The error for a file that is not text."""
    return ToolError(
        f'{name!r} is a binary file. If it is UTF-16 text with no BOM, set `encoding` to "utf-16".'
    )


def line_ending(text: str) -> str:
    """The ending that most of a text's lines have."""
    if "\n" not in text:
        return "\r" if "\r" in text else "\n"
    return "\r\n" if 2 * text.count("\r\n") > text.count("\n") else "\n"


def with_ending(text: str, ending: str) -> str:
    """The text with each LF or CRLF replaced."""
    return text.replace("\r\n", "\n").replace("\n", ending)


def safe_cut(text: str, at: int, mask: Callable[[str], str]) -> int:
    """`at`, or a little before it if a cut there would leave half a secret unmasked."""
    start, end = max(at - 8192, 0), at + 8192
    whole = mask(text[start:end])
    for cut in range(at, start, -16):
        if mask(text[start:cut]) + mask(text[cut:end]) == whole:
            return cut
    return start
