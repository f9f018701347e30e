"""Reading a response's body in bounded memory."""

import asyncio
import codecs
import re
import zlib
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing, suppress
from typing import NamedTuple

import httpx
from w3lib.encoding import html_to_unicode

from toolcrib import ToolError
from toolcrib_web.cutting import MARGIN, start_of

_CONTROL = re.compile(rb"[\x00-\x08\x0e-\x1a]")
_STEP = 1 << 16
# How long to wait for the bytes past a limit, which are only looked at.
_MARGIN_SECONDS = 2
_GZIP_OR_ZLIB = 32 + zlib.MAX_WBITS


class Reply(NamedTuple):
    """A response.

    Attributes:
        beyond: The bytes that follow a body which was cut at its limit.
    """

    url: httpx.URL
    status: int
    headers: httpx.Headers
    body: bytes
    beyond: bytes = b""

    @property
    def truncated(self) -> bool:
        return bool(self.beyond)

    @property
    def media_type(self) -> str:
        return str(self.headers.get("content-type", "")).partition(";")[0].strip().lower()

    @property
    def status_line(self) -> str:
        return f"{self.status} {httpx.codes.get_reason_phrase(self.status)}".strip()

    @property
    def is_text(self) -> bool:
        kind = self.media_type
        endings = ("json", "xml", "javascript", "yaml", "toml", "urlencoded", "/x-sh", "/sql")
        if kind.startswith("text/") or kind.endswith(endings):
            return True
        is_media = kind.startswith(("image/", "audio/", "video/", "font/", "application/pdf"))
        return not is_media and not _CONTROL.search(self.body)

    @property
    def text(self) -> str:
        return start_of(*self.decoded())

    def decoded(self) -> tuple[str, int]:
        """All that was read as text, and how many whole characters of it are within the limit."""
        declared = self.headers.get("content-type")
        if declared and not self.media_type.endswith(("html", "xml")):
            declared += "; charset=utf-8"  # The first one counts. A <meta> tag here is just text.
        encoding, text = html_to_unicode(declared, self.body + self.beyond)
        if not self.beyond:
            return text, len(text)
        within = codecs.getincrementaldecoder(encoding)("replace").decode(self.body)
        return text, len(within.removeprefix("\ufeff"))


async def read(response: httpx.Response, url: httpx.URL, limit: int) -> Reply:
    """Read up to `limit` bytes, counted after decompression, and leave the rest unread."""
    body = bytearray()
    async with aclosing(_decoded(response)) as chunks:
        async for chunk in chunks:
            body += chunk
            if len(body) > limit:
                await _read_margin(chunks, body, limit + MARGIN)
                break
    kept, beyond = bytes(body[:limit]), bytes(body[limit:])
    return Reply(url, response.status_code, response.headers, kept, beyond)


async def _read_margin(chunks: AsyncIterator[bytes], body: bytearray, size: int) -> None:
    """Read on a little, since a secret across the cut is recognised only with its other half."""
    with suppress(OSError, httpx.TransportError, ToolError):  # The reply is whole without it.
        async with asyncio.timeout(_MARGIN_SECONDS):
            while len(body) < size and (chunk := await anext(chunks, None)) is not None:
                body += chunk


async def _decoded(response: httpx.Response) -> AsyncGenerator[bytes]:
    # httpx would inflate each chunk whole, and a chunk can grow a thousandfold for each layer.
    encoding = response.headers.get("content-encoding", "").strip().lower()
    assert isinstance(response.stream, httpx.AsyncByteStream)
    raw = aiter(response.stream)
    if encoding in ("gzip", "x-gzip", "deflate"):
        async for chunk in _inflated(raw):
            yield chunk
        return
    async for chunk in raw:
        if chunk and encoding not in ("", "identity", "none", "utf-8"):
            raise ToolError(
                f"The server packed its reply as {start_of(encoding, 50)!r}, though only gzip "
                "was asked for. It cannot be read."
            )
        yield chunk


async def _inflated(raw: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
    inflater = None
    try:
        async for chunk in raw:
            while chunk:
                if inflater is None or inflater.eof:  # A gzip stream may have several members.
                    inflater = zlib.decompressobj(_GZIP_OR_ZLIB)
                yield inflater.decompress(chunk, _STEP)
                chunk = inflater.unused_data if inflater.eof else inflater.unconsumed_tail
        if inflater is not None and not inflater.eof:
            raise zlib.error("it ends early")
    except zlib.error as error:
        raise ToolError(f"The server's compressed reply is damaged ({error}).") from None
