"""The ids of calls."""

import itertools
import os

_numbers = itertools.count(int.from_bytes(os.urandom(8)))


def _renumber() -> None:
    global _numbers
    _numbers = itertools.count(int.from_bytes(os.urandom(8)))


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_renumber)


def new_call_id() -> str:
    """An id that is unique across processes. It is not a secret."""
    return f"call_{next(_numbers):016x}"
