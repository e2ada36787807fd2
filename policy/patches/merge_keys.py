"""Which lists of the built-in kinds merge, and by what.

The table is a graph of OpenAPI definitions, cut down to those that lead to such a list:
`kinds` names each kind's definition, `fields` the definition of a field or of its items, and
`lists` the merge keys. All versions of a kind share the entry of the last.
"""

import functools
from collections.abc import Callable, Iterable, Mapping
from importlib import resources
from typing import Any

from ...machinery import Kind
from ..documents import parse_yaml

MergeKeys = Callable[[Kind, tuple[str, ...]], tuple[str, ...] | None]
"""For the list at a path of map keys: None to replace it, `()` for a set, or its merge keys."""

_BUILT_IN = (
    "io.k8s.api.",
    "io.k8s.apimachinery.pkg.apis.",
    "io.k8s.apiextensions-apiserver.pkg.apis.",
    "io.k8s.kube-aggregator.pkg.apis.",
)


def built_in_merge_keys(kind: Kind, path: tuple[str, ...]) -> tuple[str, ...] | None:
    """No list of a custom resource merges, not even in its metadata."""
    table = built_in_table()
    definition = table["kinds"].get(_kind_name(kind.group, kind.kind))
    for field in path[:-1]:
        definition = table["fields"].get(definition, {}).get(field)
    keys = table["lists"].get(definition, {}).get(path[-1]) if path else None
    return None if keys is None else tuple(keys)


@functools.cache
def built_in_table() -> Any:
    return parse_yaml((resources.files(__package__) / "merge_keys.yaml").read_text("utf-8"))


def derive_table(documents: Iterable[Mapping[str, Any]]) -> dict[str, Any]:
    """The table for a server's OpenAPI v3 documents."""
    schemas = {
        _short(name): schema
        for document in documents
        for name, schema in document.get("components", {}).get("schemas", {}).items()
        if name.startswith(_BUILT_IN)
    }
    kinds = {
        _kind_name(kind["group"], kind["kind"]): name
        for name in sorted(schemas)
        for kind in schemas[name].get("x-kubernetes-group-version-kind", ())
    }
    table: dict[str, Any] = {"fields": {}, "lists": {}}
    leads: dict[str, bool] = {}

    def leads_to_a_list(name: str) -> bool:
        if name not in leads:
            leads[name] = False  # a definition may contain itself
            for field, schema in schemas.get(name, {}).get("properties", {}).items():
                keys = _keys(schema)
                if keys is not None:
                    table["lists"].setdefault(name, {})[field] = keys
                # Nothing is merged inside a list that is replaced.
                inner = _definition(schema["items"] if keys else schema)
                if inner and leads_to_a_list(inner):
                    table["fields"].setdefault(name, {})[field] = inner
            leads[name] = name in table["lists"] or name in table["fields"]
        return leads[name]

    return {"kinds": {kind: name for kind, name in kinds.items() if leads_to_a_list(name)}, **table}


def _kind_name(group: str, kind: str) -> str:
    return f"{kind}.{group}" if group else kind


def _short(name: str) -> str:
    return ".".join(name.split(".")[-3:])


def _definition(schema: Mapping[str, Any]) -> str:
    return _short(schema.get("allOf", [schema])[0].get("$ref", ""))


def _keys(schema: Mapping[str, Any]) -> list[str] | None:
    if "merge" not in schema.get("x-kubernetes-patch-strategy", "").split(","):
        return None
    first = schema.get("x-kubernetes-patch-merge-key")
    others = [key for key in schema.get("x-kubernetes-list-map-keys", ()) if key != first]
    return [first, *others] if first else []
