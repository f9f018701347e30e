"""What saving a stateful call costs."""

import json
import sqlite3
import tempfile
from contextlib import closing

from tests.benchmarks.harness import Row, seconds_each
from toolcrib import StatefulTool, Toolbox


class Tally(StatefulTool):
    def reset(self):
        self.count = 0

    def __call__(self) -> int:
        self.count += 1
        return self.count


def bare_transaction(connection):
    connection.execute("PRAGMA journal_mode = WAL")
    connection.execute("PRAGMA synchronous = FULL")
    connection.execute("CREATE TABLE state (name TEXT PRIMARY KEY, value TEXT) WITHOUT ROWID")
    connection.execute("""INSERT INTO state VALUES ('s', '{"count": 0}')""")

    def transaction():
        connection.execute("BEGIN IMMEDIATE")
        (text,) = connection.execute("SELECT value FROM state WHERE name = 's'").fetchone()
        state = json.dumps({"count": json.loads(text)["count"] + 1})
        connection.execute("UPDATE state SET value = ? WHERE name = 's'", (state,))
        connection.execute("COMMIT")

    return transaction


def rows():
    with (
        tempfile.TemporaryDirectory() as folder,
        closing(sqlite3.connect(f"{folder}/bare.db", isolation_level=None)) as connection,
        Toolbox([Tally], session="s", store=f"{folder}/young.db") as young,
        Toolbox([Tally], session="s", store=f"{folder}/old.db") as old,
    ):
        for number in range(10_000):
            old.call("tally", key=str(number))
        for number in range(100):
            young.call("tally", key=str(number))
        work = (young["tally"], old["tally"], bare_transaction(connection))
        early, late, bare = seconds_each(*work, calls=20, rounds=101)
    yield Row("a saved stateful call", early, "a bare SQLite transaction", bare, 2)
    yield Row("the same, after 10,000 calls", late, "after 100", early, 1.1)
