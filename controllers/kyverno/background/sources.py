"""The objects that one policy clones: read through a watch, which tells the pairs that read them.

A source may be named through variables, so a watch starts when a pair first reads from it. It
holds metadata only, and a body is fetched once for each version. A pair's interest is noted before
it reads, so no change can fall between the two. Where RBAC allows no watch, reads are live.
"""

import threading
import time
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import msgspec
from cachetools import LRUCache

from ....informers import Informer, InformerFactory, SyncTimeout, drop_managed_fields
from ....machinery import Key, Kind, LabelSelector, Object, Stopped
from ....policy import Manifest, Resource, Rule, has_variables, labels
from .cluster import NAMESPACE, Cluster, looking_up
from .locks import KeyedLocks
from .pairs import Pair

_BODY_BYTES = 8 * 2**20  # for all policies, and well above the size of any one object
_SYNC_TIMEOUT = 10.0
_ASK_AGAIN_AFTER = 30.0

_Scope = tuple[Kind, str]  # the namespace is empty for all


class _Interest(NamedTuple):
    kind: Kind
    namespace: str
    name: str  # empty for all that `selector` matches
    selector: str = ""


def _size(whole: Object) -> int:
    return min(len(msgspec.json.encode(whole.to_dict())), _BODY_BYTES)


class Bodies:
    """Whole objects by uid and version. Many workers that want one make one request."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster, self._fetching = cluster, KeyedLocks()
        self._lock = threading.Lock()  # guards _known
        self._known: LRUCache[str, Object] = LRUCache(_BODY_BYTES, getsizeof=_size)

    def of(self, stub: Object) -> Manifest | None:
        with self._fetching.hold(stub.uid):
            with self._lock:
                whole = self._known.get(stub.uid)
            if whole is None or (whole.kind, whole.resource_version) != (
                stub.kind,
                stub.resource_version,
            ):
                if (whole := self._cluster.read(stub.kind, stub.key)) is None:
                    return None
                with self._lock:
                    self._known[whole.uid] = whole
            return whole.to_dict()


class Sources:
    def __init__(
        self,
        cluster: Cluster,
        informers: InformerFactory,
        bodies: Bodies,
        on_change: Callable[[Pair], None],
    ) -> None:
        self.cluster, self.bodies = cluster, bodies
        self._informers, self._on_change = informers, on_change
        self._opening = KeyedLocks()
        self._lock = threading.Lock()  # guards all below
        self._watches: dict[_Scope, Informer] = {}
        self._refused_until: dict[_Scope, float] = {}
        self._readers: dict[tuple[Kind, str, str], dict[Pair, set[str]]] = defaultdict(dict)
        self._interests: dict[Pair, set[_Interest]] = {}
        self._closed = False

    def watch_for(self, pair: Pair, rule: Rule, interest: _Interest) -> Informer | None:
        """Note the interest, and return a synced cache that covers it, if there may be one."""
        with self._lock:
            self._interests.setdefault(pair, set()).add(interest)
            self._readers[interest[:3]].setdefault(pair, set()).add(interest.selector)
        # One watch of the kind, rather than one for each namespace that a variable may name.
        roams = not pair.policy.namespace and any(
            has_variables(form.source_namespace) for form in rule.forms
        )
        scope = (interest.kind, "" if roams else interest.namespace)
        with self._opening.hold(scope):
            return self._watches.get(scope) or self._open(scope)

    def keep_only(self, pair: Pair, interests: set[_Interest]) -> None:
        with self._lock:
            for interest in self._interests.pop(pair, set()):
                readers = self._readers[interest[:3]]
                readers.pop(pair, None)
                if not readers:
                    del self._readers[interest[:3]]
            if interests:
                self._interests[pair] = interests
            for interest in interests:
                self._readers[interest[:3]].setdefault(pair, set()).add(interest.selector)

    def forget(self, pair: Pair) -> None:
        self.keep_only(pair, set())

    def drop_rules(self, gone: Callable[[str], bool]) -> None:
        """Forget those rules' pairs, and end the watches that were only for them."""
        with self._lock:
            pairs = [pair for pair in self._interests if gone(pair.rule)]
        for pair in pairs:
            self.forget(pair)
        with self._lock:
            used = {(kind, ns) for kind, namespace, _ in self._readers for ns in (namespace, "")}
            idle = [self._watches.pop(scope) for scope in self._watches.keys() - used]
        for informer in idle:
            informer.close()

    def close(self) -> None:
        with self._lock:
            self._closed = True
        self.drop_rules(lambda _: True)

    def _open(self, scope: _Scope) -> Informer | None:
        kind, namespace = scope
        if time.monotonic() < self._refused_until.get(scope, 0):
            return None
        if self.cluster.refused(("list", "watch"), kind, namespace):
            self._refused_until[scope] = time.monotonic() + _ASK_AGAIN_AFTER
            return None
        informer = self._informers.get(
            kind,
            namespace=namespace,
            metadata_only=True,
            transform=drop_managed_fields,
            essential=False,
        )
        try:
            informer.add_handler(
                on_add=lambda obj: None if obj.in_initial_list else self._changed(obj),
                on_update=self._changed,
                on_delete=self._changed,
                name="sources",
            )
            if informer.wait_for_sync(_SYNC_TIMEOUT):
                with self._lock:
                    if not self._closed:
                        return self._watches.setdefault(scope, informer)
            raise Stopped("stopped while waiting for the sources")
        except (Stopped, SyncTimeout):
            informer.close()
            raise

    def _changed(self, *states: Object) -> None:
        kind, (namespace, name) = states[0].kind, states[0].key
        with self._lock:
            pairs = set(self._readers.get((kind, namespace, name), ()))
            for place in {(kind, namespace, ""), (kind, "", "")}:
                for pair, selectors in self._readers.get(place, {}).items():
                    if any(_selects(text, obj) for text in selectors for obj in states):
                        pairs.add(pair)
        for pair in pairs:
            self._on_change(pair)


def _selects(selector: str, obj: Object) -> bool:
    return LabelSelector.parse(selector).matches(obj.labels)


class Reading:
    """The engine's `Objects` for one run of a generate rule."""

    def __init__(self, sources: Sources, pair: Pair, rule: Rule, *, fresh: bool) -> None:
        self._sources, self._cluster = sources, sources.cluster
        self._pair, self._rule, self._fresh = pair, rule, fresh
        self.interests: set[_Interest] = set()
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
            cache = self._cache(_Interest(resource.kind, *key))
            stub = cache and cache.lister.get(key)
            found = self._sources.bodies.of(stub) if stub else self._cluster.get(resource, key)
        if found is None:
            self.missing[resource.kind.group, resource.kind.kind, key.namespace] = cache
        return found

    def select(self, resource: Resource, namespace: str, label_selector: str) -> Sequence[Manifest]:
        if not self._rule.synchronize:
            return self._cluster.select(resource, namespace, label_selector)
        with looking_up(f"the list of {resource.kind}"):
            cache = self._cache(_Interest(resource.kind, namespace, "", label_selector))
            if cache is None:
                return self._cluster.select(resource, namespace, label_selector)
            stubs = cache.lister.list(namespace=namespace or None, label_selector=label_selector)
            bodies = map(self._sources.bodies.of, sorted(stubs, key=lambda stub: stub.key))
            return list(filter(None, bodies))

    def lacks_source_of(self, copy: Object) -> bool:
        """Whether its own source has gone. The one that was missing may be another."""
        namespace = copy.labels.get(labels.SOURCE_NAMESPACE, "")
        place = (copy.kind.group, copy.kind.kind, namespace)
        if place not in self.missing:
            return False
        if (cache := self.missing[place]) is None:
            living = list(self._cluster.each(copy.kind, namespace))
        else:
            living = cache.lister.list(namespace=namespace or None)
        uid, name = copy.labels.get(labels.SOURCE_UID), copy.labels.get(labels.SOURCE_NAME)
        return not any(obj.uid == uid or obj.name == name for obj in living)

    def _cache(self, interest: _Interest) -> Informer | None:
        self.interests.add(interest)
        informer = self._sources.watch_for(self._pair, self._rule, interest)
        self.watched = self.watched and informer is not None
        return informer if informer and informer.status().state == "watching" else None
