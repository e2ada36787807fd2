"""Notices that a Secret or ConfigMap which an object refers to has changed.

Only names and versions are cached: no data, and no annotations either, since `kubectl apply` copies
the data into one. A run is forced when the versions differ from those that the last whole run began
with, so a change during a run, or during one that was cut short, is not lost.
"""

import threading
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeAlias

from ...delivery import Reference
from ...informers import Informer, InformerFactory
from ...machinery import Key, Kind, Object
from .. import Controller
from .kinds import CONFIG_MAP, SECRET
from .timer import seconds

_INDEX = "carvel-references"
_IDENTITY = ("namespace", "name", "uid", "resourceVersion")

Versions: TypeAlias = Mapping[Reference, str | None]
"""The resource version of each, or None while it does not exist."""


def names_and_versions(informers: InformerFactory, kind: Kind, **options: Any) -> Informer:
    """An informer that keeps of each object only who it is and when it was last written."""
    return informers.get(kind, metadata_only=True, transform=_stamp, **options)


class References:
    """Has `controller` reconcile each of the `owners` when something that it names changes."""

    def __init__(
        self,
        controller: Controller[Key],
        owners: Informer,
        informers: InformerFactory,
        named_by: Callable[[Object], Iterable[Reference]],
        *,
        namespace: str = "",
    ) -> None:
        self._owners, self._named_by = owners, named_by
        self._lock = threading.Lock()  # guards _used
        self._used: dict[Key, Versions] = {}
        self._caches = {
            kind: names_and_versions(informers, kind, namespace=namespace)
            for kind in (SECRET, CONFIG_MAP)
        }
        owners.add_index(_INDEX, self._index_values)
        for cache in self._caches.values():
            controller.watch(cache, keys=self._owners_of)

    def versions(self, owner: Object) -> Versions:
        """The versions of what `owner` names, as of now."""
        return {ref: obj and obj.resource_version for ref, obj in self._look_up(owner).items()}

    def changed(self, owner: Object) -> bool:
        """Whether something that `owner` names has changed since its last run began."""
        versions = self.versions(owner)
        with self._lock:
            used = self._used.get(owner.key)
        if used is not None:
            return used != versions
        if self._written_since_last_fetch(owner):  # by an earlier process
            return True
        self.used(owner.key, versions)
        return False

    def used(self, key: Key, versions: Versions) -> None:
        """Note that a run that began with these `versions` has ended."""
        with self._lock:
            self._used[key] = versions

    def forget(self, key: Key) -> None:
        with self._lock:
            self._used.pop(key, None)

    def _look_up(self, owner: Object) -> dict[Reference, Any]:
        return {
            ref: self._caches[ref.kind].lister.get(Key(owner.namespace, ref.name))
            for ref in self._named_by(owner)
        }

    def _written_since_last_fetch(self, owner: Object) -> bool:
        began = owner.at("status", "fetch", "startedAt")
        times = [obj.get("writtenAt") for obj in self._look_up(owner).values() if obj is not None]
        return bool(began) and any(seconds(at) >= seconds(began) for at in times if at)

    def _index_values(self, owner: Object) -> list[str]:
        return [_value(ref.kind, Key(owner.namespace, ref.name)) for ref in self._named_by(owner)]

    def _owners_of(self, obj: Object) -> list[Key]:
        owners = self._owners.lister.by_index(_INDEX, _value(obj.kind, obj.key))
        return [owner.key for owner in owners]


def _value(kind: Kind, key: Key) -> str:
    return f"{kind.kind}/{key}"


def _stamp(obj: Object) -> None:
    metadata = obj["metadata"]
    times = [entry.get("time") or "" for entry in metadata.get("managedFields") or ()]
    obj["metadata"] = {field: metadata[field] for field in _IDENTITY if field in metadata}
    obj["writtenAt"] = max([metadata.get("creationTimestamp") or "", *times])
