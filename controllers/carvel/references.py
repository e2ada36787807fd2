"""Notices that a Secret or ConfigMap which an object refers to has changed.

Only names and versions are cached: no data, and no annotations either, since `kubectl apply` copies
the data into one. An event merely has the owner looked at. A run is forced when the server's
versions differ from those that the last whole run began with. So a change during a run, or during
one that was cut short, is not lost, and a late event does not cause a second run.
"""

import threading
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

from ...client import Forbidden, NotFound
from ...delivery import Reference
from ...informers import Informer, InformerFactory
from ...machinery import Key, Kind, Object
from .. import Controller
from .kinds import CONFIG_MAP, SECRET
from .timer import seconds

if TYPE_CHECKING:
    from .context import Context

_INDEX = "carvel-references"
# kapp keeps up to six ConfigMaps for an App, and writes them many times in each deploy.
_NOT_KAPPS_RECORDS = "!kapp.k14s.io/is-app,!kapp.k14s.io/is-app-change"


class Version(NamedTuple):
    resource_version: str
    written_at: float


Versions: TypeAlias = Mapping[Reference, Version | None]
"""With None for an object that cannot be read."""


def names_and_versions(informers: InformerFactory, kind: Kind, **options: Any) -> Informer:
    """An informer that keeps of each object only its name, UID and resource version."""
    return informers.get(kind, metadata_only=True, transform=_identity_only, **options)


class References:
    """Has `controller` reconcile each of the `owners` when something that it names changes."""

    def __init__(
        self,
        controller: Controller[Key],
        owners: Informer,
        named_by: Callable[[Object], Iterable[Reference]],
        context: "Context",
    ) -> None:
        self._owners, self._named_by, self._client = owners, named_by, context.client
        self._lock = threading.Lock()  # guards _used
        self._used: dict[Key, Versions] = {}
        owners.add_index(_INDEX, self._index_values)
        for kind, labels in ((SECRET, ""), (CONFIG_MAP, _NOT_KAPPS_RECORDS)):
            cache = names_and_versions(
                context.informers, kind, namespace=context.namespace, label_selector=labels
            )
            controller.watch(cache, keys=self._owners_of)

    def versions(self, owner: Object) -> Versions:
        """Ask the server for the versions of what `owner` names."""
        return {ref: self._version(owner.namespace, ref) for ref in self._named_by(owner)}

    def changed(self, owner: Object, versions: Versions) -> bool:
        """Whether these are other `versions` than `owner`'s last run began with."""
        with self._lock:
            used = self._used.get(owner.key)
        if used is not None:
            return used != versions
        # That run was an earlier process's, so only the clock can tell.
        began = owner.at("status", "fetch", "startedAt")
        if began and any(it and it.written_at >= seconds(began) for it in versions.values()):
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

    def _version(self, namespace: str, ref: Reference) -> Version | None:
        try:
            obj = self._client.get(ref.kind, Key(namespace, ref.name), metadata_only=True)
        except (NotFound, Forbidden, ValueError):  # the stage that needs it will say which
            return None
        writes = [entry.get("time") for entry in obj.at("metadata", "managedFields", default=())]
        times = filter(None, [obj.at("metadata", "creationTimestamp"), *writes])
        return Version(obj.resource_version, max(map(seconds, times), default=0.0))

    def _index_values(self, owner: Object) -> list[str]:
        return [_value(ref.kind, Key(owner.namespace, ref.name)) for ref in self._named_by(owner)]

    def _owners_of(self, obj: Object) -> list[Key]:
        owners = self._owners.lister.by_index(_INDEX, _value(obj.kind, obj.key))
        return [owner.key for owner in owners]


def _value(kind: Kind, key: Key) -> str:
    return f"{kind.kind}/{key}"


def _identity_only(obj: Object) -> None:
    obj["metadata"] = {}  # the informer puts the identity back
