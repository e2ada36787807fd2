"""What one run of a rule reads: which reads are live, and which sources it has to hear of."""

from collections.abc import Mapping, Sequence

from ....informers import Informer
from ....machinery import Key, Object
from ....policy import Manifest, Resource, Rule, labels
from ..kinds import NAMESPACE, group_kind
from .cluster import looking_up
from .pairs import Pair
from .sources import Interest, Sources


class Reading:
    """The engine's `Objects` for one run."""

    def __init__(self, sources: Sources, pair: Pair, rule: Rule, *, fresh: bool) -> None:
        self._sources, self._cluster = sources, sources.cluster
        self._pair, self._rule, self._fresh = pair, rule, fresh
        self.interests: set[Interest] = set()
        self.missing: dict[tuple[str, str, str], Informer | None] = {}
        """By group, kind and namespace, where a source was not found, with the cache of it."""
        self.watched = True
        """Whether a change to any of the sources that it read will be told."""

    def resources(self, group: str, version: str, kind: str, subresource: str) -> list[Resource]:
        return self._cluster.resources(group, version, kind, subresource)

    def namespace_labels(self, name: str) -> Mapping[str, str]:
        if not self._fresh:
            return self._cluster.namespace_labels(name)
        # A namespace is often labelled a moment before its objects come, and on another watch.
        found = self._cluster.get(Resource(NAMESPACE, namespaced=False), Key("", name))
        return {} if found is None else found["metadata"].get("labels") or {}

    def get(self, resource: Resource, key: Key) -> Manifest | None:
        if not self._rule.generates:
            return self._cluster.get(resource, key)
        # A rule that runs once has no later chance to correct a stale read.
        if not self._rule.synchronize and (found := self._cluster.get(resource, key)):
            return found
        with looking_up(f"{resource.kind.kind} {key}"):
            cache = self._cache(Interest(resource.kind, *key))
            stub = cache and cache.lister.get(key)
            found = self._sources.bodies.of(stub) if stub else self._cluster.get(resource, key)
        if found is None:
            self.missing[*group_kind(resource.kind), key.namespace] = cache
        return found

    def select(self, resource: Resource, namespace: str, label_selector: str) -> Sequence[Manifest]:
        if not self._rule.synchronize:
            return self._cluster.select(resource, namespace, label_selector)
        with looking_up(f"the list of {resource.kind}"):
            cache = self._cache(Interest(resource.kind, namespace, "", label_selector))
            if cache is None:
                return self._cluster.select(resource, namespace, label_selector)
            stubs = cache.lister.list(namespace=namespace or None, label_selector=label_selector)
            bodies = map(self._sources.bodies.of, sorted(stubs, key=lambda stub: stub.key))
            return list(filter(None, bodies))

    def lacks_source_of(self, copy: Object) -> bool:
        """Whether its own source has gone. The one that was missing may be another."""
        namespace = copy.labels.get(labels.SOURCE_NAMESPACE, "")
        place = (*group_kind(copy.kind), namespace)
        if place not in self.missing:
            return False
        if (cache := self.missing[place]) is None:
            living = list(self._cluster.each(copy.kind, namespace))
        else:
            living = cache.lister.list(namespace=namespace or None)
        uid, name = copy.labels.get(labels.SOURCE_UID), copy.labels.get(labels.SOURCE_NAME)
        return not any(obj.uid == uid or obj.name == name for obj in living)

    def _cache(self, interest: Interest) -> Informer | None:
        self.interests.add(interest)
        informer = self._sources.watch_for(self._pair, self._rule, interest)
        self.watched = self.watched and informer is not None
        return informer if informer and informer.status().state == "watching" else None
