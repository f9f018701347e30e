"""Giving a forked child connections and processes of its own."""

from __future__ import annotations

import os
import weakref
from collections.abc import Callable
from typing import Generic, Protocol, TypeVar

from toolcrib.concurrency.locks import holding

T = TypeVar("T")

_parents_objects: list[object] = []


def leave_to_the_parent(thing: object) -> None:
    """Keep an inherited object from being collected, which might close what the parent uses."""
    _parents_objects.append(thing)


class PerProcess(Generic[T]):
    """An object that a forked child replaces when it first needs it.

    Args:
        renew: Makes the child's object, given the parent's.
    """

    def __init__(self, value: T, renew: Callable[[T], T]) -> None:
        self._value = value
        self._renew = renew
        self._process = os.getpid()

    def get(self) -> T:
        if self._process != os.getpid():
            with holding(self):
                if self._process != os.getpid():
                    leave_to_the_parent(self._value)
                    self._value = self._renew(self._value)
                    self._process = os.getpid()
        return self._value


class _Resettable(Protocol):
    def after_fork(self) -> None: ...


_to_reset: weakref.WeakSet[_Resettable] = weakref.WeakSet()


def reset_after_fork(thing: _Resettable) -> None:
    """Have `thing.after_fork()` called in each forked child, for as long as the thing lives."""
    _to_reset.add(thing)


def _reset_all() -> None:
    for thing in list(_to_reset):
        thing.after_fork()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_reset_all)
