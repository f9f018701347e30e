"""Shortening text so that the toolbox can still mask a secret that lies across the cut."""

from toolcrib.support import mark_cut

# How many characters past a cut the toolbox needs to see.
MARGIN = 4096


def start_of(text: str, length: int) -> str:
    mark_cut(text, length)
    return text[:length]
