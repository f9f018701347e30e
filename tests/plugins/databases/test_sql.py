"""What the three engines have in common."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.polling import wait_until
from tests.servers import closed_port, silent_port

HUNDRED = "WITH RECURSIVE t(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM t WHERE n < 100) "
TRILLION = "FROM t a, t b, t c, t d, t e, t f"
SLOW = f"{HUNDRED} SELECT sum(a.n + b.n + c.n + d.n + e.n + f.n) {TRILLION}"
BUSY = {
    "postgresql": "SELECT pid FROM pg_stat_activity WHERE query LIKE 'WITH%' AND state = 'active'",
    "mysql": "SELECT id FROM information_schema.processlist WHERE info LIKE 'WITH%'",
}


def test_a_query_need_not_start_with_select(database):
    result = database.call("/* seven */ WITH t AS (SELECT 7 AS n) SELECT n FROM t;")
    assert result.data == {"columns": ["n"], "rows": [[7]], "truncated": False}
    assert database.rows("EXPLAIN SELECT * FROM pets")


def test_columns_of_one_name_are_all_kept(database):
    query = "SELECT a.id, b.id FROM pets a JOIN owners b ON a.owner = b.id ORDER BY a.id"
    found = database.call(query).data
    assert (found["columns"], found["rows"]) == (["id", "id"], [[1, 10], [2, 10]])


def test_no_rows_still_has_columns(database):
    found = database.call("SELECT name FROM pets WHERE id = 0").data
    assert found == {"columns": ["name"], "rows": [], "truncated": False}


def test_text_in_a_literal_or_comment_is_no_placeholder(database):
    like = "SELECT name FROM pets WHERE name LIKE 'Re%'"
    assert database.rows(f"{like} ORDER BY id") == [["Rex"], ["Remy"]]
    assert database.rows(f"{like} AND age > {database.mark}", [5]) == [["Rex"]]
    query = f"SELECT '%s ? %% $1', 'it''s %s', /* %s ? ' */ {database.mark}, 7 % 4 -- %s ?"
    assert database.rows(query, ["x"]) == [["%s ? %% $1", "it's %s", "x", 3]]


def test_parameters_stay_values(database):
    values = ["x'; DROP TABLE pets; --", "\\' OR 1=1 #", "%s ?", "東京 🐕", "", 7, 2**62, None]
    assert database.rows(f"SELECT {', '.join([database.mark] * len(values))}", values) == [values]
    query = f"SELECT id FROM pets WHERE name = {database.mark} LIMIT {database.mark}"
    assert database.rows(query, '["東京 🐕", 1]') == [[3]]
    assert database.rows(query, ["' OR ''='", 5]) == []


def test_bytes_go_in_and_out(database):
    values = [{"base64": "/wAn"}, {"base64": "base64:aGk="}, "base64:aGk="]
    found = database.rows(f"SELECT {', '.join([database.mark] * 3)}", values)
    assert found == [["base64:/wAn", "base64:aGk=", "base64:aGk="]]
    wrong = database.call(f"SELECT {database.mark}", [{"base64": "?"}])
    assert wrong.error.kind == "invalid_arguments"


def test_a_wrong_number_of_parameters_is_explained(database):
    for count, values in ((2, [1]), (1, [1, 2]), (0, ["x"]), (0, [1])):
        result = database.call(f"SELECT 1{f', {database.mark}' * count}", values)
        assert result.error.kind == "invalid_arguments", (count, values, result.text)


def test_a_placeholder_with_no_params_is_explained(database):
    for comparison in ("id=", "id = "):
        result = database.call(f"SELECT * FROM pets WHERE {comparison}{database.mark}")
        assert result.error.kind == "invalid_arguments", result.text
    assert database.rows("SELECT 7%s FROM (SELECT 4 AS s) t") == [[3]]


@pytest.mark.parametrize(
    ("column", "value"), [("id", [1, 2]), ("name", ["Rex"]), ("name", []), ("name", {"a": "Rex"})]
)
def test_a_list_or_an_object_does_not_pass_for_one_value(database, column, value):
    suggests_any = database.engine == "postgresql" and isinstance(value, list)
    for operand in (f"({database.mark})", database.mark):
        statement = f"DELETE FROM pets WHERE {column} NOT IN {operand}"
        error = database.call(statement, [value], writable=True).error
        assert error.kind == "invalid_arguments" and "one placeholder for each" in error.message
        assert ("= ANY(%s)" in error.message) == suggests_any
    assert database.admin("SELECT count(*) FROM pets") == [[3]]


def test_the_database_explains_a_wrong_query(database):
    result = database.call("SELECT colour FROM pets")
    assert result.error.kind == "failed" and "colour" in result.text
    for query in (" ;", "SELECT 1\0; DELETE FROM pets"):
        assert database.call(query).error.kind == "invalid_arguments"


def test_it_is_read_only_by_default(database):
    tool = database.toolbox().tools[database.tool]
    assert (tool.risk, tool.read_only) == (1, True)
    for statement in (
        "DELETE FROM pets",
        "DELETE FROM pets RETURNING id",
        "/* SELECT */ UPDATE pets SET age = 0",
        "DROP TABLE pets",
        "CREATE TEMPORARY TABLE more (n INTEGER)",
    ):
        result = database.call(statement)
        assert result.error.kind == "denied" and "writable" in result.text, statement
    assert not database.call("SELECT 1; COMMIT; DELETE FROM pets").ok
    assert database.admin("SELECT count(*), sum(age) FROM pets") == [[3, 13]]


def test_writable_commits_at_risk_2(database):
    tool = database.toolbox(writable=True).tools[database.tool]
    assert (tool.risk, tool.read_only) == (2, False)
    result = database.call(
        f"UPDATE pets SET age = {database.mark} WHERE id < 3", [9], writable=True
    )
    assert result.data == {"columns": [], "rows": [], "truncated": False, "rows_affected": 2}
    assert database.call("CREATE TABLE more (n INTEGER)", writable=True).ok
    assert not database.call("INSERT INTO pets (id) VALUES (4), (1)", writable=True).ok
    assert not database.call("DELETE FROM pets; DELETE FROM owners", writable=True).ok
    assert database.admin("SELECT * FROM more", "SELECT count(*), sum(age) FROM pets") == [[3, 22]]


def test_a_write_is_whole_though_its_rows_are_truncated(database):
    database.admin("CREATE TABLE more (n INTEGER)")
    statement = f"INSERT INTO more {HUNDRED} SELECT a.n FROM t a, t b RETURNING n"
    found = database.call(statement, writable=True, max_rows=2).data
    assert (len(found["rows"]), found["truncated"]) == (2, True)
    assert "committed, so do not repeat it" in found["note"]
    assert "OFFSET" not in found["note"].partition("If it only reads")[0]
    assert "OFFSET" in database.call("SELECT n FROM more", writable=True).data["note"]
    assert database.admin("SELECT count(*) FROM more") == [[10_000]]


def test_a_transaction_does_not_seem_to_span_calls(database):
    for statement in ("BEGIN", "-- first\n start transaction", "ROLLBACK;"):
        assert "cannot span calls" in database.call(statement, writable=True).error.message


def test_truncated_is_exact(database):
    for limit, truncated in ((2, True), (3, False)):
        found = database.call("SELECT id FROM pets", max_rows=limit).data
        assert (len(found["rows"]), found["truncated"]) == (limit, truncated)
        assert ("OFFSET" in found.get("note", "")) == truncated


def test_an_endless_result_is_left_unread(database):
    # Without the hint, MySQL picks a hash join that sends no row in time. Others ignore it.
    result = database.call(f"{HUNDRED} SELECT /*+ NO_BNL() */ a.n {TRILLION}")
    assert (found := result.data), result.text
    assert (len(found["rows"]), found["truncated"]) == (1000, True)
    if database.url:
        wait_until(lambda: not database.admin(BUSY[database.engine]))


def test_long_results_stay_whole_json(database):
    wide = database.call(f"{HUNDRED} SELECT {database.mark} FROM t", ['"' * 2000])
    assert json.loads(wide.text)["truncated"] and wide.data["rows"][-1] == ['"' * 2000]
    marks = ", ".join([database.mark] * 3)
    long = database.call(f"SELECT {marks}", ["\n" * 200_000, "short", "y" * 300_000])
    [[first, second, third]] = json.loads(long.text)["rows"]
    head = third.partition("[")[0]
    assert third == f"{head}[... {300_000 - len(head):,} more characters]" and len(head) > 10_000
    assert first.endswith("more characters]") and second == "short" and long.data["truncated"]


def test_a_slow_statement_times_out_and_stops(database):
    assert database.call(SLOW, statement_timeout=0.2).error.kind == "timeout"
    if database.url:
        wait_until(lambda: not database.admin(BUSY[database.engine]))


def test_calls_can_overlap(database):
    box, query = database.toolbox(), f"SELECT {database.mark}"

    def ask(number):
        return box[database.tool](**database.where, query=query, params=[number])["rows"]

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(ask, range(8))) == [[[number]] for number in range(8)]


def test_a_dropped_connection_is_reported_and_the_next_call_works(served):
    box = served.toolbox()
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(box.call, served.tool, {"query": SLOW})
        [[backend]] = wait_until(lambda: served.admin(BUSY[served.engine]))
        end = "KILL {}" if served.engine == "mysql" else "SELECT pg_terminate_backend({})"
        served.admin(end.format(backend))
        assert "connection to the database was lost" in running.result().text
    assert box[served.tool](query="SELECT 1")["rows"] == [[1]]


def test_it_outlives_a_restart(served, request):
    server, box = request.getfixturevalue(f"{served.engine}_server"), served.toolbox()
    assert box.call(served.tool, {"query": "SELECT 1"}).ok
    server.stop()
    down = box.call(served.tool, {"query": "SELECT 1"})
    server.start()
    assert "Could not connect" in down.text
    assert box[served.tool](query="SELECT count(*) FROM pets")["rows"] == [[3]]


@pytest.mark.slow
@pytest.mark.parametrize("scheme", ["postgresql", "mysql", "redis"])
def test_a_silent_server_is_given_up_on(crib, scheme):
    tool, arguments = f"{scheme}_query", {"query": "SELECT 1"}
    if scheme == "redis":
        tool, arguments = "redis_operation", {"action": "get", "key": "a"}
    with silent_port() as port:
        settings = {"url": f"{scheme}://127.0.0.1:{port}/0", "statement_timeout": 0.1}
        result = crib.toolbox([tool], settings={tool: settings}).call(tool, arguments)
    assert "Could not connect" in result.text


@pytest.mark.parametrize("scheme", ["postgresql", "mysql"])
def test_no_error_shows_the_password(crib, scheme):
    tool = f"{scheme}_query"
    with closed_port() as port:
        for ending in (f"{port}/shop", f"{port}/shop?hunter2=1", "hunter2/shop"):
            url = f"{scheme}://ada:hunter2@127.0.0.1:{ending}"
            box = crib.toolbox([tool], settings={tool: {"url": url}})
            result = box.call(tool, {"query": "SELECT 1"})
            assert "url" in result.error.message.lower()
            assert "hunter2" not in result.text + json.dumps(box.schemas("openai"))


def test_describe_lists_tables_and_views(database):
    found = database.describe().data
    assert found["columns"] == ["table", "kind", "columns"] and not found["truncated"]
    assert [row[:2] for row in found["rows"]] == [
        ["old_pets", "view"],
        ["owners", "table"],
        ["pets", "table"],
    ]
    columns = [part.split()[0] for part in found["rows"][2][2].split(", ")]
    assert columns == ["id", "name", "age", "owner"]


def test_describe_details_one_table(database):
    found = database.describe(table="pets").data
    assert found["columns"] == [
        "column",
        "type",
        "nullable",
        "default",
        "primary_key",
        "references",
    ]
    assert json.dumps([[row[0], *row[2:]] for row in found["rows"]]) == json.dumps(
        [
            ["id", False, None, True, None],
            ["name", True, None, False, None],
            ["age", True, "1", False, None],
            ["owner", True, None, False, "owners.id"],
        ]
    )
    assert "(40)" in found["rows"][1][1]
    assert "no table" in database.describe(table="pets'; --").error.message


def test_describe_pages(database):
    first = database.describe({"max_rows": 2}).data
    assert first["truncated"] and "offset=2" in first["note"]
    assert [row[0] for row in database.describe(offset=2).data["rows"]] == ["pets"]
