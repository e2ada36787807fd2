"""The sources' whole objects, of which the watches hold only the metadata."""

import threading

import msgspec
from cachetools import LRUCache

from ....machinery import Kind, Object
from ....policy import Manifest
from .cluster import Cluster
from .locks import KeyedLocks

_BODY_BYTES = 8 * 2**20  # for all policies, and well above the size of any one object


def _size(whole: Object) -> int:
    return min(len(msgspec.json.encode(whole.to_dict())), _BODY_BYTES)


def _state(obj: Object) -> tuple[Kind, str]:
    return obj.kind, obj.resource_version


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
            if whole is None or _state(whole) != _state(stub):
                if (whole := self._cluster.read(stub.kind, stub.key)) is None:
                    return None
                with self._lock:
                    self._known[whole.uid] = whole
            return whole.to_dict()
