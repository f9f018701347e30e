import json
import multiprocessing
import socket
import threading
import time
from contextlib import ExitStack, suppress
from email import message_from_string, policy

import pytest
from aiosmtpd.smtp import AuthResult

from tests.servers import HOST, SMTP, Certificate, closed_port, silent_port
from toolcrib_messaging import EmailSMTPTool, EmailTool, send_email_by_smtp_tool

pytestmark = pytest.mark.filterwarnings("ignore:Session.login_data", "ignore:Requiring AUTH")

LOGIN = {"username": "bot@example.com", "password": "hunter2"}
NOTE = {"to_email": "ada@example.com", "subject": "Hello", "body": "Hi."}
HEADERS = [
    *("From", "To", "Subject", "Date", "Message-ID"),
    *("Content-Type", "Content-Transfer-Encoding", "MIME-Version"),
]


class PostOffice(SMTP):
    """It needs a login unless it is in clear text, and has some mailboxes that refuse mail."""

    password = "hunter2"
    ending = None

    def __init__(self, security, certificate, **options):
        self.logins = []
        self.settings = {"host": HOST, "security": security, "sender_email": "bot@example.com"}
        if security != "none":
            self.settings |= {**LOGIN, "ca_file": certificate.ca_file}
            context = "tls_context" if security == "starttls" else "ssl_context"
            options |= {context: certificate.server_context(), "auth_required": True}
        super().__init__(authenticator=self._log_in, auth_require_tls=False, **options)

    def message(self):
        [envelope] = self.received
        return message_from_string(envelope.content.decode(), policy=policy.default)

    def _log_in(self, server, session, envelope, mechanism, given):
        self.logins.append(given)
        return AuthResult(success=given.password.decode() == self.password, handled=False)

    async def handle_RCPT(self, server, session, envelope, address, options):
        refusals = {"gone": "550 No such user", "full": "452 Mailbox full"}
        if not (refusal := refusals.get(address.partition("@")[0])):
            envelope.rcpt_tos.append(address)
        return refusal or "250 OK"

    async def handle_DATA(self, server, session, envelope):
        if self.ending == "reject":
            return "554 Looks like spam"
        self.received.append(envelope)
        if self.ending == "drop":
            server.transport.abort()
        return "250 OK"

    async def handle_QUIT(self, server, session, envelope):
        if self.ending == "drop late":
            server.transport.abort()
        return "221 Bye"


@pytest.fixture(scope="module")
def certificate(tmp_path_factory):
    return Certificate(tmp_path_factory.mktemp("tls"))


@pytest.fixture
def open_office(certificate):
    with ExitStack() as stack:

        def start(security, certificate=certificate, **options):
            return stack.enter_context(PostOffice(security, certificate, **options))

        yield start


@pytest.fixture
def office(open_office):
    return open_office("none")


@pytest.fixture
def send(crib):
    def send(office, settings=None, environ=None, **arguments):
        settings = {**office.settings, "port": office.port, **(settings or {})}
        box = crib.toolbox(["send_email"], settings={"send_email": settings}, environ=environ or {})
        return box.call("send_email", {**NOTE, **arguments})

    return send


@pytest.mark.parametrize("security", ["starttls", "tls", "none"])
def test_a_message_arrives_as_it_was_written(open_office, send, security):
    office = open_office(security)
    body = f"Olá 東京\n.\n.hidden\nFrom me\nQUIT\n{'long ' * 500}\n"
    result = send(office, subject="Café ☕", body=body)
    message = office.message()
    assert result.data == {
        "sent": True,
        "receiver_emails": ["ada@example.com"],
        "refused": {},
        "message_id": message["Message-ID"],
    }
    assert (message["From"], message["Subject"]) == ("bot@example.com", "Café ☕")
    assert message.get_content().replace("\r\n", "\n") == body
    assert message.keys() == HEADERS and office.received[0].content.isascii()
    assert len(office.logins) == (security != "none")


@pytest.mark.parametrize("security", ["starttls", "tls"])
def test_the_password_goes_only_to_a_verified_server(open_office, send, tmp_path, security):
    stranger = open_office(security)
    misnamed = open_office(security, Certificate(tmp_path, "mail.example.com"))
    for office, settings in ((stranger, {"ca_file": None}), (misnamed, {})):
        result = send(office, settings)
        assert "is not trusted" in result.text and "ca_file" in result.text
        assert office.logins == office.received == []


@pytest.mark.parametrize("security", ["starttls", "tls"])
def test_it_never_goes_on_in_clear_text(office, send, security):
    result = send(office, {**LOGIN, "security": security})
    assert "Nothing was sent" in result.text and "'security'" in result.text
    assert office.logins == office.received == []


def test_logging_in(open_office, send):
    office = open_office("starttls")
    wrong = send(office, {"password": "hunter3"})
    assert wrong.error.kind == "not_configured" and "refused the login" in wrong.text
    assert "SMTP_PASSWORD" in send(office, {"password": None}).text
    assert send(office, {"password": None}, {"SMTP_PASSWORD": "hunter2"}).ok
    office.password = "contraseña"
    assert send(office, {"password": "contraseña"}).ok
    assert "refused the login" in send(office, {"password": "año nuevo"}).text


@pytest.mark.parametrize("field", ["to_email", "subject", "thread_id"])
def test_a_line_break_in_a_header_is_refused(office, send, field):
    for ending in ("\n", "\r", "\0", "\x0b", "\x85", "\u2028", "\r\nBcc: eve@example.com"):
        result = send(office, **{field: f"ada@example.com{ending}"})
        assert result.error.kind == "invalid_arguments", repr(ending)
    assert office.received == []


@pytest.mark.parametrize(
    "text",
    ["=?utf-8?q?Hi=0ABcc:_eve@example.com?=", "Núñez, José; <eve@example.com>", "a\\b, c: (d)"],
)
def test_a_subject_and_a_name_stay_text(office, send, text):
    assert send(office, subject=text, to_email=f'"{text}" <ada@example.com>').ok
    assert (office.message()["Subject"], office.message().keys()) == (text, HEADERS)
    [shown] = office.message()["To"].addresses
    assert (shown.display_name, shown.addr_spec) == (text, "ada@example.com")
    assert office.received[0].rcpt_tos == ["ada@example.com"]


def test_long_headers_are_folded(office, send):
    everyone = [f"Zoë {number} <zoe{number}@example.com>" for number in range(100)]
    assert send(office, subject="x" * 3000, to_email=everyone).ok
    assert (
        office.message()["Subject"] == "x" * 3000 and len(office.message()["To"].addresses) == 100
    )
    assert max(map(len, office.received[0].content.splitlines())) < 100


def test_one_string_is_one_address(office, send):
    for wrong in (
        "ada@example.com, eve@example.org",
        "eve@example.org <ada@example.com>",
        "Ada <ada@example.com> <eve@example.org>",
        "eve%example.org@example.com",
        '"eve@example.org"@example.com',
        "ada@example.com>",
        "ada@exa_mple..com",
        "ada",
        "",
        [],
    ):
        assert send(office, to_email=wrong).error.kind == "invalid_arguments", wrong
    assert office.received == []


def test_a_list_may_come_as_json_text(office, send):
    everyone = ["ada@example.com", "o'brien+x@example.org"]
    assert send(office, to_email=json.dumps(everyone * 2)).data["receiver_emails"] == everyone


def test_international_addresses(open_office, send):
    modern, old = open_office("none"), open_office("none", enable_SMTPUTF8=False)
    assert send(modern, to_email="josé@example.com").ok
    assert modern.received[0].rcpt_tos == ["josé@example.com"]
    assert "only ASCII" in send(old, to_email="josé@example.com").text
    assert send(old, to_email="ada@Bücher.example").ok
    assert old.received[0].rcpt_tos == ["ada@xn--bcher-kva.example"]


def test_the_allowlist(office, send):
    settings = {"allowed_recipients": ["*@Example.com", "Bob@example.org"]}
    for other in ("eve@example.org", "eve@sub.example.com", "eve@example.com.example.org"):
        result = send(office, settings, to_email=["ada@example.com", other])
        assert result.error.kind == "denied" and other in result.text
    assert send(office, {"allowed_recipients": []}).error.kind == "denied"
    assert office.received == []
    assert send(office, settings, to_email=["ada@EXAMPLE.com", "Bob <BOB@example.org>"]).ok


def test_partial_delivery_is_reported(office, send):
    result = send(office, to_email=["gone@example.com", "ada@example.com", "full@example.com"])
    assert result.data["receiver_emails"] == office.received[0].rcpt_tos == ["ada@example.com"]
    assert result.data["refused"] == {
        "gone@example.com": "550 No such user",
        "full@example.com": "452 Mailbox full (temporary: try later)",
    }
    assert "Nothing was sent" in send(office, to_email="gone@example.com").error.message


def test_a_reply_in_html(office, send):
    assert send(office, body="<p>Yes</p>", html=True, thread_id="1@example.com").ok
    assert office.message()["In-Reply-To"] == office.message()["References"] == "<1@example.com>"
    assert office.message().get_content_type() == "text/html"
    assert send(office, thread_id="the last one").error.kind == "invalid_arguments"


def test_the_outcome_says_whether_it_may_have_been_sent(office, send):
    office.ending = "reject"
    assert "Nothing was sent" in (text := send(office).text) and "554 Looks like spam" in text
    office.ending = "drop"
    dropped = send(office)
    assert dropped.error.kind == "interrupted" and "may have been delivered" in dropped.text
    assert len(office.received) == 1
    office.ending = "drop late"
    assert send(office).ok


def test_a_server_that_is_absent_or_silent(office, send):
    with closed_port() as port:
        assert "refused" in send(office, {"port": port}).error.message
    with silent_port() as port:
        assert send(office, {"port": port, "network_timeout": 0.1}).error.kind == "timeout"


@pytest.mark.parametrize(
    ("pause", "seconds", "said"), [(0, 200, "too long"), (0.01, 0.3, "timed out")]
)
def test_an_endless_reply_is_cut_off(office, send, pause, seconds, said):
    def babble():
        with listener.accept()[0] as client, suppress(OSError):
            while True:
                client.sendall(b"220-" + b"x" * 900 + b"\r\n")
                time.sleep(pause)

    with socket.create_server((HOST, 0)) as listener:
        threading.Thread(target=babble, daemon=True).start()
        result = send(office, {"port": listener.getsockname()[1], "network_timeout": seconds})
    assert said in result.error.message


def test_the_original_names(crib, open_office, certificate, monkeypatch):
    assert EmailTool is EmailSMTPTool
    assert "'host'" in crib.toolbox([EmailTool()]).call("send_email", NOTE).error.message
    office = open_office("starttls")
    monkeypatch.setenv("SSL_CERT_FILE", str(certificate.ca_file))
    tool = send_email_by_smtp_tool("bot", "hunter2", HOST, office.port, "Bot <bot@example.com>")
    box = crib.toolbox([tool])
    assert box.call("send_email", NOTE).ok
    assert office.message()["From"] == "Bot <bot@example.com>"
    assert box.mask("hunter2") == "***" and "hunter2" not in json.dumps(tool.to_dict())


@pytest.mark.parametrize(
    "settings",
    [
        {"security": "none", **LOGIN},
        {"security": "ssl"},
        {"password": "hunter2"},
        {"port": 70000},
        {"network_timeout": 0},
        {"allowed_recipients": ["example.com"]},
        {"allowed_recipients": ["a*@example.com"]},
    ],
)
def test_a_wrong_setting_is_named(crib, settings):
    with pytest.raises(ValueError, match=next(iter(settings))):
        crib.toolbox(["send_email"], settings={"send_email": settings})


@pytest.mark.parametrize("setting", ["password", "sender_email"])
def test_an_empty_setting_does_not_fall_back(crib, setting):
    settings = {"send_email": {**LOGIN, setting: ""}}
    with pytest.raises(ValueError, match=f"{setting} is empty"):
        crib.toolbox(["send_email"], settings=settings, environ={"SMTP_PASSWORD": "another"})


def test_no_one_is_asked_to_approve_a_malformed_message(crib, office):
    box = crib.toolbox(["send_email"], settings={"send_email": office.settings}, mode="ask")
    for wrong, says in (
        ({"to_email": "ada@example.com, bob@example.com"}, "several as a list"),
        ({"to_email": ["ada@example.com", "bob"]}, "'bob' is not one email address"),
        ({"subject": "Hello\nthere"}, "line break"),
    ):
        error = box.call("send_email", {**NOTE, **wrong}).error
        assert error.kind == "invalid_arguments" and says in error.message
    assert not box.pending
    assert box.call("send_email", NOTE).error.kind == "approval_required"


def test_quoted_text_holds_no_part_of_a_secret(crib):
    secret = "Qk7Zp2Xw9Jm4Vb8Hn3Rt6Yc5Lf1Gd0SaUe7Wi2Oq"

    class Indiscreet(PostOffice):
        async def handle_DATA(self, server, session, envelope):
            return f"554 {'.' * 280}{secret}"

    with Indiscreet("none", None) as office:
        settings = {"send_email": {**office.settings, "port": office.port}}
        box = crib.toolbox(["send_email"], settings=settings)
        box.conceal(secret)
        for arguments in (NOTE, {**NOTE, "to_email": "." * 80 + secret}):
            message = box.call("send_email", arguments).error.message
            assert "***" in message and secret[:4] not in message


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_and_its_parent_both_send(crib, office):
    settings = {"send_email": {**office.settings, "port": office.port}}
    send = crib.toolbox(["send_email"], settings=settings)["send_email"]
    send(**NOTE)
    child = multiprocessing.get_context("fork").Process(target=send, kwargs=NOTE)
    child.start()
    child.join()
    send(**NOTE)
    assert child.exitcode == 0 and len(office.received) == 3


def test_the_preview_is_the_message_and_the_same_each_time(crib, office):
    settings = {"send_email": {**office.settings, "port": office.port}}
    box = crib.toolbox(["send_email"], mode="ask", settings=settings)
    arguments = {
        "to_email": ["Zoë <zoe@example.com>", "ada@example.com"],
        "subject": "Café",
        "body": "<p>Olá</p>",
        "html": True,
        "thread_id": "1@example.com",
    }
    box.call("send_email", arguments)
    [call] = box.pending
    assert call.preview == (
        'From: bot@example.com\nTo: "Zoë" <zoe@example.com>, ada@example.com\nSubject: Café\n'
        "In-Reply-To: <1@example.com>\nContent-Type: text/html\n\n<p>Olá</p>"
    )
    assert not office.received
    box.resolve(call.id, True)
    assert box.call("send_email", arguments).ok and office.message()["Subject"] == "Café"


def test_the_preview_warns_of_a_recipient_that_is_not_allowed(crib, office):
    settings = {"send_email": {**office.settings, "allowed_recipients": ["*@example.org"]}}
    box = crib.toolbox(["send_email"], mode="ask", settings=settings)
    box.call("send_email", NOTE)
    assert "mail to ada@example.com is not allowed" in box.pending[0].preview
