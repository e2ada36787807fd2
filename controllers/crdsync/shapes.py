"""Questions about a compiled schema that need no validator."""

from collections.abc import Iterable, Mapping
from typing import Any

from .openapi import Schema

_ZEROS = {"boolean": False, "integer": 0, "number": 0, "string": ""}


def types_of(schema: Schema) -> tuple[str, ...]:
    """Empty if any type will do."""
    types = schema.get("type", ())
    return (types,) if isinstance(types, str) else tuple(types)


def member(schema: Schema, name: str) -> Schema | None:
    """The schema of a map's entry, if it has one."""
    found = schema.get("properties", {}).get(name, schema.get("additionalProperties"))
    return found if isinstance(found, Mapping) else None


def at(schema: Schema, path: Iterable[str]) -> Schema | None:
    """The schema at a path of map keys. A list's items add no step."""
    for name in path:
        while "items" in schema:
            schema = schema["items"]
        if (found := member(schema, name)) is None:
            return None
        schema = found
    return schema


def skeleton(schema: Schema, enclosing: frozenset[int] = frozenset()) -> Any:
    """Every declared field, each list with one item, each scalar zero. None if it has no type."""
    types = types_of(schema)
    if not types or id(schema) in enclosing:
        return None
    enclosing |= {id(schema)}
    if "object" in types:
        fields = schema.get("properties", {}).items()
        values = {name: skeleton(field, enclosing) for name, field in fields}
        return {name: value for name, value in values.items() if value is not None}
    if "array" in types:
        item = skeleton(schema.get("items", {}), enclosing)
        return [] if item is None else [item]
    return _ZEROS[types[0]]
