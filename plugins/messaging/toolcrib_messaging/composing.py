"""An email as bytes, with the model's text kept as text."""

import re
from email import policy
from email.header import Header
from email.message import EmailMessage
from email.utils import formatdate, make_msgid, quote

from toolcrib import ToolError
from toolcrib_messaging.addresses import Mailbox, one_line

# Headers are encoded here, and set raw. EmailMessage would decode "=?utf-8?q?=0A?=" in a
# subject, and some versions then write the line break that it stands for.
_POLICY = policy.SMTPUTF8.clone(refold_source="none")
_MESSAGE_ID = re.compile(r"(?=[!-~]{3,900}$)<?([^<>@]+@[^<>@]+)>?")


def compose(
    sender: Mailbox, to: list[Mailbox], subject: str, body: str, html: bool, thread_id: str | None
) -> tuple[str, bytes]:
    """The message's id, and the message."""
    message_id = make_msgid(domain=sender.address.partition("@")[2])
    headers = {
        "From": _shown(sender),
        "To": ",\n ".join(map(_shown, to)),
        "Subject": subject if _is_plain(one_line(subject, "The subject")) else _encoded(subject),
        "Date": formatdate(localtime=True),
        "Message-ID": message_id,
    }
    if thread_id:
        headers["In-Reply-To"] = headers["References"] = _reference(thread_id)
    message = EmailMessage(_POLICY)
    for name, value in headers.items():
        message.set_raw(name, value)
    message.set_content(body, subtype="html" if html else "plain", cte="quoted-printable")
    return message_id, message.as_bytes()


def readable(
    sender: Mailbox, to: list[Mailbox], subject: str, body: str, html: bool, thread_id: str | None
) -> str:
    """The message for a person to read, with nothing encoded."""
    headers = {
        "From": _readable(sender),
        "To": ", ".join(map(_readable, to)),
        "Subject": one_line(subject, "The subject"),
    }
    if thread_id:
        headers["In-Reply-To"] = _reference(thread_id)
    if html:
        headers["Content-Type"] = "text/html"
    return "".join(f"{name}: {value}\n" for name, value in headers.items()) + f"\n{body}"


def _readable(mailbox: Mailbox) -> str:
    return f'"{quote(mailbox.name)}" <{mailbox.address}>' if mailbox.name else mailbox.address


def _shown(mailbox: Mailbox) -> str:
    name, address = mailbox
    if not name:
        return address
    return f'"{quote(name)}" <{address}>' if _is_plain(name) else f"{_encoded(name)}\n <{address}>"


def _is_plain(text: str) -> bool:
    return text.isascii() and "=?" not in text and len(text) <= 900


def _encoded(text: str) -> str:
    return Header(text, "utf-8", header_name="Subject").encode()


def _reference(thread_id: str) -> str:
    if not (found := _MESSAGE_ID.fullmatch(one_line(thread_id, "thread_id").strip())):
        raise ToolError(
            "thread_id is the Message-ID of an earlier email, such as <123@example.com>. Leave it "
            "out to start a thread.",
            "invalid_arguments",
        )
    return f"<{found[1]}>"
