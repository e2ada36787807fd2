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
from ...delivery.references import Reference
from ...informers import Informer, InformerFactory
from ...machinery import Key, Kind, Object
from .. import Controller
from .kinds import CONFIG_MAP, SECRET
from .timer import seconds

if TYPE_CHECKING:
    from .context import Context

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
    """Has `controller` reconcile an owner when something changes that `versions` was asked about.

    An index over the owners would do too, but would parse a spec at each write of its status.
    """

    def __init__(
        self,
        controller: Controller[Key],
        named_by: Callable[[Object], Iterable[Reference]],
        context: "Context",
    ) -> None:
        self._named_by, self._client = named_by, context.client
        self._lock = threading.Lock()  # guards the three below
        self._used: dict[Key, Versions] = {}
        self._named: dict[Key, frozenset[Reference]] = {}
        self._owners: dict[tuple[str, Reference], set[Key]] = {}  # _named, inverted, by namespace
        for kind, labels in ((SECRET, ""), (CONFIG_MAP, _NOT_KAPPS_RECORDS)):
            cache = names_and_versions(
                context.informers, kind, namespace=context.namespace, label_selector=labels
            )
            controller.watch(cache, keys=self._owners_of)

    def versions(self, owner: Object) -> Versions:
        """Ask the server for the versions of what `owner` names, and watch those from now on."""
        named = frozenset(self._named_by(owner))
        self._track(owner.key, named)  # first, so that a later version brings an event
        return {ref: self._version(owner.namespace, ref) for ref in named}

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
        self._track(key, frozenset())

    def _track(self, key: Key, named: frozenset[Reference]) -> None:
        with self._lock:
            for ref in self._named.pop(key, frozenset()) - named:
                owners = self._owners[key.namespace, ref]
                owners.remove(key)
                if not owners:
                    del self._owners[key.namespace, ref]
            for ref in named:
                self._owners.setdefault((key.namespace, ref), set()).add(key)
            if named:
                self._named[key] = named

    def _version(self, namespace: str, ref: Reference) -> Version | None:
        try:
            obj = self._client.get(ref.kind, Key(namespace, ref.name), metadata_only=True)
        except (NotFound, Forbidden, ValueError):  # the stage that needs it will say which
            return None
        writes = [entry.get("time") for entry in obj.at("metadata", "managedFields", default=())]
        times = filter(None, [obj.at("metadata", "creationTimestamp"), *writes])
        return Version(obj.resource_version, max(map(seconds, times), default=0.0))

    def _owners_of(self, obj: Object) -> list[Key]:
        with self._lock:
            return list(self._owners.get((obj.namespace, Reference(obj.kind, obj.name)), ()))


def _identity_only(obj: Object) -> None:
    obj["metadata"] = {}  # the informer puts the identity back
