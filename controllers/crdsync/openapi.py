"""Turns the OpenAPI v3 document of one API version into small, read-only JSON Schemas.

- Prose is dropped, references are resolved, and equal parts are held once.
- What Kubernetes means is spelled out in JSON Schema: a map that refuses unknown fields has
  `additionalProperties: false`, and a nullable or int-or-string field has a list of types.
- Two keywords are ours. `mergeKeys`: how a strategic merge treats a list. `listKeys`: what makes
  its items distinct. For a list of scalars, each is empty.

A schema may contain itself, as that of a CustomResourceDefinition does.
"""

import logging
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from types import MappingProxyType
from typing import Any

import msgspec

from ...machinery import Kind

log = logging.getLogger("kubeloop.crdsync")

Schema = Mapping[str, Any]

_BUILT_IN = (
    "io.k8s.api.",
    "io.k8s.apimachinery.",
    "io.k8s.apiextensions-apiserver.",
    "io.k8s.kube-aggregator.",
)
_QUANTITY = "io.k8s.apimachinery.pkg.api.resource.Quantity"
_TYPES = ("array", "boolean", "integer", "number", "object", "string")
_COPIED = (
    "exclusiveMaximum",
    "exclusiveMinimum",
    "format",
    "maxItems",
    "maxLength",
    "maxProperties",
    "maximum",
    "minItems",
    "minLength",
    "minProperties",
    "minimum",
    "pattern",
)
_MALFORMED = (AttributeError, KeyError, RecursionError, TypeError, ValueError)


class _Components(msgspec.Struct):
    schemas: dict[str, msgspec.Raw] = {}  # decoded one at a time, to keep the peak low


class _OpenApi(msgspec.Struct):
    components: _Components = msgspec.field(default_factory=_Components)


@dataclass(frozen=True)
class Document:
    """The schemas of one API version. Two are equal if the server sent the same bytes."""

    digest: bytes = b""
    schemas: Mapping[Kind, Schema] = field(default_factory=dict, compare=False)
    built_in: frozenset[Kind] = field(default=frozenset(), compare=False)


def parse(data: bytes, digest: bytes) -> Document:
    """Raises ValueError if it is not OpenAPI. A definition that makes no sense is left out."""
    try:
        definitions = msgspec.json.decode(data, type=_OpenApi).components.schemas
    except (msgspec.MsgspecError, RecursionError) as error:
        raise ValueError(f"it is not an OpenAPI document: {error}") from None
    compiler = _Compiler(definitions)
    for name in definitions:
        compiler.definition(name)
    schemas = {kind: compiler.definition(name) for kind, name in compiler.names.items()}
    built_in = (kind for kind, name in compiler.names.items() if name.startswith(_BUILT_IN))
    return Document(digest, schemas, frozenset(built_in))


class _Compiler:
    def __init__(self, definitions: Mapping[str, msgspec.Raw]) -> None:
        self._definitions = definitions
        self._compiled: dict[str, Schema] = {}
        self._shared: dict[Hashable, Schema] = {}
        self.names: dict[Kind, str] = {}

    def definition(self, name: str) -> Schema:
        if name not in self._compiled:
            # Filed before it is filled, since it may refer to itself. If it stays empty, it
            # admits anything.
            node: dict[str, Any] = {}
            self._compiled[name] = MappingProxyType(node)
            try:
                node.update(self._define(name))
            except _MALFORMED as error:
                log.warning("the schema %s cannot be used: %r", name, error)
        return self._compiled[name]

    def _define(self, name: str) -> Schema:
        if name == _QUANTITY:
            return {"type": ("number", "string"), "format": "quantity"}
        source = msgspec.json.decode(self._definitions[name])
        schema = self._node(source, go_type=name.startswith(_BUILT_IN), closed=True)
        for entry in source.get("x-kubernetes-group-version-kind") or ():
            api_version = f"{entry.get('group') or ''}/{entry['version']}".lstrip("/")
            self.names[Kind(api_version, entry["kind"])] = name
        return schema

    def _node(self, source: Mapping[str, Any], *, go_type: bool, closed: bool) -> Schema:
        """`closed` is false where unknown fields are kept, or are another schema's business."""
        if (name := _reference(source)) is not None:
            return self.definition(name)
        closed = closed and not source.get("x-kubernetes-preserve-unknown-fields")
        node = {keyword: source[keyword] for keyword in _COPIED if keyword in source}
        if types := _types(source):
            node["type"] = types[0] if len(types) == 1 else types
        if values := source.get("enum"):
            node["enum"] = (*values, "") if go_type else tuple(values)  # "" is Go's "not set"
        if required := _required(source, go_type):
            node["required"] = required
        node |= _list_keys(source, go_type)
        node |= self._members(source, go_type, closed)
        if not _is_int_or_string(source):
            node |= self._alternatives(source)
        return self._share(node)

    def _members(self, source: Mapping[str, Any], go_type: bool, closed: bool) -> dict[str, Any]:
        # Keeping unknown fields reaches into a list's items, but not into a declared field.
        typed = "type" in source or go_type
        raw_json = go_type and not source.get("properties")
        found: dict[str, Any] = {}
        if properties := source.get("properties"):
            found["properties"] = self._share(
                {
                    name: self._node(member, go_type=go_type, closed=typed)
                    for name, member in properties.items()
                }
            )
        if isinstance(items := source.get("items"), Mapping):
            found["items"] = self._node(items, go_type=go_type, closed=closed)
        if isinstance(others := source.get("additionalProperties"), Mapping):
            found["additionalProperties"] = self._node(others, go_type=go_type, closed=typed)
        elif closed and not others and not raw_json and source.get("type") == "object":
            found["additionalProperties"] = False
        return found

    def _alternatives(self, source: Mapping[str, Any]) -> dict[str, Any]:
        found: dict[str, Any] = {
            keyword: tuple(self._node(part, go_type=False, closed=False) for part in parts)
            for keyword in ("allOf", "anyOf", "oneOf")
            if (parts := source.get(keyword))
        }
        if part := source.get("not"):
            found["not"] = self._node(part, go_type=False, closed=False)
        return found

    def _share(self, node: dict[str, Any]) -> Schema:
        identity = tuple((keyword, _identity(value)) for keyword, value in node.items())
        return self._shared.setdefault(identity, MappingProxyType(node))


def _identity(value: object) -> Hashable:
    if isinstance(value, MappingProxyType):
        return id(value)  # it is shared already, and the compiler keeps it alive
    return tuple(map(_identity, value)) if isinstance(value, tuple) else repr(value)


def _reference(source: Mapping[str, Any]) -> str | None:
    """OpenAPI 3.0 allows a reference no siblings, so one with a description is in an `allOf`."""
    wrapped: list[Mapping[str, Any]] = source.get("allOf") or []
    target = (wrapped[0] if len(wrapped) == 1 else source).get("$ref")
    return None if target is None else str(target.rpartition("/")[2])


def _is_int_or_string(source: Mapping[str, Any]) -> bool:
    return bool(source.get("x-kubernetes-int-or-string")) or source.get("format") == "int-or-string"


def _types(source: Mapping[str, Any]) -> tuple[str, ...]:
    types: tuple[str, ...]
    if _is_int_or_string(source):
        types = ("integer", "string")
    else:
        types = tuple(name for name in _TYPES if name == source.get("type"))
    return (*types, "null") if types and source.get("nullable") else types


def _required(source: Mapping[str, Any], go_type: bool) -> tuple[str, ...]:
    """The server fills in defaults before it validates. A Go type's zero value is no default."""
    properties = source.get("properties") or {}

    def has_default(name: str) -> bool:
        default = properties.get(name, {}).get("default")
        return bool(default) if go_type else default is not None

    return tuple(name for name in source.get("required") or () if not has_default(name))


def _list_keys(source: Mapping[str, Any], go_type: bool) -> dict[str, tuple[str, ...]]:
    if source.get("type") != "array":
        return {}
    keys = tuple(source.get("x-kubernetes-list-map-keys") or ())
    if "merge" in source.get("x-kubernetes-patch-strategy", "").split(","):
        merge_key = source.get("x-kubernetes-patch-merge-key")
        return {"mergeKeys": tuple(dict.fromkeys((merge_key, *keys))) if merge_key else ()}
    # The server enforces a list's type in custom resources only.
    distinct = not go_type and source.get("x-kubernetes-list-type") in ("map", "set")
    return {"listKeys": keys} if distinct else {}
