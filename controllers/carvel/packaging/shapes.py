"""Gives a Package or PackageMetadata the one spelling that it has in storage.

Storage drops unknown fields, and upstream's server also drops empty ones and respells times. Two
specs that have been through `spec_of` differ only if they mean something different.
"""

import contextlib
import functools
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any

from ....machinery import format_duration, parse_duration
from .. import crds
from ..apiserver.resources import Json, Resource

_TYPES: Mapping[str, type] = {
    "object": dict,
    "array": list,
    "string": str,
    "boolean": bool,
    "integer": int,
}
_STRINGS = {"type": "object", "additionalProperties": {"type": "string"}}
_METADATA = {
    "type": "object",
    "properties": {"name": {"type": "string"}, "labels": _STRINGS, "annotations": _STRINGS},
}


def metadata_of(document: Json, faults: list[str]) -> Json:
    """The name, labels and annotations. What has the wrong type is added to `faults`."""
    return _conform(document.get("metadata"), _METADATA, "metadata", faults) or {}


def spec_of(resource: Resource, document: Json, faults: list[str]) -> Json:
    spec: Json = _conform(document.get("spec"), _schema(resource), "spec", faults) or {}
    if spec.get("valuesSchema") == {}:
        del spec["valuesSchema"]
    app = spec.get("template", {}).get("spec", {})
    with contextlib.suppress(KeyError, ValueError):  # validation reports a bad one
        app["syncPeriod"] = format_duration(parse_duration(app["syncPeriod"]))
    return spec


def same(one: Any, other: Any) -> bool:
    """Equality of JSON values. Python's own takes true for 1."""
    if isinstance(one, dict) and isinstance(other, dict):
        return one.keys() == other.keys() and all(same(one[key], other[key]) for key in one)
    if isinstance(one, list) and isinstance(other, list):
        return len(one) == len(other) and all(map(same, one, other))
    return bool(one == other) and isinstance(one, bool) == isinstance(other, bool)


@functools.cache
def _schema(resource: Resource) -> Json:
    (crd,) = crds.load(resource.stored_plural)
    schema: Json = crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"]
    return schema


def _conform(value: Any, schema: Json, path: str, faults: list[str]) -> Any:
    if value is None:
        return None
    if type(value) is not _TYPES[schema["type"]]:
        faults.append(f"{path}: must be of type {schema['type']}")
        return None
    if schema.get("x-kubernetes-preserve-unknown-fields"):
        return value
    if schema.get("format") == "date-time":
        return _utc(str(value), path, faults)
    if isinstance(value, list):
        items = (_conform(v, schema["items"], f"{path}[{i}]", faults) for i, v in enumerate(value))
        return [item for item in items if item is not None]
    if not isinstance(value, dict):
        return value
    if strings := schema.get("additionalProperties"):
        return {k: _conform(v, strings, f"{path}.{k}", faults) or "" for k, v in value.items()}
    fields = {
        name: _conform(value[name], field, f"{path}.{name}", faults)
        for name, field in schema.get("properties", {}).items()
        if name in value
    }
    # `ytt: {}` asks for something, and so does `depth: 0`.
    return {k: v for k, v in fields.items() if v or type(v) in (dict, int)}


def _utc(text: str, path: str, faults: list[str]) -> str | None:
    try:
        time = datetime.fromisoformat(text.upper())
        time = time.astimezone(UTC) if time.tzinfo else time
    except (ValueError, OverflowError):
        faults.append(f"{path}: must be a time such as 2024-05-01T12:00:00Z")
        return None
    return f"{time.replace(tzinfo=None).isoformat(timespec='seconds')}Z"
