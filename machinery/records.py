"""An object at rest: the server's bytes, and the few fields that the library itself reads.

The bytes are kept apart by top-level field, so reading `spec` never scans `metadata`, which is
often half of an object. A record never changes, so caches and threads share it freely. The garbage
collector does not track it, so a large cache adds nothing to a collection's pause.
"""

import sys
from functools import lru_cache
from typing import Any, TypeVar

import msgspec
from msgspec import Raw

from .codec import decode
from .keys import Key, Kind

T = TypeVar("T")


class Record(msgspec.Struct, gc=False, frozen=True):
    fields: tuple[str, ...]  # the top-level names, less apiVersion and kind
    values: tuple[bytes, ...]  # the JSON of each
    size: int  # of those
    kind: Kind
    namespace: str
    name: str
    uid: str
    resource_version: str
    generation: int
    deletion_timestamp: str | None
    labels: dict[str, str] | None  # shared between records, so never changed
    partial: bool

    @property
    def key(self) -> Key:
        return tuple.__new__(Key, (self.namespace, self.name))  # a third of the cost of Key()


class _Metadata(msgspec.Struct, gc=False, rename="camel"):
    namespace: str = ""
    name: str = ""
    uid: str = ""
    resource_version: str = ""
    generation: int = 0
    deletion_timestamp: str | None = None
    labels: Raw = Raw(b"null")


_decode_metadata = msgspec.json.Decoder(_Metadata).decode
split = msgspec.json.Decoder(dict[str, Raw]).decode
"""Cuts a JSON object into its top-level fields. Raises ValueError for any other JSON."""


def make_record(members: dict[str, Raw], kind: Kind | None, partial: bool) -> Record:
    """Use up the result of `split`. A null or mistyped field of the identity counts as absent.

    `kind` overrules what the object says: list items say nothing, and metadata-only ones mislead.
    """
    if kind is None:
        kind = _shared(Kind(_take_text(members, "apiVersion"), _take_text(members, "kind")))
    else:
        members.pop("apiVersion", None)
        members.pop("kind", None)
    try:
        meta = _decode_metadata(members.get("metadata", b"{}"))
    except msgspec.ValidationError:
        meta = _salvage(members["metadata"])
    values = tuple(map(bytes, members.values()))  # a Raw would keep the whole answer alive
    return Record(
        _shared(tuple(members)),
        values,
        sum(map(len, values)),
        kind,
        sys.intern(meta.namespace),
        meta.name,
        meta.uid,
        meta.resource_version,
        meta.generation,
        meta.deletion_timestamp,
        _labels(bytes(meta.labels)),
        partial,
    )


def metadata_of(record: Record) -> Record:
    """The record as a metadata-only request would have returned it."""
    metadata = record.values[record.fields.index("metadata")]
    return msgspec.structs.replace(
        record, fields=("metadata",), values=(metadata,), size=len(metadata), partial=True
    )


def version_number(resource_version: str) -> int | None:
    """Resource versions of one kind are ordered as integers; some extension servers opt out."""
    return int(resource_version) if resource_version.isdecimal() else None


@lru_cache(maxsize=1024, typed=True)
def _shared(value: T) -> T:
    """One copy of a value that many records have."""
    return value


@lru_cache(maxsize=1024)
def _labels(raw: bytes) -> dict[str, str] | None:
    """The replicas of a workload have equal labels, and so share one dict."""
    labels = decode(raw)
    if not isinstance(labels, dict):
        return None
    return {name: value for name, value in labels.items() if isinstance(value, str)}


def _take_text(members: dict[str, Raw], field: str) -> str:
    value = decode(members.get(field, b"null"))
    if not isinstance(value, str) or not value:
        return ""
    del members[field]
    return value


def _salvage(raw: Raw) -> _Metadata:
    try:
        members = split(raw)
    except msgspec.ValidationError:
        return _Metadata()

    def typed(field: str, default: Any) -> Any:
        value = decode(members.get(field, b"null"))
        return value if type(value) is type(default) else default

    return _Metadata(
        typed("namespace", ""),
        typed("name", ""),
        typed("uid", ""),
        typed("resourceVersion", ""),
        typed("generation", 0),
        typed("deletionTimestamp", "") or None,
        members.get("labels", Raw(b"null")),
    )
