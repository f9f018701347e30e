"""Mending arguments that are invalid but have one meaning.

A value changes only if the schema rules out its type, so a valid one never does.
"""

from __future__ import annotations

from typing import Any

from pydantic_core import from_json

from toolcrib.validation.parsing import MAX_DEPTH
from toolcrib.validation.schemas import (
    Schema,
    all_properties,
    allowed_types,
    facets,
    json_type,
    portable_parameter,
)


def mend(arguments: dict[str, Any], schema: Schema) -> dict[str, Any]:
    """A copy of the arguments, mended as far as the schema says how."""
    properties = all_properties(schema)
    names = {portable_parameter(name): name for name in properties if name not in arguments}
    renamed = {key if key in properties else names.get(key, key): v for key, v in arguments.items()}
    return _Place([schema], schema).mend_object(renamed, 0)


class _Place:
    """One place in the arguments, and the schemas that may describe it.

    What a place allows is worked out once, however many items of a list are in it.
    """

    def __init__(self, schemas: list[Any], root: Schema) -> None:
        self._root = root
        self.types = {name for schema in schemas for name in allowed_types(schema, root)}
        self._facets = [facet for schema in schemas for facet in facets(schema, root)]
        self._required = {name for facet in self._facets for name in self._requires(facet)}
        self._named = {name for facet in self._facets for name in facet.get("properties", ())}
        self._fixed_items = max((len(f.get("prefixItems", ())) for f in self._facets), default=0)
        self._inner: dict[str | int | None, _Place] = {}

    @staticmethod
    def _requires(facet: Schema) -> list[str]:
        # A branch that only lists names, as in "id or slug", leaves each of them optional.
        return list(facet.get("required", ())) if "properties" in facet else []

    def mend(self, value: Any, depth: int) -> Any:
        if not self.types or depth > MAX_DEPTH:
            return value
        if isinstance(value, str) and "string" not in self.types:
            value = self._decode(value)
        if isinstance(value, float) and "number" not in self.types and value.is_integer():
            return int(value) if "integer" in self.types else value
        if isinstance(value, dict):
            return self.mend_object(value, depth)
        if isinstance(value, list):
            return [self._item(i).mend(item, depth + 1) for i, item in enumerate(value)]
        return value

    def mend_object(self, value: dict[str, Any], depth: int) -> dict[str, Any]:
        mended = {}
        for name, item in value.items():
            place = self._property(name)
            optional = name in self._named and name not in self._required
            if not (item is None and optional and "null" not in place.types):
                mended[name] = place.mend(item, depth + 1)
        return mended

    def _decode(self, text: str) -> Any:
        try:
            decoded = from_json(
                text.lower() if text.lower() in ("true", "false") else text, allow_inf_nan=False
            )
        except ValueError:
            return text
        whole = isinstance(decoded, float) and decoded.is_integer()
        kind = "integer" if whole else json_type(decoded)
        return decoded if kind in self.types and kind != "null" else text

    def _property(self, name: str) -> _Place:
        key = name if name in self._named else None
        if key not in self._inner:
            if key is not None:
                schemas = [
                    f["properties"][key] for f in self._facets if key in f.get("properties", ())
                ]
            elif any("patternProperties" in facet for facet in self._facets):
                schemas = []
            else:
                schemas = [f.get("additionalProperties", True) for f in self._of_type("object")]
            self._inner[key] = _Place(schemas, self._root)
        return self._inner[key]

    def _item(self, index: int) -> _Place:
        key = min(index, self._fixed_items)
        if key not in self._inner:
            schemas = [
                fixed[key] if key < len(fixed := f.get("prefixItems", ())) else f.get("items", True)
                for f in self._of_type("array")
            ]
            self._inner[key] = _Place(schemas, self._root)
        return self._inner[key]

    def _of_type(self, kind: str) -> list[Schema]:
        return [facet for facet in self._facets if kind in facet.get("type", ())]
