"""A tool as a function. Its signature is the schema, and its docstring is what the model reads."""

import unicodedata
from collections import Counter
from typing import Any

from toolcrib import function_tool


@function_tool(risk=0, read_only=True, examples=[{"text": "To be, or not to be"}])
def word_count(text: str, ignore_case: bool = True) -> dict[str, Any]:
    """Count the words in a text, and how often each one occurs.

    Args:
        text: The text to count.
        ignore_case: Whether "The" and "the" are one word.
    """
    pieces = (text.lower() if ignore_case else text).split()
    punctuation = "".join(c for c in set(text) if unicodedata.category(c).startswith("P"))
    counts = Counter(word for piece in pieces if (word := piece.strip(punctuation)))
    return {
        "total_words": counts.total(),
        "unique_words": len(counts),
        "word_counts": dict(counts.most_common()),
    }
