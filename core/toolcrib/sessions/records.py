"""One session's records, in a store or in memory."""

from __future__ import annotations

import json
import threading
import time
from collections.abc import Mapping
from contextlib import AbstractContextManager
from typing import Any

from toolcrib.contracts.errors import ToolError, describe_exception
from toolcrib.contracts.extensions import Store

FORMAT = 1


class Records:
    """Reads and writes one session. Every failure of the store comes out as a `ToolError`.

    Attributes:
        saved: Whether there is a store, as opposed to memory.
        editing: Held around a read and the write that depends on it, among this process's calls.
    """

    def __init__(self, store: Store | None, session: str | None) -> None:
        self.id = session
        self.saved = session is not None
        self.store_is_idle = store is not None and not self.saved
        self.editing = threading.RLock()
        self._store = store if self.saved else None
        self._name = session or ""
        self._memory: dict[str, str] = {}
        self._format_checked = False
        self._mutex = threading.Lock()
        self._holders = 0
        self._lock: AbstractContextManager[object] | None = None

    def get(self, key: str) -> Any:
        if self._store is None:
            return json.loads(self._memory.get(key, "null"))
        try:
            if not self._format_checked:
                self._check_format(self._store)
            return self._store.get(self._name, key)
        except Exception as error:
            raise _as_tool_error(error) from None

    def put(self, items: Mapping[str, Any]) -> None:
        if self._store is None:
            encoded = {key: json.dumps(value) for key, value in items.items() if value is not None}
            self._memory.update(encoded)
            for key in items.keys() - encoded.keys():
                self._memory.pop(key, None)
            return
        try:
            self._check_format(self._store)
            meta = {"format": FORMAT, "updated": time.time()}
            self._store.put(self._name, {**items, "meta": meta})
        except Exception as error:
            raise _as_tool_error(error) from None

    def acquire(self) -> None:
        """Hold the store's lock on the session.

        This toolbox's calls share one hold, so that they can overlap and nest. They keep out of
        each other's way with finer locks of their own.
        """
        with self._mutex:
            if not self._holders and self._store is not None:
                try:
                    lock = self._store.lock(self._name)
                    lock.__enter__()
                except Exception as error:
                    raise _as_tool_error(error) from None
                self._lock = lock
            self._holders += 1

    def release(self) -> None:
        with self._mutex:
            self._holders -= 1
            if not self._holders and self._lock is not None:
                lock, self._lock = self._lock, None
                try:
                    lock.__exit__(None, None, None)
                except Exception as error:
                    # What was saved is saved, and a lock that cannot be released expires.
                    import logging

                    cause = type(error).__name__
                    logging.getLogger("toolcrib").warning("Releasing a session failed: %s", cause)

    def _check_format(self, store: Store) -> None:
        version = (store.get(self._name, "meta") or {}).get("format", FORMAT)
        if version > FORMAT:
            raise ToolError(
                f"Session {self._name!r} has format {version}, and this toolcrib reads up to "
                f"{FORMAT}. Upgrade toolcrib."
            )
        self._format_checked = True


def _as_tool_error(error: Exception) -> ToolError:
    if isinstance(error, ToolError):
        return error
    return ToolError(f"The session store failed: {describe_exception(error)}")


class Session:
    """JSON data that a plugin keeps with a toolbox: saved if it has a session, else in memory.

    Attributes:
        id: The toolbox's `session`, or None.
    """

    def __init__(self, records: Records) -> None:
        self.id = records.id
        self._records = records

    def get(self, key: str) -> Any:
        """The value, or None."""
        return self._records.get(f"data/{key}")

    def put(self, key: str, value: Any) -> None:
        """Save a value as it is, unmasked. None deletes the key."""
        try:
            json.dumps(value, allow_nan=False)
        except (TypeError, ValueError) as error:
            raise ValueError(f"The value for {key!r} must be JSON data: {error}") from None
        self._records.put({f"data/{key}": value})
