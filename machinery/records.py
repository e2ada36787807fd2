"""An object at rest: the server's bytes, and the few fields that the library itself reads.

A record never changes, so caches and threads share it freely. The garbage collector does not
track it, so a large cache adds nothing to a collection's pause.
"""

import sys
from typing import Any

import msgspec

from .codec import decode, encode
from .keys import Key, Kind


class Record(msgspec.Struct, gc=False, frozen=True):
    raw: bytes  # may lack or misstate apiVersion and kind, as list items do; `kind` is right
    kind: Kind
    namespace: str
    name: str
    uid: str
    resource_version: str
    generation: int
    deletion_timestamp: str | None
    labels: dict[str, str] | None
    partial: bool

    @property
    def key(self) -> Key:
        return Key(self.namespace, self.name)


class _Metadata(msgspec.Struct, gc=False, rename="camel"):
    namespace: str = ""
    name: str = ""
    uid: str = ""
    resource_version: str = ""
    generation: int = 0
    deletion_timestamp: str | None = None
    labels: dict[str, str] | None = None


class _Head(msgspec.Struct, gc=False, rename="camel"):
    api_version: str = ""
    kind: str = ""
    metadata: _Metadata = msgspec.field(default_factory=_Metadata)


_decode_head = msgspec.json.Decoder(_Head).decode


def parse_record(raw: bytes, kind: Kind | None = None, partial: bool = False) -> Record:
    """Read the identity of a JSON object. A null or mistyped field counts as absent.

    Raises ValueError if `raw` is not a JSON object.
    """
    try:
        head = _decode_head(raw)
    except msgspec.ValidationError:
        head = _salvage(decode(raw))
    meta = head.metadata
    return Record(
        raw,
        kind or Kind(head.api_version, head.kind),
        sys.intern(meta.namespace),
        meta.name,
        meta.uid,
        meta.resource_version,
        meta.generation,
        meta.deletion_timestamp,
        meta.labels,
        partial,
    )


def _salvage(document: Any) -> _Head:
    if not isinstance(document, dict):
        raise ValueError(f"expected a JSON object, not {type(document).__name__}")

    def typed(source: dict[str, Any], field: str, default: Any) -> Any:
        value = source.get(field)
        return value if type(value) is type(default) else default

    meta = typed(document, "metadata", {})
    labels = {k: v for k, v in typed(meta, "labels", {}).items() if isinstance(v, str)}
    return _Head(
        typed(document, "apiVersion", ""),
        typed(document, "kind", ""),
        _Metadata(
            typed(meta, "namespace", ""),
            typed(meta, "name", ""),
            typed(meta, "uid", ""),
            typed(meta, "resourceVersion", ""),
            typed(meta, "generation", 0),
            typed(meta, "deletionTimestamp", "") or None,
            labels,
        ),
    )


class _MetadataOnly(msgspec.Struct, gc=False):
    metadata: msgspec.Raw = msgspec.Raw(b"{}")


_decode_metadata_only = msgspec.json.Decoder(_MetadataOnly).decode


def metadata_of(record: Record) -> Record:
    """The record as a metadata-only request would have returned it."""
    raw = encode(_decode_metadata_only(record.raw))
    return msgspec.structs.replace(record, raw=raw, partial=True)


def version_number(resource_version: str) -> int | None:
    """Resource versions of one kind are ordered as integers; some extension servers opt out."""
    return int(resource_version) if resource_version.isdecimal() else None
