"""kapp's record of where an App has deployed, and the copy of it in the App's status."""

import contextlib
import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec

from ..client import Client, Forbidden, NotFound
from ..machinery import Key, Object
from .references import CONFIG_MAP
from .results import DeliveryError

CLUSTER_SCOPE = "(cluster)"  # what kapp lists among the namespaces for objects that have none


@dataclass(frozen=True)
class AssociatedResources:
    label: str
    namespaces: tuple[str, ...]
    group_kinds: tuple[tuple[str, str], ...]

    def to_status(self) -> dict[str, Any]:
        """For `status.deploy.kapp.associatedResources`."""
        status: dict[str, Any] = {"label": self.label, "namespaces": list(self.namespaces)}
        if self.group_kinds:
            status["groupKinds"] = [{"group": g, "kind": k} for g, k in self.group_kinds]
        return status


def namespaces_in_status(app: Object) -> list[str]:
    """Those of the AssociatedResources that the App last reported."""
    return list(app.at("status", "deploy", "kapp", "associatedResources", "namespaces", default=()))


class _Change(msgspec.Struct):
    namespaces: list[str] = []


class _GroupKind(msgspec.Struct, rename="pascal"):
    group: str = ""
    kind: str = ""


class _Record(msgspec.Struct, rename="camel"):
    label_key: str
    label_value: str
    last_change: _Change
    used: list[_GroupKind] = msgspec.field(default_factory=list, name="usedGKs")


def read_resources(file: Path) -> AssociatedResources | None:
    """From the file that `--app-metadata-file-output` names."""
    with contextlib.suppress(FileNotFoundError, msgspec.DecodeError):  # kapp did not get that far
        record = msgspec.json.decode(file.read_bytes(), type=_Record)
        if record.last_change.namespaces:
            return AssociatedResources(
                f"{record.label_key}={record.label_value}",
                tuple(record.last_change.namespaces),
                tuple((used.group, used.kind) for used in record.used),
            )
    return None


def restore_namespaces(client: Client, record: Key, namespaces: Sequence[str]) -> None:
    """Put `namespaces` back into the record, if there is one and it has lost its own.

    Where an account may not list across the cluster, kapp looks in the namespaces of the record's
    last change. A delete begins by replacing that change with one that names none. So if it fails
    or is killed, the next would find nothing elsewhere, succeed, and orphan what is left there.
    """
    for name in (f"{record.name}.apps.k14s.io", record.name):  # in kapp's order
        try:
            config_map = client.get(CONFIG_MAP, Key(record.namespace, name))
        except (NotFound, Forbidden, ValueError):  # kapp will say so if that matters
            continue
        try:
            spec = json.loads(config_map["data"]["spec"])
            change = spec.setdefault("lastChange", {})
            if change.get("namespaces"):
                return
        except (LookupError, ValueError, AttributeError):
            raise DeliveryError(f"the ConfigMap {config_map.key} is not kapp's record") from None
        change["namespaces"] = list(namespaces)
        config_map["data"]["spec"] = json.dumps(spec)
        client.update(config_map)
        return
