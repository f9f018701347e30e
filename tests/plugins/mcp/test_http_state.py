"""State over HTTP: sessions in 2025, and handles in 2026."""

from concurrent.futures import wait

import httpx2
import pytest
from mcp import MCPError, types

from tests.plugins.mcp.hosts import (
    ACCEPT,
    HELLO,
    NEW,
    OLD,
    REVISIONS,
    SERVED,
    YES,
    connect,
    over_http,
    process,
    text_of,
    url_of,
)
from tests.plugins.mcp.served import STATELESS, Tally
from tests.polling import wait_until
from tests.store_watch import StoreWatch
from toolcrib import Tool, open_store
from toolcrib_mcp import create_app

TOOLS = [*STATELESS, Tally]


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    folder = tmp_path_factory.mktemp("root").resolve()
    (folder / "inner").mkdir()
    return folder


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    return tmp_path_factory.mktemp("store") / "state.db"


@pytest.fixture(scope="module")
def replicas(root, store):
    apps = [create_app(TOOLS, root=root, store=store, mode="ask") for _ in range(2)]
    with over_http(apps[0]) as first, over_http(apps[1]) as second:
        yield first, second


@pytest.fixture(scope="module")
def hosts(replicas):
    with connect(replicas[0]) as first, connect(replicas[1]) as second:
        yield first, second


@pytest.mark.parametrize("revision", REVISIONS)
def test_no_client_sees_anothers_state_or_directory(replicas, root, revision):
    with connect(replicas[0], revision) as ann, connect(replicas[0], revision) as bob:
        hers, his = ann.open_state(), bob.open_state()
        assert ann.text("tally", by=5, **hers) == "5"
        assert ann.text("where", move="inner", **hers) == str(root / "inner")
        assert bob.text("tally", **his) == "1"
        assert bob.text("where", **his) == str(root)
        assert ann.text("tally", **hers) == "6"
        assert ann.text("where", **hers) == str(root / "inner")


def test_only_2026_clients_are_shown_handles(replicas, hosts):
    tools = hosts[0].tools()
    assert "state_handle" in tools["tally"].input_schema["required"]
    assert "state_handle" not in tools["add"].input_schema["required"]
    with connect(replicas[0], OLD) as host:
        assert "open_state" not in host.tools()
        assert "state_handle" not in host.tools()["tally"].input_schema["properties"]


def test_any_replica_answers_and_no_update_is_lost(hosts):
    state = hosts[0].open_state()
    calls = [host.start("tally", **state) for _ in range(10) for host in hosts]
    wait(calls)
    assert sorted(int(text_of(call.result())) for call in calls) == list(range(1, 21))


@pytest.mark.parametrize("given", [{}, {"state_handle": "0" * 32}, {"state_handle": ["a"]}])
def test_a_missing_or_made_up_handle_points_to_the_opener(hosts, given):
    result = hosts[0].call("tally", **given)
    assert result.is_error
    assert "Call open_state" in text_of(result)


def test_a_call_without_a_handle_leaves_nothing_behind(hosts, root):
    assert "cannot move the working directory" in hosts[0].text("where", move="inner")
    assert hosts[0].text("where") == str(root)


def test_the_store_gives_no_handle_away(hosts, store):
    state = hosts[0].open_state()
    hosts[0].call("tally", **state)
    saved = b"".join(file.read_bytes() for file in store.parent.iterdir() if file.is_file())
    assert b"mcp-state-" in saved
    assert state["state_handle"].encode() not in saved


@pytest.mark.parametrize("with_state", [False, True])
def test_one_replica_asks_and_another_takes_the_answer_once(hosts, root, with_state):
    first, second = hosts
    arguments = {"path": f"once-{with_state}", **(first.open_state() if with_state else {})}
    state = first.step("append", arguments).request_state
    assert text_of(second.step("append", arguments, state, YES)) == "appended"
    with pytest.raises(MCPError):
        first.step("append", arguments, state, YES)
    assert isinstance(first.step("append", arguments), types.InputRequiredResult)
    assert (root / arguments["path"]).read_text() == "x"


def test_an_answer_does_not_carry_over_to_another_handle(hosts, root):
    host = hosts[0]
    state = host.step("append", {"path": "moved", **host.open_state()}).request_state
    with pytest.raises(MCPError):
        host.step("append", {"path": "moved", **host.open_state()}, state, YES)
    assert not (root / "moved").exists()


def test_ending_a_session_closes_its_tools(tmp_path):
    mark = tmp_path / "closed"
    with over_http(create_app([Tally], settings={"tally": {"closed_mark": mark}})) as url:
        with connect(url, OLD) as host:
            host.call("tally", by=7)
        wait_until(lambda: mark.exists() and mark.read_text() == "7")


def test_idle_state_expires(tmp_path):
    mark, path = tmp_path / "closed", tmp_path / "state.db"
    settings = {"tally": {"closed_mark": mark}}
    store = open_store(path)
    store.put("someone-elses", {"key": 1})
    app = create_app([Tally], settings=settings, store=store, idle_seconds=0.5)
    with over_http(app) as url, connect(url) as host:

        def used_state():
            state = host.open_state()
            return host.text("tally", **state) == "1" and state

        state = wait_until(used_state)
        wait_until(mark.exists)
        wait_until(lambda: store.sessions() == ["someone-elses"])
        assert "has expired" in host.text("tally", **state)
    store.close()


@pytest.mark.slow
def test_an_idle_session_expires(tmp_path):
    mark = tmp_path / "closed"
    app = create_app([Tally], settings={"tally": {"closed_mark": mark}}, idle_seconds=0.5)
    call = {"jsonrpc": "2.0", "id": 2, "method": "tools/call", "params": {"name": "tally"}}
    # By hand, because the SDK's client holds a stream open, and so is never idle.
    with over_http(app) as url, httpx2.Client(headers=ACCEPT) as http:

        def used_session():
            session = {"Mcp-Session-Id": http.post(url, json=HELLO).headers["Mcp-Session-Id"]}
            return http.post(url, json=call, headers=session).is_success and session

        session = wait_until(used_session)
        wait_until(mark.exists)
        assert http.post(url, json=call, headers=session).status_code == 404


@pytest.mark.parametrize("revision", REVISIONS)
def test_state_and_approval_work_through_search(tmp_path, revision):
    app = create_app(TOOLS, root=tmp_path, mode="ask", search=True)
    with over_http(app) as url, connect(url, revision) as ann, connect(url, revision) as bob:
        hers, his = ann.open_state(), bob.open_state()
        assert "add" not in ann.tools()
        assert '"add"' in ann.text("search_tools", query="add numbers")
        assert [ann.text("call_tool", name="tally", **hers) for _ in range(2)] == ["1", "2"]
        assert bob.text("call_tool", name="tally", **his) == "1"
        ann.answers = [YES, YES]
        assert ann.text("call_tool", name="append_twice", arguments={"path": "a"}, **hers) == "both"
    assert (tmp_path / "a").read_text() == "ab"


@pytest.mark.parametrize("revision", REVISIONS)
def test_no_store_work_holds_up_the_loop(tmp_path, monkeypatch, revision):
    watch = StoreWatch(monkeypatch)
    app = create_app(TOOLS, root=tmp_path, mode="ask", store=tmp_path / "state.db")
    with over_http(app) as url, connect(url, revision) as host:
        state, host.answers = host.open_state(), [YES, YES]
        assert host.text("tally", **state) == "1"
        assert host.text("append_twice", path="a", **state) == "both"
        cancelled = host.start("wait", mark="a", **state)
        wait_until((tmp_path / "a.started").exists)
        cancelled.cancel()
        wait_until((tmp_path / "a.ended").exists)
    assert "close" in watch.used
    assert watch.on_loop == set()


def test_names_that_are_taken_are_left_to_their_tools():
    def open_state(state_handle: str):
        return f"mine: {state_handle}"

    app = create_app([Tool(function=open_state), Tally])
    with over_http(app) as url, connect(url) as host:
        assert host.text("open_state", state_handle="a") == "mine: a"
        assert host.text("tally", **host.call("open_state_").structured_content) == "1"


def test_a_failing_store_is_an_error_result(tmp_path):
    (tmp_path / "state.db").write_text("This is not a database, though it is long enough to be.")
    with over_http(create_app(TOOLS, store=tmp_path / "state.db")) as url, connect(url) as host:
        assert "is damaged" in host.text("open_state")
        assert host.text("add", a=1, b=2) == "3"


@pytest.mark.slow
def test_state_outlives_a_killed_server(tmp_path):
    (tmp_path / "crib.toml").write_text('tools = ["tally"]\nstore = "state.db"')
    command = (SERVED, "--config", tmp_path / "crib.toml", "--http", "--port=0")
    with process(*command) as server, connect(url_of(server), NEW) as host:
        state = host.open_state()
        assert host.text("tally", by=41, **state) == "41"
    with over_http(create_app([Tally], store=tmp_path / "state.db")) as url, connect(url) as host:
        assert host.text("tally", **state) == "42"


@pytest.mark.parametrize(
    ("tools", "options", "message"),
    [
        ([Tally()], {}, "Give its class"),
        ([Tally], {"session": "one"}, "Leave out the session"),
        ([Tally], {"approve": print}, "asks its client"),
        ([Tally], {"idle_seconds": 0}, "positive"),
        (["no_such_tool"], {}, "no_such_tool"),
    ],
)
def test_what_cannot_be_served_is_refused_at_once(tools, options, message):
    with pytest.raises(ValueError, match=message):
        create_app(tools, **options)
