"""docs/examples/approval_server.py, through a real uvicorn server."""

import json
import os
import socket
import subprocess
import sys
from contextlib import contextmanager

import httpx
import pytest

from tests.outside import REPOSITORY
from tests.polling import PATIENCE

EXAMPLES = REPOSITORY / "docs" / "examples"
# The example, with a bank that the test can hold up and a watch on the store.
WATCHED = """
from pathlib import Path

import approval_server
import pytest
from approval_server import app

from tests.polling import wait_until
from tests.store_watch import StoreWatch

approval_server.wait_for_bank = lambda: wait_until(lambda: not Path("bank-closed").exists())
watch = StoreWatch(pytest.MonkeyPatch())
app.get("/watch")(lambda: {"used": list(watch.used), "on_loop": list(watch.on_loop)})
"""


class Shop:
    """A client of the running server."""

    def __init__(self, client, folder):
        self.client, self.folder = client, folder

    def get(self, user, path):
        return self.client.get(path, headers=token_of(user))

    def post(self, user, path, **body):
        return self.client.post(path, headers=token_of(user), json=body)

    def ask(self, user, message):
        return self.post(user, "/turns", message=message).raise_for_status().json()["id"]

    def events(self, user, turn):
        """Each server-sent event of a turn as (type, data), as it arrives."""
        with self.client.stream("POST", f"/turns/{turn}/run", headers=token_of(user)) as response:
            assert response.headers["content-type"].startswith("text/event-stream")
            for line in response.iter_lines():
                field, _, value = line.partition(": ")
                if field == "event":
                    kind = value
                elif field == "data":
                    yield kind, json.loads(value)

    def waiting_call(self, user, turn):
        ((kind, data),) = self.events(user, turn)
        assert kind == "approval"
        (call,) = data["calls"]
        return call

    def answers(self, user, turn):
        *_, (kind, data) = self.events(user, turn)
        assert kind == "answered"
        return [message["content"] for message in data["messages"]]

    def decide(self, user, call, **decision):
        return self.post(user, f"/approvals/{call['id']}", **decision)

    def pending(self):
        return self.get("dana", "/approvals").json()

    def refunds(self, order):
        lines = (self.folder / "shop-data" / "refunds.txt").read_text().splitlines()
        return [line for line in lines if line.startswith(order)]


def token_of(user):
    return {"Authorization": f"Bearer demo-{user}"}


@contextmanager
def serving(folder, module="watched"):
    """Start the server in a folder, and at the end kill it without warning."""
    (folder / "watched.py").write_text(WATCHED)
    environ = {**os.environ, "PYTHONPATH": os.pathsep.join([str(EXAMPLES), str(REPOSITORY)])}
    # The socket already listens, so the first request simply waits for the server to start.
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url, descriptor = f"http://127.0.0.1:{listener.getsockname()[1]}", listener.fileno()
        command = [sys.executable, "-m", "uvicorn", f"{module}:app", "--fd", str(descriptor)]
        server = subprocess.Popen(command, cwd=folder, env=environ, pass_fds=[descriptor])
    try:
        with httpx.Client(base_url=url, timeout=PATIENCE, trust_env=False) as client:
            yield Shop(client, folder)
            if module == "watched":
                watch = client.get("/watch").json()
                assert "get" in watch["used"]
                assert watch["on_loop"] == []
    finally:
        server.kill()
        server.wait()


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    with serving(tmp_path_factory.mktemp("shop")) as shop:
        yield shop


@pytest.mark.slow
def test_an_edited_approval_outlives_restarts_and_pays_once(tmp_path):
    with serving(tmp_path, "approval_server") as shop:
        turn = shop.ask("alice", "Refund 9900 on A7")
        call = shop.waiting_call("alice", turn)

    with serving(tmp_path, "approval_server") as shop:
        (listed,) = shop.pending()
        assert (listed["id"], listed["caller"]) == (call["id"], "alice")
        assert listed["preview"] == "Pay back 9900p on order A7. Earlier refunds on it: 0."
        assert shop.decide("dana", call, approved=True, arguments={"pence": 5000}).is_success
        assert shop.refunds("A7") == []
        (answer,) = shop.answers("alice", turn)
        assert answer.startswith("Refunded 5000p on A7.")
        assert "pence = 5000" in answer

    with serving(tmp_path) as shop:
        assert shop.answers("alice", turn) == [answer]
        assert shop.refunds("A7") == ["A7: 5000p for alice"]


def test_bob_cannot_spend_alices_approval(shop):
    alices, bobs = (shop.ask(user, "Refund 700 on B1") for user in ("alice", "bob"))
    approved = shop.waiting_call("alice", alices)
    shop.decide("dana", approved, approved=True).raise_for_status()

    assert shop.post("bob", f"/turns/{alices}/run").status_code == 404
    his_own = shop.waiting_call("bob", bobs)
    assert his_own["caller"] == "bob"
    assert his_own["id"] != approved["id"]
    assert shop.refunds("B1") == []

    assert shop.answers("alice", alices) == ["Refunded 700p on B1."]
    assert shop.refunds("B1") == ["B1: 700p for alice"]


def test_output_arrives_while_the_tool_still_runs(shop):
    turn = shop.ask("alice", "Refund 900 on C1")
    call = shop.waiting_call("alice", turn)
    shop.decide("dana", call, approved=True, arguments={"pence": 300}).raise_for_status()
    (shop.folder / "bank-closed").touch()
    events = shop.events("alice", turn)
    try:
        (first, started), (second, output) = next(events), next(events)
        assert (first, started["args"]) == ("call_started", {"order": "C1", "pence": 300})
        assert second == "output"
        assert output["text"].startswith("Asking the bank for 300p")
        assert shop.get("dana", "/approvals").is_success
        assert shop.refunds("C1") == []
    finally:
        (shop.folder / "bank-closed").unlink()
    assert [kind for kind, _ in events] == ["output", "call_finished", "answered"]
    assert shop.refunds("C1") == ["C1: 300p for alice"]


def test_a_refund_waits_again_if_its_preview_has_changed(shop):
    turns = {user: shop.ask(user, "Refund 400 on D1") for user in ("alice", "bob")}
    for user, turn in turns.items():
        shop.decide("dana", shop.waiting_call(user, turn), approved=True).raise_for_status()
    shop.answers("alice", turns["alice"])

    assert shop.waiting_call("bob", turns["bob"])["preview"].endswith("refunds on it: 1.")
    assert shop.refunds("D1") == ["D1: 400p for alice"]


def test_the_model_reads_why_a_call_was_refused(shop):
    turn = shop.ask("bob", "Refund 100 on E1")
    call = shop.waiting_call("bob", turn)
    shop.decide("dana", call, approved=False, reason="offer a voucher").raise_for_status()

    assert "offer a voucher" in shop.answers("bob", turn)[0]
    assert shop.refunds("E1") == []
    assert shop.decide("dana", call, approved=True).status_code == 404


@pytest.mark.parametrize(
    "mistake",
    [{"arguments": {"pence": -1}}, {"arguments": {"pounds": 1}}, {"argumnets": {"pence": 1}}],
)
def test_an_invalid_edit_leaves_the_call_waiting(shop, mistake):
    turn = shop.ask("alice", "Refund 100 on F1")
    call = shop.waiting_call("alice", turn)

    assert shop.decide("dana", call, approved=True, **mistake).status_code == 422
    assert shop.waiting_call("alice", turn)["id"] == call["id"]


@pytest.mark.parametrize(
    ("caller", "decider"), [("alice", "alice"), ("alice", "bob"), ("dana",) * 2]
)
def test_only_an_approver_decides_and_never_on_her_own_call(shop, caller, decider):
    turn = shop.ask(caller, "Refund 100 on G1")
    call = shop.waiting_call(caller, turn)

    assert shop.decide(decider, call, approved=True).status_code == 403
    assert call["id"] not in shop.get(decider, "/approvals").text
    assert shop.waiting_call(caller, turn)["id"] == call["id"]


def test_a_stranger_is_turned_away(shop):
    assert shop.post("mallory", "/turns", message="Refund 1 on H1").status_code == 401
    assert shop.client.get("/approvals").status_code == 401


def test_a_message_that_needs_no_tool_is_answered_at_once(shop):
    assert shop.answers("alice", shop.ask("alice", "Hello")) == []
