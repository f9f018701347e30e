"""Pickles in which installed code goes by name, and all other code by value."""

from __future__ import annotations

import io
import pickle
import sys
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import lru_cache
from types import FunctionType, ModuleType
from typing import Any, NewType

import cloudpickle  # type: ignore[import-untyped]

from toolcrib_isolation.packing.distributions import is_installed
from toolcrib_isolation.packing.parcel import cached_function

_CACHED = type(lru_cache(print))
_SCALARS = frozenset({str, int, float, bool, type(None)})
# cloudpickle's list of modules to send by value is the whole process's.
_registering = threading.RLock()


class Pickling:
    """Makes pickles for `parcel.load`.

    Attributes:
        imports: The modules that loading them will import.
    """

    def __init__(self) -> None:
        self.imports: set[str] = set()
        self.installed = lru_cache(maxsize=None)(is_installed)

    def dump(self, value: Any, known: Mapping[int, str | None] | None = None) -> bytes:
        """`known` has the ids of an object (None) and its attributes, which the loader has."""
        stream = io.BytesIO()
        pickler = _Pickler(stream, self, known or {})
        with _registering:
            try:
                pickler.dump(value)
                pickler.dump(list(pickler.contexts))
            finally:
                for module in pickler.registered:
                    cloudpickle.unregister_pickle_by_value(module)
        return stream.getvalue()


def is_flat(values: Mapping[str, Any]) -> bool:
    """Whether the plain pickler, which is much quicker, will do."""
    return _SCALARS.issuperset(map(type, values.values()))


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def __init__(self, stream: io.BytesIO, owner: Pickling, known: Mapping[int, Any]) -> None:
        if known:
            self.persistent_id = lambda value: (known[id(value)],) if id(value) in known else None
        super().__init__(stream, pickle.HIGHEST_PROTOCOL)
        self.registered: list[ModuleType] = []
        self.contexts: list[tuple[Callable[..., Any], str, Any]] = []
        self._owner = owner

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, ModuleType):
            self._is_loose(value.__name__)
        elif isinstance(value, type | FunctionType | _CACHED | NewType):
            if self._is_loose(value.__module__):
                # These two pickle themselves by name, which would import their module.
                if isinstance(value, _CACHED):
                    return cached_function, (value.__wrapped__, value.cache_parameters())
                if isinstance(value, NewType):
                    return NewType, (value.__name__, value.__supertype__)
                if isinstance(value, FunctionType):
                    self._note_contexts(value)
        reduced = super().reducer_override(value)
        if reduced is not NotImplemented and getattr(value, "__pydantic_complete__", False):
            # A model defined in a function holds that function's other variables.
            reduced[2][0].pop("__pydantic_parent_namespace__", None)
        return reduced

    def _is_loose(self, name: str | None) -> bool:
        if name and self._owner.installed(name):
            self._owner.imports.add(name)
            return False
        module = sys.modules.get(name or "")
        if isinstance(module, ModuleType) and module.__name__ in sys.modules:
            if module.__name__ not in cloudpickle.list_registry_pickle_by_value():
                cloudpickle.register_pickle_by_value(module)
                self.registered.append(module)
        return True

    def _note_contexts(self, function: FunctionType) -> None:
        """A quoted annotation of `ToolContext` needs globals, which do not travel."""
        for name, annotation in function.__annotations__.items():
            if isinstance(annotation, str):
                with suppress(Exception):
                    meant = eval(annotation, function.__globals__)
                    if "ToolContext" in repr(meant):
                        self.contexts.append((function, name, meant))
