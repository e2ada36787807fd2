"""What an object says that it is. A field that is absent or null reads as empty."""

from collections.abc import Mapping
from typing import Any

from ..machinery import Key, Kind

Manifest = dict[str, Any]


def kind_of(obj: Mapping[str, Any]) -> Kind:
    return Kind(obj.get("apiVersion") or "", obj.get("kind") or "")


def key_of(obj: Mapping[str, Any]) -> Key:
    metadata = obj.get("metadata") or {}
    return Key(metadata.get("namespace") or "", metadata.get("name") or "")


def uid_of(obj: Mapping[str, Any]) -> str:
    return (obj.get("metadata") or {}).get("uid") or ""
