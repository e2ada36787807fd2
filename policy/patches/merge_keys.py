"""Which lists of the built-in kinds merge, and by what.

The table is a graph of OpenAPI definitions, cut down to those that lead to such a list:
`kinds` names each kind's definition, `fields` the definition of a field or of its items, and
`lists` the merge keys. All versions of a kind share the entry of the last.
tests/policy/test_merge_keys.py derives it.
"""

import functools
from collections.abc import Callable
from importlib import resources
from typing import Any

from ...machinery import Kind
from ..yaml_reader import parse_yaml

MergeKeys = Callable[[Kind, tuple[str, ...]], tuple[str, ...] | None]
"""For the list at a path of map keys: None to replace it, `()` for a set, or its merge keys."""


def built_in_merge_keys(kind: Kind, path: tuple[str, ...]) -> tuple[str, ...] | None:
    """No list of a custom resource merges, not even in its metadata."""
    table = built_in_table()
    definition = table["kinds"].get(kind_name(kind.group, kind.kind))
    for field in path[:-1]:
        definition = table["fields"].get(definition, {}).get(field)
    keys = table["lists"].get(definition, {}).get(path[-1]) if path else None
    return None if keys is None else tuple(keys)


@functools.cache
def built_in_table() -> Any:
    return parse_yaml((resources.files(__package__) / "merge_keys.yaml").read_text("utf-8"))


def kind_name(group: str, kind: str) -> str:
    return f"{kind}.{group}" if group else kind
