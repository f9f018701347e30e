"""The built-in store: one SQLite file."""

from __future__ import annotations

import json
import os
import sqlite3
import threading
from collections.abc import Mapping
from contextlib import AbstractContextManager, suppress
from hashlib import sha256
from pathlib import Path
from typing import Any

from toolcrib.errors import ToolError
from toolcrib.sessions.stores import sqlite_files
from toolcrib.support.filelocks import file_lock

FORMAT = 1
APPLICATION_ID = int.from_bytes(b"crib")

_CREATE = f"""
BEGIN IMMEDIATE;
PRAGMA application_id = {APPLICATION_ID};
PRAGMA user_version = {FORMAT};
CREATE TABLE items (
    session TEXT NOT NULL, key TEXT NOT NULL, value TEXT NOT NULL, PRIMARY KEY (session, key)
) WITHOUT ROWID;
COMMIT;
"""
_UPSERT = "INSERT INTO items VALUES (?, ?, ?) ON CONFLICT DO UPDATE SET value = excluded.value"
_DELETE = "DELETE FROM items WHERE session = ? AND key = ?"


class SQLiteStore:
    """Sessions in a file that only its owner can read. It is opened on first use."""

    def __init__(self, url: str) -> None:
        location = url.partition("://")[2].removeprefix("/")
        if not location:
            raise ValueError("A SQLite store needs a file, as in sqlite:///sessions.db.")
        self._path = Path(os.path.realpath(os.path.expanduser(location)))
        self.paths = sqlite_files(self._path)
        self._locks = str(self.paths[-1])
        self._mutex = threading.RLock()
        self._connection: sqlite3.Connection | None = None

    def lock(self, session: str) -> AbstractContextManager[object]:
        with self._mutex:
            self._connect()
        return file_lock(self._lock_file(session))

    def get(self, session: str, key: str) -> Any:
        rows = self._query("SELECT value FROM items WHERE session = ? AND key = ?", session, key)
        try:
            return json.loads(rows[0][0]) if rows else None
        except ValueError as error:
            raise self._damaged(error) from None

    def put(self, session: str, items: Mapping[str, Any]) -> None:
        rows = [(k, None if v is None else json.dumps(v)) for k, v in items.items()]
        with self._mutex:
            connection = self._connect()
            try:
                with connection:
                    connection.execute("BEGIN IMMEDIATE")
                    for key, text in rows:
                        if text is None:
                            connection.execute(_DELETE, (session, key))
                        else:
                            connection.execute(_UPSERT, (session, key, text))
            except sqlite3.Error as error:
                raise self._explain(error) from None

    def keys(self, session: str) -> list[str]:
        return [key for (key,) in self._query("SELECT key FROM items WHERE session = ?", session)]

    def sessions(self) -> list[str]:
        return [name for (name,) in self._query("SELECT DISTINCT session FROM items")]

    def delete(self, session: str) -> None:
        self._query("DELETE FROM items WHERE session = ?", session)
        with suppress(OSError):
            os.unlink(self._lock_file(session))

    def close(self) -> None:
        with self._mutex:
            if self._connection is not None:
                self._connection.close()
                self._connection = None

    def _lock_file(self, session: str) -> str:
        return os.path.join(self._locks, sha256(session.encode()).hexdigest()[:32])

    def _query(self, statement: str, *values: str) -> list[Any]:
        with self._mutex:
            try:
                return self._connect().execute(statement, values).fetchall()
            except sqlite3.Error as error:
                raise self._explain(error) from None

    def _connect(self) -> sqlite3.Connection:
        if self._connection is None:
            try:
                self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
                Path(self._locks).mkdir(mode=0o700, exist_ok=True)
                # Switching a new file to WAL fails at once, without waiting, if two race to it.
                with file_lock(os.path.join(self._locks, "open")):
                    self._connection = self._open()
            except (OSError, sqlite3.Error) as error:
                raise self._explain(error) from None
        return self._connection

    def _open(self) -> sqlite3.Connection:
        # Never open an existing file by hand: closing it would drop SQLite's locks on it.
        with suppress(FileExistsError):
            os.close(os.open(self._path, os.O_CREAT | os.O_EXCL | os.O_WRONLY, 0o600))
        connection = sqlite3.connect(
            self._path, timeout=30, isolation_level=None, check_same_thread=False
        )
        try:
            (owner,) = connection.execute("PRAGMA application_id").fetchone()
            (version,) = connection.execute("PRAGMA user_version").fetchone()
            if self._path.stat().st_size == 0:
                self._path.chmod(0o600)
                connection.executescript(_CREATE)
            elif owner != APPLICATION_ID:
                raise self._damaged("it is some other file")
            elif self._is_cut_short(connection):
                raise self._damaged("its end is missing")
            elif version > FORMAT:
                raise ToolError(
                    f"The session store {self._path} has format {version}, and this toolcrib "
                    f"reads up to {FORMAT}. Upgrade toolcrib."
                )
            connection.execute("PRAGMA journal_mode = WAL")
            connection.execute("PRAGMA synchronous = FULL")
        except BaseException:
            connection.close()
            raise
        return connection

    def _is_cut_short(self, connection: sqlite3.Connection) -> bool:
        # SQLite fills a partial last page with zeros, and would read its rows as absent.
        (page_size,) = connection.execute("PRAGMA page_size").fetchone()
        log = self.paths[1]
        is_whole_story = not log.exists() or log.stat().st_size == 0
        return is_whole_story and bool(self._path.stat().st_size % page_size)

    def _explain(self, error: Exception) -> ToolError:
        if getattr(error, "sqlite_errorname", "").startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB")):
            return self._damaged(error)
        return ToolError(
            f"The session store {self._path} cannot be used: {error}. "
            "Check that its disk has room and that its folder is writable."
        )

    def _damaged(self, cause: object) -> ToolError:
        return ToolError(
            f"The session store {self._path} is damaged or is not a store ({cause}), and was left "
            "as it is. Restore it from a backup, or choose another store."
        )
