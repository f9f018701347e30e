"""Masking what a server wrote besides its messages, of which only the two ends are kept."""

import os
from collections.abc import Callable

from toolcrib.support import BoundedOutput, listen_for_cuts


def masked_text(output: BoundedOutput, mask: Callable[[str], str]) -> str:
    """The output, with no piece of a secret at its cuts. Outside a call, no toolbox hears those."""
    cuts: list[tuple[str, int]] = []
    with listen_for_cuts(lambda around, at: cuts.append((around, at))):
        text = output.text
    if not cuts:
        return mask(text)
    (start, end_at), (end, start_at) = cuts
    # A piece of a secret is masked only when the rest is there, so keep what both versions share.
    head = _common_start(mask(start[:end_at]), mask(start))
    tail = _common_start(mask(end[start_at:])[::-1], mask(end)[::-1])[::-1]
    return f"{head}\n[... more left out ...]\n{tail}"


def _common_start(one: str, other: str) -> str:
    return os.path.commonprefix([one, other])  # noqa: RUF071 - These are not paths.
