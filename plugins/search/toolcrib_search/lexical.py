"""Scoring by shared words, with BM25."""

from __future__ import annotations

import logging
import re
import threading
from collections.abc import Sequence

import bm25s  # type: ignore[import-untyped]
import numpy as np
import Stemmer  # type: ignore[import-not-found]
from numpy.typing import NDArray

from toolcrib_search.documents import Document, split_name

Scores = NDArray[np.float32]

# These say little in prose, but are all that tells `scroll_up` from `scroll_down`.
_DIRECTIONS = {"up", "down", "on", "off", "in", "out", "before", "after", "above", "below"}
_STOP_WORDS = frozenset(bm25s.stopwords.STOPWORDS_EN_PLUS)
_IN_NAMES = _STOP_WORDS - _DIRECTIONS
_WORD = re.compile(r"[^\W_]+")

# bm25s sets its logger to DEBUG, which would print in any program that has a log handler.
logging.getLogger("bm25s").setLevel(logging.NOTSET)


class Lexical:
    def __init__(self, documents: Sequence[Document]) -> None:
        self._count = len(documents)
        self._stemmer = Stemmer.Stemmer("english")
        self._stemming = threading.Lock()  # A stemmer has state.
        terms = [
            self._terms(f"{name} {name}", _IN_NAMES) + self._terms(f"{description} {arguments}")
            for name, description, arguments in documents
        ]
        self._bm25 = None
        if any(terms):
            self._bm25 = bm25s.BM25()
            self._bm25.index(terms, show_progress=False)

    def scores(self, query: str) -> Scores:
        if self._bm25 is None:
            return np.zeros(self._count, np.float32)
        known = self._bm25.get_tokens_ids(dict.fromkeys(self._terms(query, _IN_NAMES)))
        scores: Scores = self._bm25.get_scores_from_ids(known)
        return scores

    def _terms(self, text: str, ignored: frozenset[str] = _STOP_WORDS) -> list[str]:
        words = []
        for word in _WORD.findall(text):
            words.append(word.casefold())
            # `GitHub` is found by "github", and `getWeather` by "weather".
            if not word.islower() and " " in (parts := split_name(word)):
                words += parts.casefold().split()
        with self._stemming:
            stems: list[str] = self._stemmer.stemWords([w for w in words if w not in ignored])
        return stems
