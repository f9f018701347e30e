"""`ToolIndex`: from a few words to the tools that fit them."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from toolcrib import Tool
from toolcrib_search.documents import Document
from toolcrib_search.lexical import Lexical


class ToolIndex:
    """Finds tools by their names, descriptions and arguments."""

    def __init__(self, tools: Iterable[Tool]) -> None:
        self._tools = list(tools)
        self._lexical = Lexical([Document.of(tool) for tool in self._tools])

    def search(self, query: str, limit: int = 5) -> list[Tool]:
        """The tools that fit best, best first."""
        scores = self._lexical.scores(query)
        return [self._tools[n] for n in np.argsort(-scores, kind="stable")[:limit] if scores[n] > 0]
