"""Handing a message to an SMTP server."""

import smtplib
import ssl
import time
from base64 import b64encode
from contextlib import closing, suppress
from dataclasses import dataclass, field
from io import BufferedReader, RawIOBase
from pathlib import Path
from socket import socket
from typing import Any

from toolcrib import ToolError
from toolcrib.support import mark_cut

_MOST_REPLY_BYTES = 1 << 20


@dataclass(frozen=True)
class Account:
    host: str
    port: int
    security: str
    ca_file: Path | None
    username: str | None
    password: str = field(repr=False)
    seconds: float


class _Replies(RawIOBase):
    """smtplib would read one reply for ever, if the server kept adding to it."""

    def __init__(self, source: socket, deadline: float) -> None:
        self._source = source
        self._deadline = deadline
        self._room = _MOST_REPLY_BYTES

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if (left := self._deadline - time.monotonic()) <= 0:
            raise TimeoutError("timed out")
        self._source.settimeout(left)
        count = self._source.recv_into(buffer)
        self._room -= count
        if self._room < 0:
            raise OSError("the server's reply is too long")
        return count


class _Session(smtplib.SMTP):
    def __init__(self, account: Account, **options: Any) -> None:
        self.may_have_sent = False
        self._deadline = time.monotonic() + account.seconds
        # With no local_hostname, smtplib asks DNS for one, and sets no limit on that wait.
        super().__init__(
            account.host, account.port, "[0.0.0.0]", timeout=account.seconds, **options
        )
        assert self.sock is not None
        address = self.sock.getsockname()[0].partition("%")[0]
        self.local_hostname = f"[IPv6:{address}]" if ":" in address else f"[{address}]"

    def getreply(self) -> tuple[int, bytes]:
        if self.file is None and self.sock is not None:
            self.file = BufferedReader(_Replies(self.sock, self._deadline))
        return super().getreply()

    def data(self, msg: Any) -> tuple[int, bytes]:
        self.may_have_sent = True
        return super().data(msg)


class _TLSSession(_Session, smtplib.SMTP_SSL):
    pass


def deliver(account: Account, sender: str, to: list[str], message: bytes) -> dict[str, str]:
    """Send the message once. Gives the server's reason for each recipient that it refused."""
    context = None if account.security == "none" else _trust(account)
    session = None
    try:
        is_implicit = account.security == "tls"
        session = _TLSSession(account, context=context) if is_implicit else _Session(account)
        with closing(session):
            if account.security == "starttls":
                session.starttls(context=context)
            session.ehlo_or_helo_if_needed()
            if account.username:
                _log_in(session, account.username, account.password)
            options = [] if "".join([sender, *to]).isascii() else _international(session)
            refused = session.sendmail(sender, to, message, options)
            with suppress(OSError):  # The message is accepted, whatever happens now.
                session.quit()
        return _reasons(refused)
    except OSError as error:
        raise _explain(error, account, session is not None and session.may_have_sent) from None


def _trust(account: Account) -> ssl.SSLContext:
    try:
        return ssl.create_default_context(cafile=account.ca_file)
    except OSError as error:
        raise ToolError(
            f"The setting 'ca_file' must name a PEM file, and {account.ca_file} gave: {error}",
            "not_configured",
        ) from None


def _log_in(session: _Session, username: str, password: str) -> None:
    if (username + password).isascii():
        session.login(username, password)
        return
    # The protocol takes UTF-8, and smtplib only ASCII.
    credentials = b64encode(f"\0{username}\0{password}".encode()).decode()
    code, said = session.docmd("AUTH", f"PLAIN {credentials}")
    if code != 235:
        raise smtplib.SMTPAuthenticationError(code, said)


def _international(session: _Session) -> list[str]:
    if not session.has_extn("smtputf8"):
        raise ToolError("Nothing was sent: this server takes only ASCII before an address's @.")
    return ["SMTPUTF8", "BODY=8BITMIME"]


def _reasons(refused: dict[str, tuple[int, bytes]]) -> dict[str, str]:
    return {address: _reply(*reply) for address, reply in refused.items()}


def _reply(code: int, said: bytes | str) -> str:
    text = said if isinstance(said, str) else said.decode(errors="replace")
    mark_cut(text, 300)
    return f"{code} {text[:300]}" + (" (temporary: try later)" if code // 100 == 4 else "")


def _explain(error: OSError, account: Account, may_have_sent: bool) -> ToolError:
    server = f"{account.host}:{account.port}"
    match error:
        case smtplib.SMTPAuthenticationError():
            return ToolError(
                f"Nothing was sent: {server} refused the login ({error.smtp_code}). Check the "
                "settings 'username' and 'password'.",
                "not_configured",
            )
        case smtplib.SMTPRecipientsRefused():
            reasons = "; ".join(f"{to}: {why}" for to, why in _reasons(error.recipients).items())
            return ToolError(f"Nothing was sent: the server refused {reasons}")
        case smtplib.SMTPResponseException() if not may_have_sent or (
            isinstance(error, smtplib.SMTPDataError) and error.smtp_code >= 400
        ):
            said = _reply(error.smtp_code, error.smtp_error)
            return ToolError(f"Nothing was sent: {server} answered {said}")
        case _ if may_have_sent:
            return ToolError(
                "The server did not confirm the message, so it may have been delivered. Do not "
                "send it again without checking.",
                "interrupted",
            )
        case ssl.SSLCertVerificationError():
            return ToolError(
                f"Nothing was sent: the certificate of {server} is not trusted "
                f"({error.verify_message}). Check the setting 'host'; for a private authority, "
                "set 'ca_file'.",
                "not_configured",
            )
    timed_out = isinstance(error, TimeoutError) or isinstance(error.__context__, TimeoutError)
    return ToolError(
        f"Nothing was sent through {server}: {str(error).rstrip('.')}. Check the settings 'host', "
        "'port' and 'security' (usually starttls on port 587, and tls on 465).",
        "timeout" if timed_out else "failed",
    )
