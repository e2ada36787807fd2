"""Tells a real change to an object from one to its status or its bookkeeping."""

from collections.abc import Mapping
from typing import Any

import msgspec

_BOOKKEEPING = (
    "creationTimestamp",
    "generation",
    "managedFields",
    "resourceVersion",
    "selfLink",
    "uid",
)


def content(obj: Mapping[str, Any]) -> bytes:
    """All that a write to the main resource can say, in one spelling."""
    metadata = obj.get("metadata") or {}
    kept = {field: obj[field] for field in obj if field not in ("metadata", "status")}
    kept["metadata"] = {k: v for k, v in metadata.items() if v and k not in _BOOKKEEPING}
    return msgspec.json.encode(kept, order="sorted")
