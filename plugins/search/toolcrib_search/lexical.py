"""Scoring by shared words, with BM25."""

from __future__ import annotations

import re
import threading
from collections.abc import Sequence

import bm25s  # type: ignore[import-untyped]
import numpy as np
import Stemmer  # type: ignore[import-not-found]
from numpy.typing import NDArray

from toolcrib_search.documents import Document, split_name

Scores = NDArray[np.float32]

_STOP_WORDS = frozenset(bm25s.stopwords.STOPWORDS_EN_PLUS)
_WORD = re.compile(r"[^\W_]{2,}")


class Lexical:
    def __init__(self, documents: Sequence[Document]) -> None:
        self._count = len(documents)
        self._stemmer = Stemmer.Stemmer("english")
        self._stemming = threading.Lock()  # A stemmer has state.
        terms = [self._terms(" ".join(document)) for document in documents]
        self._bm25 = None
        if any(terms):
            self._bm25 = bm25s.BM25()
            self._bm25.index(terms, show_progress=False)

    def scores(self, query: str) -> Scores:
        if self._bm25 is None:
            return np.zeros(self._count, np.float32)
        known = self._bm25.get_tokens_ids(self._terms(query))
        scores: Scores = self._bm25.get_scores_from_ids(known)
        return scores

    def _terms(self, text: str) -> list[str]:
        words = [w for w in _WORD.findall(split_name(text).casefold()) if w not in _STOP_WORDS]
        with self._stemming:
            stems: list[str] = self._stemmer.stemWords(words)
        return stems
