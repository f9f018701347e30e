"""The text of a PDF, through the optional pypdf."""

from collections.abc import Iterator
from contextlib import contextmanager
from io import BytesIO
from pathlib import Path
from typing import Any

from toolcrib import ToolError
from toolcrib_files import text

_LARGEST = 50_000_000
# Counting the lines means extracting every page, which is slow.
_MOST_PAGES_COUNTED = 20


def text_of(name: str, file: Path, size: int) -> tuple[Iterator[str], bool]:
    """The text of each page, extracted when it is reached, and whether there are only a few."""
    try:
        from pypdf import PdfReader
    except ImportError:
        raise ToolError(
            f"{name!r} is a PDF, and reading one needs the extra 'pdf' of toolcrib-files. "
            "Run: pip install 'pypdf[crypto]'",
            "not_configured",
        ) from None
    if size > _LARGEST:
        raise ToolError(
            f"{name!r} is a PDF of {size:,} bytes, and the limit is {_LARGEST:,}. Split it first."
        )
    data = text.read_start(file, size)
    with _explained(name):
        document = PdfReader(BytesIO(data))
        locked = document.is_encrypted and not document.decrypt("")
        count = 0 if locked else len(document.pages)
    if locked:
        raise ToolError(f"{name!r} is a PDF that needs a password. Save a copy without one.")
    return (_page(name, document, n, count) for n in range(count)), count <= _MOST_PAGES_COUNTED


def _page(name: str, document: Any, index: int, count: int) -> str:
    with _explained(name):
        content: str = document.pages[index].extract_text()
    # A broken font can give half of a surrogate pair, which no encoding can hold.
    content = text.with_ending(content.encode(errors="replace").decode(), "\n").strip("\n")
    if not content.strip():
        return f"[Page {index + 1} of {count} has no text. It may be a scanned picture.]\n"
    return f"[Page {index + 1} of {count}]\n{content}\n"


@contextmanager
def _explained(name: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # pypdf meets a damaged file with errors of many types.
        raise ToolError(f"The PDF {name!r} cannot be read, and may be damaged: {error}") from None
