import json
from base64 import b64decode

import pytest
import redis

from toolcrib import ToolError


@pytest.fixture
def client(redis_server):
    with redis.Redis.from_url(redis_server.url) as client:
        client.flushall()
        yield client


@pytest.fixture
def tool(crib, redis_server, client):
    def make(**settings):
        settings = {"databases": {"url": redis_server.url, **settings}}
        return crib.toolbox(["redis_operation"], settings=settings)["redis_operation"]

    return make


def test_every_action(tool, client):
    run = tool(writable=True)
    assert (run.risk, run.read_only) == (2, False)
    assert run(action="get", key="a b")["value"] is None
    assert run(action="set", key="a b", value="東京\r\nDEL x", ttl=900) == {"success": True}
    assert client.get("a b").decode() == run(action="get", key="a b")["value"] == "東京\r\nDEL x"
    assert 0 < client.ttl("a b") <= 900
    assert run(action="expire", key="a b", ttl=9000) == {"success": True}
    assert client.ttl("a b") > 900
    run(action="set", key="a b", value="")
    assert (run(action="get", key="a b")["value"], client.ttl("a b")) == ("", -1)
    assert run(action="exists", key="a b") == {"exists": True}
    assert [run(action="delete", key="a b")["deleted"] for _ in range(2)] == [1, 0]
    assert run(action="exists", key="a b") == {"exists": False}


def test_it_is_read_only_by_default(tool, client):
    client.set("a", "1")
    run = tool()
    assert (run.risk, run.read_only) == (1, True)
    for action in ("set", "delete", "expire"):
        with pytest.raises(ToolError, match="writable") as caught:
            run(action=action, key="a", value="2", ttl=1)
        assert caught.value.kind == "denied"
    assert (client.get("a"), client.ttl("a")) == (b"1", -1)


def test_an_incomplete_call_changes_nothing(tool, client):
    client.set("a", "1")
    client.hset("h", "field", "1")
    for action, key, said in (
        ("expire", "a", "needs a ttl"),
        ("set", "a", "needs a value"),
        ("get", "h", "holds a hash"),
        ("delete", "base64:!", "not valid base64"),
    ):
        with pytest.raises(ToolError, match=said):
            tool(writable=True)(action=action, key=key)
    with pytest.raises(ToolError, match="no key 'b'"):
        tool(writable=True)(action="expire", key="b", ttl=5)
    assert client.get("a") == b"1"


def test_binary_keys_are_listed_and_can_be_read(tool, client):
    client.mset({b"\xff\x00": b"\xfe", "plain": "text", "base64:/wA=": "lookalike"})
    run = tool()
    found = {
        key: run(action="get", key=key)["value"] for key in run(action="keys", key="*")["keys"]
    }
    assert found == {
        "base64:/wA=": "base64:/g==",
        "base64:YmFzZTY0Oi93QT0=": "lookalike",
        "plain": "text",
    }


def test_keys_are_scanned_and_bounded(tool, client):
    client.mset({f"user:{number}": 1 for number in range(5000)})
    client.config_resetstat()
    few = tool(max_rows=11)(action="keys", key="user:499*")
    assert (len(few["keys"]), few["truncated"]) == (11, False)
    for limit in ({"max_rows": 10}, {"max_characters": 50}, {"statement_timeout": 1e-6}):
        assert tool(**limit)(action="keys", key="user:499*")["truncated"]
    assert "cmdstat_keys" not in client.info("commandstats")


@pytest.mark.parametrize("value", ["東京🐕\n".encode() * 20_000, bytes(range(256)) * 500], ids=len)
def test_a_long_value_is_paged_without_loss(tool, client, value):
    client.set("long", value)
    run, pages, offset = tool(), [], 0
    while offset is not None:
        page = run(action="get", key="long", offset=offset)
        assert len(json.dumps(page, ensure_ascii=False)) < 50_000
        pages.append(page["value"])
        offset = page.get("next_offset")
    is_binary = value.startswith(b"\0")
    parts = [
        b64decode(text.removeprefix("base64:")) if is_binary else text.encode() for text in pages
    ]
    assert b"".join(parts) == value and len(pages) > 1


def test_a_user_who_may_only_read(tool, client, redis_server):
    client.set("a", "1")
    client.execute_command("ACL", "SETUSER", "ada", "on", ">hunter2", "~*", "+@read")
    url = redis_server.url.replace("//", "//ada:hunter2@")
    assert tool(url=url)(action="get", key="a")["value"] == "1"
    with pytest.raises(ToolError, match=r"Could not connect.*password"):
        tool(url=url.replace("hunter2", "hunter3"))(action="get", key="a")
    with pytest.raises(ToolError, match="URL is wrong"):
        tool(url=redis_server.url + "x")(action="get", key="a")


def test_it_outlives_a_restart(tool, redis_server):
    run = tool()
    assert run(action="exists", key="a") == {"exists": False}
    redis_server.kill()
    try:
        with pytest.raises(ToolError, match="Could not connect"):
            run(action="exists", key="a")
    finally:
        redis_server.start()
    assert run(action="exists", key="a") == {"exists": False}
