"""The tools beside the connections, the forks and the event loop of the program that hosts them."""

import asyncio
import multiprocessing
import os
import sys

import pytest

from tests.sqlite_locks import being_written, keeps_out_other_processes


@pytest.mark.parametrize("journal_mode", ["wal", "delete"])
def test_a_query_keeps_the_locks_of_the_host_s_connection(sqlite, journal_mode):
    sqlite.where["database_path"] = "app.db"
    with being_written(sqlite.root / "app.db", journal_mode):
        assert sqlite.rows("SELECT count(*) FROM orders") == [[0]]
        assert sqlite.describe().ok


@pytest.mark.parametrize("name", ["app.db-shm", "app.db-wal", "link-to-shm", "link-to-database"])
def test_an_open_database_is_not_opened_by_any_other_name(sqlite, name):
    root = sqlite.root
    with being_written(root / "app.db"):
        os.link(root / "app.db-shm", root / "link-to-shm")
        os.link(root / "app.db", root / "link-to-database")
        for query in (f"ATTACH '{root / name}' AS other", f"VACUUM INTO '{root / name}'"):
            assert sqlite.call(query, writable=True).error.kind == "denied"
        assert sqlite.describe(database_path=name).error.kind == "denied"
        assert sqlite.describe(database_path="app.db").ok


def test_a_closed_database_can_be_read_through_a_hard_link(sqlite):
    os.link(sqlite.root / "shop.db", sqlite.root / "link")
    assert sqlite.describe(database_path="link").ok


def in_a_fork(function):
    """Gives the child's exit code, which is 1 if the function raised."""
    child = multiprocessing.get_context("fork").Process(target=function)
    child.start()
    child.join()
    return child.exitcode


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_query_keeps_the_locks_of_another_copy_of_sqlite(sqlite):
    def host():
        import apsw

        connection = apsw.Connection(str(sqlite.root / "shop.db"))
        connection.execute("BEGIN IMMEDIATE")
        assert sqlite.rows("SELECT name FROM owners WHERE id = ?", [10]) == [["Ada"]]
        assert keeps_out_other_processes(sqlite.root / "shop.db")
        connection.execute("COMMIT")
        assert sqlite.call("DELETE FROM pets").error.kind == "denied"
        assert sqlite.call("DELETE FROM pets", writable=True).data["rows_affected"] == 3
        outside = f"VACUUM INTO '{sqlite.root.parent / 'copy.db'}'"
        assert sqlite.call(outside, writable=True).error.kind == "denied"
        box = sqlite.toolbox(max_characters=100)
        box.conceal(secret := "Qk7Zp2Xw9J" * 20)
        assert (
            "Qk7Z"
            not in box.call(sqlite.tool, {**sqlite.where, "query": f"SELECT '{secret}' c"}).text
        )

    assert in_a_fork(host) == 0 and "apsw" not in sys.modules


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_and_its_parent_both_keep_their_writes(database):
    box = database.toolbox(writable=True)

    def add(owner):
        box[database.tool](**database.where, query=f"INSERT INTO owners VALUES ({owner}, 'x')")

    add(1)
    assert in_a_fork(lambda: add(2)) == 0
    add(3)
    assert database.admin("SELECT id FROM owners ORDER BY id") == [[1], [2], [3], [10]]


def test_a_slow_statement_does_not_hold_up_the_event_loop(database):
    endless = {
        "sqlite": "WITH n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT max(i) FROM n",
        "postgresql": "SELECT pg_sleep(60)",
        "mysql": "SELECT SLEEP(60)",
    }
    box = database.toolbox(statement_timeout=0.5)

    async def ticks():
        arguments = {**database.where, "query": endless[database.engine]}
        call, count = asyncio.create_task(box.acall(database.tool, arguments)), 0
        while not call.done():
            await asyncio.sleep(0.01)
            count += 1
        return count

    assert asyncio.run(ticks()) > 10
