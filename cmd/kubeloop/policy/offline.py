"""Answers the engine's look-ups from objects that were read from files. It opens no connection."""

import copy
import ipaddress
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from ....machinery import Key, LabelSelector
from ....policy import KindSelector, LookupFailed, Manifest, Resource, Service, Unavailable
from ....policy.manifests import kind_of
from .kinds import Kinds

_CURE = "there is no cluster, so give the entry's value with --set or in a Values file"


class Identity(NamedTuple):
    group: str
    kind: str
    key: Key

    @classmethod
    def of(cls, obj: Manifest) -> "Identity":
        metadata = obj.get("metadata") or {}
        name = metadata.get("name") or metadata.get("generateName") or ""
        kind = kind_of(obj)
        return cls(kind.group, kind.kind, Key(metadata.get("namespace") or "", name))

    def __str__(self) -> str:
        return f"{self.kind} {self.key}"


class Snapshot:
    """Both `Objects` and `ContextSources`. Of two objects with one identity, the later counts."""

    def __init__(
        self,
        kinds: Kinds,
        objects: Iterable[Manifest],
        namespace_labels: Mapping[str, Mapping[str, str]],
    ) -> None:
        self._kinds = kinds
        self._objects = {Identity.of(obj): obj for obj in objects}
        self._namespace_labels = namespace_labels

    def plus(self, objects: Iterable[Manifest]) -> "Snapshot":
        added = {Identity.of(obj): obj for obj in objects}
        if not added:
            return self
        snapshot = copy.copy(self)
        snapshot._objects = self._objects | added
        return snapshot

    def resources(self, group: str, version: str, kind: str, subresource: str) -> list[Resource]:
        return self._kinds.select(KindSelector(group, version, kind, subresource))

    def get(self, resource: Resource, key: Key) -> Manifest | None:
        identity = Identity(resource.kind.group, resource.kind.kind, key)
        return copy.deepcopy(self._objects.get(identity))

    def select(self, resource: Resource, namespace: str, label_selector: str) -> list[Manifest]:
        selector = LabelSelector.parse(label_selector)
        return [
            copy.deepcopy(obj)
            for (group, kind, key), obj in self._objects.items()
            if (group, kind) == (resource.kind.group, resource.kind.kind)
            and namespace in ("", key.namespace)
            and selector.matches(obj["metadata"].get("labels"))
        ]

    def namespace_labels(self, name: str) -> Mapping[str, str]:
        found = self._objects.get(Identity("", "Namespace", Key("", name)), {"metadata": {}})
        labels = self._namespace_labels.get(name) or found["metadata"].get("labels") or {}
        return {"kubernetes.io/metadata.name": name, **labels}

    def config_map(self, key: Key) -> Manifest:
        if found := self._objects.get(Identity("", "ConfigMap", key)):
            return found
        raise Unavailable(f"the ConfigMap {key} is in none of the files; {_CURE}")

    def api_call(self, method: str, path: str, body: Manifest | None) -> Any:
        raise Unavailable(_CURE)

    def service_call(self, method: str, service: Service, body: Manifest | None) -> Any:
        raise Unavailable(_CURE)

    def image(self, reference: str, credentials: Manifest | None) -> Manifest:
        raise Unavailable(_CURE)

    def global_entry(self, name: str, projection: str) -> Any:
        raise Unavailable(_CURE)

    def addresses(self, host: str) -> Sequence[str]:
        try:
            return ["127.0.0.1" if host == "localhost" else str(ipaddress.ip_address(host))]
        except ValueError:
            raise LookupFailed("no host name is resolved offline") from None
