"""The objects that one policy clones: read through a watch, which tells the pairs that read them.

A source may be named through variables, so a watch starts when a pair first reads from it. It
holds metadata only, and a body is fetched once for each version. A pair's interest is noted before
it reads, so no change can fall between the two. Where RBAC allows no watch, reads are live.
"""

import threading
import time
from collections import defaultdict
from collections.abc import Callable
from typing import NamedTuple

from ....informers import Informer, InformerFactory, SyncTimeout, drop_managed_fields
from ....machinery import Kind, LabelSelector, Object, Stopped
from ....policy import Rule, has_variables
from .bodies import Bodies
from .cluster import Cluster
from .locks import KeyedLocks
from .pairs import Pair

_SYNC_TIMEOUT = 10.0
_ASK_AGAIN_AFTER = 30.0

_Scope = tuple[Kind, str]  # the namespace is empty for all


class Interest(NamedTuple):
    kind: Kind
    namespace: str
    name: str  # empty for all that `selector` matches
    selector: str = ""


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
        self._interests: dict[Pair, set[Interest]] = {}
        self._closed = False

    def watch_for(self, pair: Pair, rule: Rule, interest: Interest) -> Informer | None:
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

    def keep_only(self, pair: Pair, interests: set[Interest]) -> None:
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
