import os
import sqlite3
import subprocess
import sys
import tempfile
import threading
from contextlib import closing

import pytest

from tests.sqlite_locks import being_written, keeps_out_other_processes

WRITER = """
import sqlite3, sys
connection = sqlite3.connect(sys.argv[1], timeout=60, isolation_level=None)
for _ in range(int(sys.argv[2])):
    connection.execute("INSERT INTO orders VALUES (randomblob(300))")
print("written", flush=True)
sys.stdin.read()
"""


def writer(database, rows):
    command = [sys.executable, "-c", WRITER, database, str(rows)]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)


def read_everything(box, root):
    assert box.call("search_term", {"term": "orders", "encoding": "utf-16"}).ok
    for name in os.listdir(root):
        box.call("read_file", {"path": name})
        box.call("search_term", {"term": "orders", "directory": name})


@pytest.mark.parametrize("journal_mode", ["wal", "delete"])
@pytest.mark.parametrize("name", ["app.db", "-notes é.txt", ".gitignore"])
def test_reading_keeps_the_locks_of_an_open_database(box, root, name, journal_mode):
    with being_written(root / name, journal_mode):
        read_everything(box, root)
        assert box.call("directory_tree", {}).ok


@pytest.mark.parametrize(("journal_mode", "suffix"), [("wal", "-shm"), ("delete", "")])
def test_a_hard_link_does_not_break_the_locks(box, root, journal_mode, suffix):
    with being_written(root.parent / "app.db", journal_mode):
        os.link(root.parent / f"app.db{suffix}", root / "notes.txt")
        read_everything(box, root)
        assert box.call("write_file", {"path": "notes.txt", "content": ""}).error.kind == "denied"


@pytest.mark.parametrize("content", [b"", b"\n"])
def test_a_database_in_its_first_transaction_is_safe(box, root, content):
    (root / "new").write_bytes(content)
    with closing(sqlite3.connect(root / "new", isolation_level=None)) as connection:
        connection.execute("BEGIN IMMEDIATE")
        read_everything(box, root)
        assert box.call("delete_file", {"path": "new"}).error.kind == "denied"
        assert keeps_out_other_processes(root / "new")


def test_a_database_with_bytes_appended_keeps_its_locks_and_costs_one_descriptor(box, root):
    with closing(sqlite3.connect(root / "app.db")) as connection:
        connection.execute("CREATE TABLE earlier (name)")
    with open(root / "app.db", "ab") as file:
        file.write(b"signature")
    with being_written(root / "app.db", "delete"):
        read_everything(box, root)
        descriptors = len(os.listdir("/dev/fd"))
        read_everything(box, root)
        assert len(os.listdir("/dev/fd")) <= descriptors
    assert box.call("delete_file", {"path": "app.db"}).ok


def test_a_database_that_is_opened_in_mid_read_keeps_its_locks(box, root, monkeypatch):
    with closing(sqlite3.connect(root / "app.db", isolation_level=None)) as connection:
        connection.execute("CREATE TABLE orders (name)")
    connections = []

    def open_it_now(*_):
        if not connections:
            connections.append(sqlite3.connect(root / "app.db", check_same_thread=False))
            connections[0].execute("BEGIN IMMEDIATE")
        return True

    # This is asked once the file's first bytes are read, and before it is closed.
    monkeypatch.setattr("toolcrib_files.text.is_binary", open_it_now)
    box.call("read_file", {"path": "app.db"})
    with closing(connections[0]):
        assert keeps_out_other_processes(root / "app.db")


@pytest.mark.parametrize("journal_mode", ["wal", "delete"])
@pytest.mark.parametrize("suffix", ["", "-wal", "-shm", "-journal"])
def test_the_files_of_an_open_database_are_not_changed(refusal, root, suffix, journal_mode):
    path = f"app.db{suffix}"
    with being_written(root / "app.db", journal_mode):
        before = {entry.name: entry.inode() for entry in os.scandir(root)}
        error = refusal("write_file", path=path, content="text")
        assert error.kind == "denied" and "corrupt" in error.message
        refusal("edit_file", path=path, old_text="SQLite", new_text="x")
        refusal("delete_file", path=path)
        assert {entry.name: entry.inode() for entry in os.scandir(root)} == before


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux shows other processes' files.")
def test_another_process_s_database_can_be_deleted_only_once_it_is_closed(box, refusal, root):
    with closing(sqlite3.connect(root / "app.db")) as connection:
        connection.execute("CREATE TABLE orders (name)")
    with writer(root / "app.db", 1) as other:
        other.stdout.readline()
        assert refusal("delete_file", path="app.db").kind == "denied"
    assert box.call("delete_file", {"path": "app.db"}).ok


def test_other_open_files_can_be_replaced(box, root, make):
    make({"travel": "x" * 512, "travel-journal": "Monday"})
    with (
        open(root / "travel", "r+"),
        open(root / "empty.log", "a"),
        tempfile.NamedTemporaryFile(dir=root) as temporary,
    ):
        for path in ("travel-journal", "travel", "empty.log", temporary.name):
            assert box.call("write_file", {"path": path, "content": "new"}).ok


@pytest.mark.parametrize("has_cat", [True, False])
@pytest.mark.parametrize("size", [1, 3, 512, 3 << 20])
def test_text_of_a_database_s_size_reads_like_any_other(box, make, monkeypatch, size, has_cat):
    if not has_cat:
        monkeypatch.setattr("os.defpath", "/nonexistent")
    make({"-a": "." * (size - 1) + "x"})
    assert box["read_file"](path="-a", start_column=size) == "x"
    assert box["search_term"](term="x")["match_count"] == 1


@pytest.mark.slow
@pytest.mark.parametrize("journal_mode", ["wal", "delete"])
def test_no_write_is_lost_while_searches_run_beside_two_writers(box, root, journal_mode):
    def connect():
        return closing(sqlite3.connect(root / "app.db", timeout=60, isolation_level=None))

    def search():
        while not done.is_set():
            box["search_term"](term="orders")

    with connect() as connection:
        connection.execute(f"PRAGMA journal_mode = {journal_mode}")
        connection.execute("CREATE TABLE orders (name)")
    done, searcher = threading.Event(), threading.Thread(target=search)
    searcher.start()
    try:
        with writer(root / "app.db", 1000):
            for _ in range(50):
                with connect() as connection:
                    for _ in range(20):
                        connection.execute("INSERT INTO orders VALUES (randomblob(300))")
    finally:
        done.set()
        searcher.join()
    with connect() as connection:
        assert connection.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        assert connection.execute("SELECT count(*) FROM orders").fetchone() == (2000,)
