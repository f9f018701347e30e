"""The `Store`."""

import json
from collections.abc import Mapping
from contextlib import AbstractContextManager
from typing import Any

from toolcrib_redis.locks import Locks
from toolcrib_redis.server import Server


class RedisStore:
    """Sessions on a Redis server. While it holds a session's lock, its writes depend on that."""

    def __init__(self, url: str) -> None:
        self._server = Server(url)
        self._locks = Locks(self._server)

    def lock(self, session: str) -> AbstractContextManager[object]:
        return self._locks.hold(session)

    def get(self, session: str, key: str) -> Any:
        text = self._server.run("get", session, "", key)
        try:
            return None if text is None else json.loads(text)
        except ValueError as error:
            raise self._server.damaged(session, error) from None

    def put(self, session: str, items: Mapping[str, Any]) -> None:
        pairs: list[str] = []
        for key, value in items.items():
            pairs += [key, "" if value is None else json.dumps(value)]
        self._locks.write("put", session, *pairs)

    def keys(self, session: str) -> list[str]:
        return sorted(self._server.run("keys", session))

    def sessions(self) -> list[str]:
        return self._server.sessions()

    def delete(self, session: str) -> None:
        self._locks.write("delete", session)

    def close(self) -> None:
        self._server.close()
