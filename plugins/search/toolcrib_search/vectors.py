"""Vectors, cached on disk by model and text."""

from __future__ import annotations

import hashlib
import logging
import os
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from toolcrib.support import home_folder

if TYPE_CHECKING:
    from toolcrib_search.model import Model

_SAVE_EVERY = 256  # So that a first start that is interrupted keeps most of its work.

_log = logging.getLogger("toolcrib.search")


def vectors_of(texts: Sequence[str], model: Model) -> NDArray[np.float32]:
    """A row for each text. Only those that no earlier start has seen are embedded."""
    cache = _Cache(home_folder() / "search" / f"{model.digest}.sqlite3")
    keys = [hashlib.sha256(text.encode(errors="replace")).digest() for text in texts]
    known = cache.read(keys)
    missing = list({k: text for k, text in zip(keys, texts, strict=True) if k not in known}.items())
    for start in range(0, len(missing), _SAVE_EVERY):
        batch = dict(missing[start : start + _SAVE_EVERY])
        made = dict(zip(batch, _embedded(batch.values(), model), strict=True))
        cache.write(made)
        known.update(made)
    return np.frombuffer(b"".join(known[key] for key in keys), "<f4").reshape(len(keys), -1)


def _embedded(texts: Iterable[str], model: Model) -> list[bytes]:
    """The model uses one core for a text, so several texts are embedded at once."""
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        return [vector.astype("<f4").tobytes() for vector in pool.map(model.embed, texts)]


class _Cache:
    """A cache that cannot be used costs time, and never a search."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._usable = True

    def read(self, keys: Sequence[bytes]) -> dict[bytes, bytes]:
        query = "SELECT text_digest, vector FROM vectors WHERE text_digest = ?"
        with self._forgiving(), closing(self._connect()) as database:
            return dict(row for key in keys for row in database.execute(query, (key,)))
        return {}

    def write(self, vectors: dict[bytes, bytes]) -> None:
        if self._usable:
            with self._forgiving(), closing(self._connect()) as database, database:
                database.executemany("INSERT OR IGNORE INTO vectors VALUES (?, ?)", vectors.items())

    def _connect(self) -> sqlite3.Connection:
        self._path.parent.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._path.parent.mkdir(mode=0o700, exist_ok=True)
        database = sqlite3.connect(self._path, timeout=30)
        try:
            database.execute("CREATE TABLE IF NOT EXISTS vectors (text_digest PRIMARY KEY, vector)")
        except sqlite3.Error:
            database.close()
            raise
        return database

    @contextmanager
    def _forgiving(self) -> Iterator[None]:
        try:
            yield
        except (OSError, sqlite3.Error) as error:
            self._usable = False
            _log.warning(
                "The vector cache %s cannot be used (%s), so every start embeds the tools again. "
                "Delete it, or set TOOLCRIB_HOME to a folder that can be written.",
                self._path,
                error,
            )
