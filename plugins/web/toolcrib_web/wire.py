"""One request and its reply. Nothing here reads a proxy variable or `.netrc`."""

import asyncio
import os
import ssl
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from functools import lru_cache
from pathlib import Path

import httpx
from pydantic import SecretStr

from toolcrib import ToolError
from toolcrib_web.bodies import Reply, read
from toolcrib_web.cutting import start_of
from toolcrib_web.headers import refuse_empty, reveal
from toolcrib_web.hosts import host_of

DEFAULT_HEADERS = {"user-agent": "toolcrib-web", "accept": "*/*", "accept-encoding": "gzip"}
REDIRECTS = (301, 302, 303, 307, 308)
# How long an address gets to answer, when the host has another to try.
_CONNECT_SECONDS = 3
_NO_AUTHORITIES = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)


class Unreachable(ToolError):
    """The connection failed, in a way that may pass."""


@asynccontextmanager
async def deadline(seconds: float, advice: str) -> AsyncIterator[None]:
    """One limit for everything, since a server that drips bytes never trips a read timeout."""
    try:
        async with asyncio.timeout(seconds):
            yield
    except TimeoutError:
        raise ToolError(f"No whole reply within {seconds:g} s. {advice}", "timeout") from None


class Wire:
    def __init__(self, proxy: str | SecretStr | None, ca_file: Path | None) -> None:
        refuse_empty(proxy=proxy)
        self._ca_file = ca_file
        try:
            self.proxy = httpx.Proxy(reveal(proxy)) if proxy else None
        except (ValueError, httpx.InvalidURL):
            raise ValueError("proxy must be a URL, such as http://proxy.example:3128.") from None

    async def send(self, request: httpx.Request, limit: int, resolved: Sequence[str] = ()) -> Reply:
        """Send to the first of `resolved` that answers, or by name if there are none."""
        host = host_of(request.url)
        try:
            for address in resolved[:-1]:
                try:
                    return await self._send(request, limit, address, _CONNECT_SECONDS)
                except (httpx.ConnectError, httpx.ConnectTimeout):
                    continue  # Nothing was sent yet.
            return await self._send(request, limit, resolved[-1] if resolved else None, None)
        except (httpx.ConnectError, httpx.ConnectTimeout, httpx.ProxyError) as error:
            if "CERTIFICATE_VERIFY_FAILED" in str(error):
                raise ToolError(
                    f"The certificate of {host} is not trusted: {error}. For a private authority, "
                    "the setting `ca_file` names its certificate."
                ) from None
            raise Unreachable(
                f"Could not connect to {host}: {_reason(error)}. Check the URL, or try later."
            ) from None
        except (httpx.TransportError, ssl.SSLError) as error:
            raise Unreachable(
                f"The exchange with {host} broke off: {_reason(error)}. The request may have "
                "been received."
            ) from None

    async def _send(
        self, request: httpx.Request, limit: int, address: str | None, patience: float | None
    ) -> Reply:
        url = request.url
        pinned = httpx.Request(
            request.method,
            url.copy_with(host=address) if address else url,
            headers=request.headers,
            stream=request.stream,
            extensions={"timeout": {"connect": patience}},
        )
        if address:
            pinned.extensions["sni_hostname"] = host_of(url)  # The certificate must match it.
        trust = await self._trust(url)
        # No pool: it is keyed by address, so one host could get a connection verified for another.
        async with httpx.AsyncHTTPTransport(verify=trust, proxy=self.proxy) as transport:
            response = await transport.handle_async_request(pinned)
            try:
                if response.status_code in REDIRECTS and "location" in response.headers:
                    return Reply(url, response.status_code, response.headers, b"")
                return await read(response, url, limit)
            finally:
                await response.aclose()

    async def _trust(self, url: httpx.URL) -> ssl.SSLContext:
        if url.scheme == "http":  # Loading the authorities is slow, and this needs none.
            return _NO_AUTHORITIES
        try:
            return await asyncio.to_thread(_authorities, self._ca_file)
        except OSError as error:
            raise ToolError(
                f"Could not load certificates from {self._ca_file or 'SSL_CERT_FILE'}: {error}.",
                "not_configured",
            ) from None


@lru_cache(maxsize=16)
def _authorities(ca_file: Path | None) -> ssl.SSLContext:
    context = httpx.create_ssl_context()
    if ca_file is not None:
        context.load_verify_locations(ca_file)
    return context


def _reason(error: BaseException) -> str:
    # httpx says only that all attempts failed. The system's own reason is further down.
    cause: BaseException | None = error
    while cause is not None and not isinstance(cause, ssl.SSLError):
        if isinstance(cause, OSError) and (cause.errno or 0) > 0:
            return os.strerror(cause.errno or 0)
        cause = cause.__cause__ or cause.__context__
    return start_of(str(error).rstrip("."), 300) or type(error).__name__
