"""A file's bytes as text. A line ends at LF, as for grep, and CRLF reads as LF."""

import codecs
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from toolcrib import ToolError
from toolcrib.support import mark_cut, open_to_read

CHUNK = 1 << 20
# How much text `mark_cut` needs on each side of a cut.
AROUND_A_CUT = 4096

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
        mark_cut(encoding, 50)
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


def read_start(path: str | Path, size: int) -> bytes:
    """The first `size` bytes of a file."""
    with open_to_read(path) as file:
        return file.read(size)


def chunks(read: Callable[[int], bytes], head: bytes) -> Iterator[bytes]:
    """`head`, which has been read already, and then the rest of the file."""
    yield head
    while chunk := read(CHUNK):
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
    # The text around the byte is not quoted, because it could be a part of a secret.
    where = ""
    if isinstance(error, UnicodeDecodeError):
        where = f" (at the byte 0x{error.object[error.start]:02x})"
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


def hint_about_numbers(quoted: str) -> str:
    """Advice for a model that seems to have copied the line numbers of `read_file`, or nothing."""
    if re.match(r" *\d+\t", quoted):
        return "Leave out the line numbers and their tabs, which are not in the file."
    return ""
