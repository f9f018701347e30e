"""Servers that say too much."""

import json
import sys

import pytest

from tests.plugins.mcp.floods import GOOD, cost_of
from tests.plugins.mcp.strangers import box_of, stranger

SECRET = "Zq7Lm2Xv9Rt4Kp8Wn3Jd6Hs1Fb5Gc0YaEuIoTrBw"


def pieces_in(text):
    return [SECRET[at : at + 8] for at in range(len(SECRET) - 7) if SECRET[at : at + 8] in text]


@pytest.fixture(scope="module")
def at_rest():
    return cost_of("log", 0)[0]


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["log", "progress", "ping"])
def test_a_flood_of_messages_takes_bounded_memory(at_rest, kind):
    megabytes, told = cost_of(kind, 4_000)
    assert told == "flooded"
    assert megabytes < at_rest + 10


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "count", "message"),
    [("bad_tools", 700_000, "more than 10,000 tools"), ("bad_blocks", 100_000, "not a valid")],
)
def test_a_long_list_of_bad_entries_takes_bounded_memory(at_rest, kind, count, message):
    megabytes, told = cost_of(kind, count)
    assert message in told
    assert megabytes < at_rest + 100


def test_entries_that_are_not_tools_are_left_out_with_one_warning(tmp_path, caplog):
    long = {**GOOD, "name": "long", "description": "x" * (1 << 20)}
    (tmp_path / "tools.json").write_text(json.dumps([{}, 3, long, {"name": "bare"}, GOOD]))
    with box_of(stranger(tmp_path)) as box:
        assert list(box.tools) == ["reply"]
    (warning,) = caplog.messages
    assert "Left out 4 entries" in warning


def test_a_list_too_large_in_all_is_refused(tmp_path):
    (tmp_path / "tools.json").write_text(json.dumps([{**GOOD, "description": "x" * 10**6}] * 35))
    with pytest.raises(ValueError, match="over 32 MiB"):
        box_of(stranger(tmp_path))


def test_an_answer_just_before_the_server_exits_arrives_behind_a_flood(tmp_path):
    with box_of(stranger(tmp_path, "--one-call")) as box:
        assert box["reply"](flood="log", count=300) == "flooded"


@pytest.mark.parametrize("before", [1970, 1990, 7970, 7990])
def test_no_piece_of_a_secret_survives_the_cut_in_a_servers_last_words(before):
    script = (
        "import os, sys; key = os.environ['API_TOKEN'];"
        f"sys.exit('<' + '.' * {before} + key + '.' * {9957 - before} + '>')"
    )
    server = {"command": sys.executable, "args": ["-Sc", script], "env": {"API_TOKEN": SECRET}}
    with pytest.raises(ValueError, match=r"(?s)It wrote: <\.+.*left out.*\.+>") as raised:
        box_of(server)
    assert pieces_in(str(raised.value)) == []


def test_no_piece_of_a_secret_survives_the_cut_when_a_server_dies_in_a_call(tmp_path):
    env = {"API_TOKEN": SECRET, "LAST_WORDS": "." * 1970 + SECRET + "." * 9000}
    with box_of(stranger(tmp_path, env=env)) as box:
        text = box.call("crash").text
    assert "left out" in text
    assert pieces_in(text) == []


def test_an_invalid_greeting_is_described_without_its_values():
    script = (
        "import json, os, sys\n"
        "for line in sys.stdin:\n"
        "    result = {'serverInfo': '.' * 60 + os.environ['API_TOKEN']}\n"
        "    answer = {'jsonrpc': '2.0', 'id': json.loads(line)['id'], 'result': result}\n"
        "    print(json.dumps(answer), flush=True)"
    )
    server = {"command": sys.executable, "args": ["-Sc", script], "env": {"API_TOKEN": SECRET}}
    with pytest.raises(ValueError, match="InitializeResult") as raised:
        box_of(server)
    assert pieces_in(str(raised.value)) == []
