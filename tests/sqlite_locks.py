"""A SQLite database in mid-transaction, and what a second process makes of its locks."""

import sqlite3
import subprocess
import sys
from contextlib import closing, contextmanager

_TRY_TO_WRITE = """
import sqlite3, sys
try:
    sqlite3.connect(sys.argv[1], timeout=0, isolation_level=None).execute("BEGIN IMMEDIATE")
except sqlite3.OperationalError as error:
    print(error)
"""


def keeps_out_other_processes(database):
    command = [sys.executable, "-I", "-S", "-c", _TRY_TO_WRITE, database]
    return (
        subprocess.run(command, capture_output=True, check=True).stdout == b"database is locked\n"
    )


@contextmanager
def being_written(database, journal_mode="wal"):
    """Hold a write lock during the block. It must still be held after, and the write must last."""
    with closing(sqlite3.connect(database, isolation_level=None)) as connection:
        connection.execute(f"PRAGMA journal_mode = {journal_mode}")
        connection.execute("CREATE TABLE orders (name)")
        connection.execute("BEGIN IMMEDIATE")
        connection.execute("INSERT INTO orders VALUES ('first')")
        yield
        assert keeps_out_other_processes(database)
        connection.execute("COMMIT")
    with closing(sqlite3.connect(database)) as connection:
        assert connection.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        assert connection.execute("SELECT * FROM orders").fetchall() == [("first",)]
