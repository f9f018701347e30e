"""Email addresses, and text that must stay on one line."""

import re
from typing import NamedTuple

import idna

from toolcrib import ToolError
from toolcrib.support import mark_cut

_BREAK = re.compile(r"[\x00-\x08\x0a-\x1f\x7f-\x9f\u2028\u2029]")
# No quotes, % or !: a relay can read those as a route to another domain.
_ATOM = r"""[^\s"(),.:;<>@\[\\\]%!]++"""
_ADDRESS = re.compile(rf"({_ATOM}(?>\.{_ATOM})*+)@([^\s@]++)")
_NAMED = re.compile(r'(?:"([^"]*+)"\s*+|([^"<>@]*+))<([^<>]*+)>')
_LONGEST = 254


class Mailbox(NamedTuple):
    name: str
    address: str


def one_line(text: str, what: str) -> str:
    if _BREAK.search(text):
        raise ToolError(
            f"{what} holds a line break or a control character. Send one line of plain text.",
            "invalid_arguments",
        )
    return text


def mailbox(text: str, advice: str = "") -> Mailbox:
    """Read `ada@example.com` or `Ada <ada@example.com>`. The domain comes out in ASCII."""
    name, address = "", one_line(text, "An address").strip()
    if named := _NAMED.fullmatch(address):
        name, address = (named[1] or named[2] or "").strip(), named[3].strip()
    parts = _ADDRESS.fullmatch(address)
    # A mail reader would decode "=?", and show another address than the one that was checked.
    if parts and "=?" not in address and max(len(address), len(name)) <= _LONGEST:
        try:
            return Mailbox(name, f"{parts[1]}@{ascii_domain(parts[2])}")
        except ValueError:
            pass
    mark_cut(text, 100)
    raise ToolError(
        f"{text[:100]!r} is not one email address. Write ada@example.com or "
        f"Ada <ada@example.com>{advice}.",
        "invalid_arguments",
    )


def ascii_domain(domain: str) -> str:
    return idna.encode(domain.removesuffix("."), uts46=True).decode()


class Allowlist:
    """Addresses, and whole domains written as `*@example.com`."""

    def __init__(self, entries: list[str]) -> None:
        wrong = ValueError("allowed_recipients is a list of ada@example.com or *@example.com.")
        try:
            self.entries = sorted({mailbox(entry).address.lower() for entry in entries})
        except ToolError:
            raise wrong from None
        if any("*" in entry.removeprefix("*@") for entry in self.entries):
            raise wrong

    def check(self, recipients: list[Mailbox]) -> None:
        refused = [
            address
            for _, address in recipients
            if {address.lower(), f"*@{address.partition('@')[2]}"}.isdisjoint(self.entries)
        ]
        if refused:
            raise ToolError(
                f"Nothing was sent: mail to {', '.join(refused)} is not allowed. "
                f"Allowed: {', '.join(self.entries) or 'no one'}.",
                "denied",
            )
