"""`Toolbox.session`: where plugins keep their own data."""

from __future__ import annotations

import json
from collections.abc import Mapping
from contextlib import AbstractContextManager
from typing import Any

from toolcrib.sessions.records import Records


class Session:
    """JSON data that a plugin keeps with a toolbox: saved if it has a session, else in memory.

    Each method may block on the store, so async code calls it through `support.in_thread`.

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
        self.update({key: value})

    def update(self, values: Mapping[str, Any]) -> None:
        """`put` several values in one write, which saves all of them or none."""
        for key, value in values.items():
            try:
                json.dumps(value, allow_nan=False)
            except (TypeError, ValueError) as error:
                raise ValueError(f"The value for {key!r} must be JSON data: {error}") from None
        self._records.put({f"data/{key}": value for key, value in values.items()})

    def lock(self, name: str) -> AbstractContextManager[None]:
        """Keep other threads and processes out while you read, change and write some data.

        Each name is a lock of its own, which never waits for a running call. Hold it briefly.
        """
        return self._records.exclusive(f"data/{name}")
