"""Many toolboxes on one store."""

import os
import sqlite3
from contextlib import closing

import pytest

from tests.core.helpers import reply, run_python
from tests.core.ledger import entries, open_ledger
from tests.outside import REPOSITORY
from toolcrib import open_store


@pytest.mark.slow
def test_500_toolboxes_at_once_fit_the_usual_limit_of_descriptors(tmp_path):
    program = """
        import asyncio, resource, sys
        from toolcrib import StatefulTool, Toolbox

        resource.setrlimit(resource.RLIMIT_NOFILE, (1024, 1024))
        inside = set()

        class Slow(StatefulTool):
            def reset(self):
                self.count = 0
            async def __call__(self, number: int):
                inside.add(number)
                while len(inside) < 500:
                    await asyncio.sleep(0.05)
                self.count += 1

        async def request(number):
            async with Toolbox([Slow], session=str(number), store=sys.argv[1]) as box:
                result = await box.acall("slow", {"number": number})
                inside.add(number)
                return result.ok

        async def main():
            print(sum(await asyncio.gather(*map(request, range(500)))))

        asyncio.run(main())
    """
    assert run_python(program, tmp_path / "s.db") == "500"


def test_the_store_stays_open_until_its_last_toolbox_closes(tmp_path):
    first, second = open_ledger(tmp_path / "s.db"), open_ledger(f"sqlite:///{tmp_path}/s.db")
    first["ledger"]("one")
    first.close()
    first.close()
    assert (tmp_path / "s.db-wal").exists()
    second["ledger"]("two")
    second.close()
    assert not (tmp_path / "s.db-wal").exists()
    assert entries(tmp_path / "s.db") == ["one", "two"]


def test_a_store_that_was_deleted_under_an_open_toolbox_starts_anew(tmp_path):
    with open_ledger(tmp_path / "s.db") as forgotten:
        forgotten["ledger"]("old")
        for file in tmp_path.glob("s.db*"):
            if file.is_file():
                file.unlink()
        with open_ledger(tmp_path / "s.db") as box:
            box["ledger"]("new")
    assert entries(tmp_path / "s.db") == ["new"]


def test_the_first_releases_table_is_rebuilt_with_every_row(tmp_path):
    def read(query):
        with closing(sqlite3.connect(tmp_path / "s.db")) as connection:
            return connection.execute(query).fetchall()

    with closing(sqlite3.connect(tmp_path / "s.db")) as connection:
        connection.executescript((REPOSITORY / "tests/released/format-1/sessions.sql").read_text())
    table, rows = "SELECT sql FROM sqlite_master", "SELECT * FROM items ORDER BY 1, 2"
    before = read(rows)
    assert "WITHOUT ROWID" in read(table)[0][0]
    with closing(open_store(tmp_path / "s.db")) as store:
        store.sessions()
    assert "WITHOUT ROWID" not in read(table)[0][0]
    assert (read(rows), read("PRAGMA user_version")) == (before, [(1,)])


def test_deleting_a_session_leaves_none_of_its_lock_files(crib):
    with open_ledger(mode="ask") as box:
        box.resolve(box.call("ledger", {"entry": "one"}).call_id, True)
        box["ledger"]("one")
    assert crib.run("sessions", "delete", box.session.id).exit_code == 0
    assert os.listdir(crib.home / "sessions.db-locks") == ["open"]


def test_a_key_that_is_forgotten_frees_its_records_and_runs_again(tmp_path):
    response = reply(("ledger", {"entry": "a"}), ("ledger", {"entry": "b"}))
    with open_ledger(tmp_path / "s.db") as box, closing(open_store(tmp_path / "s.db")) as store:
        box.call("ledger", {"entry": "kept"}, key="kept")
        before = store.keys(box.session.id)
        box.call("ledger", {"entry": "once"}, key="call")
        box.respond(response, "openai", key="response")
        for key in ("call", "response", "never used"):
            box.forget(key)
        assert store.keys(box.session.id) == before
        box.call("ledger", {"entry": "kept"}, key="kept")
        box.respond(response, "openai", key="response")
    assert entries(tmp_path / "s.db") == ["kept", "once", "a", "b", "a", "b"]
