"""Finds the name that goes with a uid, which is all that a downstream object's labels give.

Only a list can tell. One list answers every request that had arrived before it began, so a source
that changes costs one list and not one for each of its copies.
"""

import threading
import time

from cachetools import TTLCache

from .....machinery import Kind
from ..cluster import Cluster
from ..locks import KeyedLocks

_Listed = tuple[float, dict[str, str]]  # when it began, and the names by uid


class Names:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster, self._listing = cluster, KeyedLocks()
        self._lock = threading.Lock()  # guards _lists
        self._lists: TTLCache[tuple[Kind, str], _Listed] = TTLCache(256, ttl=300)

    def find(self, kind: Kind, namespace: str, uid: str, *, asked_at: float) -> str | None:
        """None if there was no such object at some time after `asked_at`."""
        scope = kind, namespace
        with self._listing.hold(scope):
            with self._lock:
                began, names = self._lists.get(scope, (float("-inf"), {}))
            if uid not in names and began <= asked_at:
                began = time.monotonic()
                names = {obj.uid: obj.name for obj in self._cluster.each(kind, namespace)}
                with self._lock:
                    self._lists[scope] = began, names
            return names.get(uid)
