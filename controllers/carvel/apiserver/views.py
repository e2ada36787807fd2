"""The form that a client asked for: whole objects, their metadata or a table, as JSON or YAML."""

import datetime
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Self

import msgspec
import yaml

from ....machinery import format_duration
from .bodies import JSON, YAML
from .refusals import Refusal
from .resources import API_VERSION, PACKAGE_METADATAS, PACKAGES, Json, Resource, at

_TABLE, _METADATA = "Table", "PartialObjectMetadata"
_CELL_BYTES = 50


class _Column(NamedTuple):
    name: str
    description: str
    cell: Callable[[Json], str]


def _text(path: str) -> Callable[[Json], str]:
    return lambda obj: at(obj, path) or ""


def _shortened(text: str) -> str:
    data = text.encode()
    if len(data) <= _CELL_BYTES:
        return text
    return data[: _CELL_BYTES - 3].decode(errors="ignore") + "..."


def _age(obj: Json) -> str:
    created = datetime.datetime.fromisoformat(obj["metadata"]["creationTimestamp"])
    seconds = (datetime.datetime.now(datetime.UTC) - created).total_seconds()
    return format_duration(max(round(seconds), 0))


_NAME = _Column("Name", "Unique in its namespace", _text("metadata.name"))
_AGE = _Column("Age", "Time since creation", _age)
_COLUMNS = {
    PACKAGES: (
        _NAME,
        _Column("PackageMetadata Name", "The package of this version", _text("spec.refName")),
        _Column("Version", "A semantic version", _text("spec.version")),
        _AGE,
    ),
    PACKAGE_METADATAS: (
        _NAME,
        _Column("Display Name", "The name for people", _text("spec.displayName")),
        _Column(
            "Categories",
            "What the package is filed under",
            lambda obj: _shortened(",".join(at(obj, "spec.categories") or ())),
        ),
        _Column(
            "Short Description",
            "What the package does",
            lambda obj: _shortened(at(obj, "spec.shortDescription") or ""),
        ),
        _AGE,
    ),
}


@dataclass(frozen=True)
class View:
    resource: Resource
    media_type: str
    form: str  # a table, metadata, or "" for the object
    meta_version: str
    include_object: str

    @classmethod
    def negotiate(cls, resource: Resource, verb: str, accept: str, include_object: str) -> Self:
        if include_object not in ("", "None", "Metadata", "Object"):
            raise Refusal(400, "includeObject must be None, Metadata or Object")
        metadata = f"{_METADATA}List" if verb in ("list", "deletecollection") else _METADATA
        offers = {"*/*": JSON, "application/*": JSON, JSON: JSON}
        if verb != "watch":
            offers[YAML] = YAML
        for media_type, wants in _preferences(accept or JSON):
            form, version = wants.get("as", ""), wants.get("v")
            is_meta = wants.get("g") == "meta.k8s.io" and version in ("v1", "v1beta1")
            if media_type in offers and (not form or (is_meta and form in (_TABLE, metadata))):
                form = form.removesuffix("List")
                return cls(
                    resource, offers[media_type], form, f"meta.k8s.io/{version}", include_object
                )
        served = " and ".join(sorted(set(offers.values())))
        raise Refusal(406, f"only {served} can be served, also as {_TABLE} or {metadata}")

    def one(self, obj: Json) -> Json:
        if obj["kind"] == "Status":
            return obj
        if self.form == _TABLE:
            return self._table({"resourceVersion": at(obj, "metadata.resourceVersion")}, [obj])
        return self._metadata(obj) if self.form else obj

    def many(self, page: Json) -> Json:
        metadata, items = page["metadata"], page["items"]
        if self.form == _TABLE:
            return self._table(metadata, items)
        api_version = self.meta_version if self.form else API_VERSION
        return {
            "apiVersion": api_version,
            "kind": f"{self.form or self.resource.kind.kind}List",
            "metadata": metadata,
            "items": [self.one(obj) for obj in items],
        }

    def bookmark(self, metadata: Json) -> Json:
        if self.form == _TABLE:
            return self._table({"resourceVersion": metadata["resourceVersion"]}, [])
        kind = self.resource.kind.kind
        return self.one({"apiVersion": API_VERSION, "kind": kind, "metadata": metadata})

    def encode(self, value: Json) -> bytes:
        if self.media_type == YAML:
            return yaml.safe_dump(value, allow_unicode=True).encode()
        return msgspec.json.encode(value)

    def _metadata(self, obj: Json) -> Json:
        return {"apiVersion": self.meta_version, "kind": _METADATA, "metadata": obj["metadata"]}

    def _table(self, metadata: Json, items: list[Json]) -> Json:
        columns = _COLUMNS[self.resource]
        return {
            "apiVersion": self.meta_version,
            "kind": _TABLE,
            "metadata": metadata,
            "columnDefinitions": [
                {
                    "name": column.name,
                    "type": "string",
                    "format": "name" if column is _NAME else "",
                    "description": column.description,
                    "priority": 0,
                }
                for column in columns
            ],
            "rows": [
                {"cells": [column.cell(obj) for column in columns], "object": self._included(obj)}
                for obj in items
            ],
        }

    def _included(self, obj: Json) -> Json | None:
        if self.include_object == "None":
            return None
        return obj if self.include_object == "Object" else self._metadata(obj)


def _preferences(accept: str) -> list[tuple[str, dict[str, str]]]:
    """The media types of an Accept header with their parameters, the most wanted first."""
    weighed = []
    for clause in accept.split(","):
        media_type, *rest = (part.strip() for part in clause.split(";"))
        parameters = dict(part.partition("=")[::2] for part in rest)
        try:
            weight = float(parameters.get("q", 1))
        except ValueError:
            continue
        if weight > 0:
            weighed.append((weight, (media_type.lower(), parameters)))
    return [choice for _, choice in sorted(weighed, key=lambda pair: -pair[0])]
