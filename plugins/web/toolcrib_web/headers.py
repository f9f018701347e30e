"""Request headers: the model's, and those that settings give a host."""

import re
from collections.abc import Mapping, Sequence

import httpx
from pydantic import SecretStr

from toolcrib import ToolError
from toolcrib_web import addresses
from toolcrib_web.hosts import HostPattern, host_of

HeadersByHost = Mapping[str, Mapping[str, str | SecretStr]]

_NAME = re.compile(r"[-!#$%&'*+.^_`|~0-9A-Za-z]+")
_VALUE = re.compile(r"[\t -~]*")
# They say where a message goes or ends, or how the reply is packed.
_RESERVED = re.compile(
    r"host|content-length|transfer-encoding|connection|upgrade|te|expect|proxy-.*|accept-encoding"
)
# They are known to hold no credential.
_HARMLESS = re.compile(r"accept|accept-language|content-type|user-agent|range|.*-version")


def checked(headers: Mapping[str, str]) -> dict[str, str]:
    """The headers with lower-case names. An error never shows a value."""
    found = {}
    for name, value in headers.items():
        if not _NAME.fullmatch(name):
            raise ValueError(f"{name[:100]!r} is not a header's name.")
        if not _VALUE.fullmatch(value.strip()):
            raise ValueError(f"The header {name} must be one line of ASCII. Encode its value.")
        if _RESERVED.fullmatch(name.lower()):
            raise ValueError(f"The header {name} is set for you. Leave it out.")
        found[name.lower()] = value.strip()
    return found


def harmless(headers: Mapping[str, str]) -> dict[str, str]:
    """Those that may follow a redirect to another origin."""
    return {name: value for name, value in headers.items() if _HARMLESS.fullmatch(name)}


def reveal(value: str | SecretStr) -> str:
    return value if isinstance(value, str) else value.get_secret_value()


class HostHeaders:
    def __init__(self, by_host: HeadersByHost) -> None:
        self._entries = [
            (HostPattern(host), checked({name: reveal(v) for name, v in headers.items()}))
            for host, headers in by_host.items()
        ]
        self._entries.sort(key=lambda entry: entry[0].narrowness)

    def secrets(self) -> list[str]:
        """The values to mask. A server may echo a token without the `Bearer` before it."""
        found = []
        for _, headers in self._entries:
            for name in headers.keys() - harmless(headers).keys():
                found.append(headers[name])
                if name == "authorization":
                    found.append(headers[name].partition(" ")[2])
        return found

    def to(self, url: httpx.URL, resolved: Sequence[str], strayed: bool) -> dict[str, str]:
        """The headers for one request. The narrowest pattern wins.

        `strayed` means that a redirect from another origin chose the URL, and so its port.
        """
        is_local = bool(resolved) and not any(map(addresses.is_global, resolved))
        found = {}
        for host, headers in self._entries:
            if host.matches(url, any_port=not strayed):
                is_exposed = url.scheme == "http" and not (is_local or host.scheme)
                if is_exposed and headers != harmless(headers):
                    raise ToolError(
                        f"The credentials for {host_of(url)} are not sent over plain http. Use "
                        "https.",
                        "denied",
                    )
                found.update(headers)
        return found
