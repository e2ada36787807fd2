"""Records by key, with indexes. Mirrors client-go's ThreadSafeStore.

Any number of threads may read, and one at a time may write: the informer's lock sees to that.
Index functions run on the writer, outside the readers' lock, and once for each stored record.
"""

import logging
import threading
from collections.abc import Callable, Iterable, Sequence

from ..machinery.keys import Key
from ..machinery.objects import Object, view
from ..machinery.records import Record

log = logging.getLogger("kubeloop.informers")

IndexFunction = Callable[[Object], Iterable[Key | str] | Key | str | None]


class _Index:
    def __init__(self, name: str, function: IndexFunction) -> None:
        self.name, self.function = name, function
        self.buckets: dict[str, dict[Key, Record]] = {}  # none is empty
        # Remembered, so that a function that changes its mind cannot leave a key behind.
        self._filed_under: dict[Key, tuple[str, ...]] = {}

    def values_of(self, record: Record | None) -> tuple[str, ...]:
        if record is None:
            return ()
        try:
            values = self.function(view(record))
            if isinstance(values, Key | str):  # both are iterable
                return (str(values),)
            return tuple({str(v) if isinstance(v, Key) else v for v in values or ()})
        except Exception:
            log.exception("the index %r failed on %s %s", self.name, record.kind.kind, record.key)
            return ()

    def file(self, key: Key, record: Record | None, values: tuple[str, ...]) -> None:
        for value in self._filed_under.pop(key, ()):
            del self.buckets[value][key]
            if not self.buckets[value]:
                del self.buckets[value]
        if record is not None and values:
            self._filed_under[key] = values
            for value in values:
                self.buckets.setdefault(value, {})[key] = record


class Store:
    def __init__(self) -> None:
        self._lock = threading.Lock()  # guards all below
        self._records: dict[str, dict[str, Record]] = {}  # by namespace, then name
        self._indexes: dict[str, _Index] = {}
        self._count = self._bytes = 0

    def write(self, changes: Sequence[tuple[Key, Record | None]]) -> None:
        """Store each record, or for None remove the key. Readers see all of it or none."""
        filings = [
            (index, key, record, index.values_of(record))
            for index in self._indexes.values()
            for key, record in changes
        ]
        with self._lock:
            for key, record in changes:
                self._put(key, record)
            for index, key, record, values in filings:
                index.file(key, record, values)

    def swap(self, key: Key, record: Record | None) -> Record | None:
        """Write one change, and return what was there."""
        if self._indexes:
            old = self.get(key)
            self.write([(key, record)])
            return old
        with self._lock:
            return self._put(key, record)

    def _put(self, key: Key, record: Record | None) -> Record | None:
        namespace, name = key
        named = self._records.setdefault(namespace, {})
        if (old := named.get(name)) is not None:
            self._count -= 1
            self._bytes -= old.size
        if record is not None:
            named[name] = record
            self._count += 1
            self._bytes += record.size
        else:
            named.pop(name, None)
            if not named:
                del self._records[namespace]
        return old

    def add_index(self, name: str, function: IndexFunction) -> None:
        if name in self._indexes or name == "namespace":
            return
        index = _Index(name, function)
        for record in self.records():
            index.file(record.key, record, index.values_of(record))
        with self._lock:
            self._indexes[name] = index

    def get(self, key: Key) -> Record | None:
        with self._lock:
            named = self._records.get(key[0])
            return None if named is None else named.get(key[1])

    def records(self, namespace: str | None = None) -> list[Record]:
        with self._lock:
            if namespace is not None:
                return list(self._records.get(namespace, {}).values())
            found: list[Record] = []
            for named in self._records.values():
                found += named.values()
            return found

    def by_index(self, name: str, value: str) -> list[Record]:
        if name == "namespace":
            return self.records(value)
        with self._lock:
            if name not in self._indexes:
                known = ", ".join(["namespace", *self._indexes])
                raise KeyError(f"there is no index {name!r}, only {known}: call add_index first")
            return list(self._indexes[name].buckets.get(value, {}).values())

    def size(self) -> tuple[int, int]:
        """The number of records, and the bytes of their JSON."""
        with self._lock:
            return self._count, self._bytes
