"""What the watch has delivered, with this process's own writes laid over it.

There are two views. Handlers follow the *watched* one, in the server's order. Listers read the
store, which is the same except at the keys where an acknowledged write is ahead of the watch:

- A write that returned the object is shown at once, until the watch reaches its version.
- A deleted uid is hidden. Uids are never reused, so that cannot hide anything newer.
- A write that returned something else (a Scale, or another API version) makes readers wait.

The informer's lock serialises every change. Each namespace that is watched on its own is a
*part*, with its own progress; the part "" is the whole cluster.
"""

import threading
import time
from collections.abc import Callable, Collection, Iterable
from typing import NamedTuple

from ..machinery.errors import Stopped
from ..machinery.keys import Key
from ..machinery.records import Record, version_number
from ..machinery.stop import Stop, current_stop, scope_of
from .errors import StaleCache
from .store import Store

# An older state of a deleted object may still be on its way. After this long, a watch that is
# delivering bookmarks has passed it.
_HIDE_DELETED_FOR = 120.0


class _Write(NamedTuple):
    version: int
    record: Record | None  # None if the object now falls outside the selectors
    noted_at: float


class _Unseen(NamedTuple):
    version: int
    uid: str
    selected: bool  # known to be within the selectors, so an event is sure to come
    noted_at: float


class _Deletion(NamedTuple):
    key: Key
    noted_at: float


class Cache:
    def __init__(self, read_timeout: float, why_not: Callable[[], str]) -> None:
        self.store = Store()
        self._read_timeout, self._why_not = read_timeout, why_not
        self._ahead: dict[Key, _Write] = {}
        self._deleted: dict[str, _Deletion] = {}  # by uid
        self._watched: dict[Key, Record | None] = {}  # only where the store shows something else

        self._progressed = threading.Condition()  # guards all below
        self._progress: dict[str, int] = {}  # the version that each part's watch has reached
        self._unlisted: set[str] = set()  # parts that have had no snapshot
        self._unseen: dict[Key, _Unseen] = {}
        self._running = False
        self._filled = False  # the first parts have all had a snapshot

    # The watched view.

    def watched(self, key: Key) -> Record | None:
        return self._watched[key] if key in self._watched else self.store.get(key)

    def all_watched(self, part: str = "") -> list[Record]:
        records = self.store.records(part or None)
        if not self._watched:
            return records
        kept = [record for record in records if record.key not in self._watched]
        return kept + [r for r in self._watched.values() if r and part in ("", r.namespace)]

    def apply(
        self, part: str, key: Key, record: Record | None, resource_version: str
    ) -> Record | None:
        """Take in one watch event, and return the watched state that it replaces."""
        version = self._progress[part] = version_number(resource_version) or 0
        if key in self._watched or key in self._ahead or (record and record.uid in self._deleted):
            old = self.watched(key)
            if key in self._ahead and self._ahead[key].version <= version:
                del self._ahead[key]
            self._show([(key, record)])
        else:
            old = self.store.swap(key, record)
        if self._unseen:
            with self._progressed:
                if key in self._unseen and self._unseen[key].version <= version:
                    del self._unseen[key]
                self._progressed.notify_all()
        return old

    def replace(
        self, part: str, records: Iterable[Record], resource_version: str, began: float
    ) -> list[tuple[Record | None, Record | None]]:
        """Take in a snapshot that was asked for at `began`, and return each change: old, new.

        A snapshot is a consistent read, so it includes every write noted before it began. That
        holds even if versions have gone back, as they do when etcd is restored.
        """
        before = {record.key: record for record in self.all_watched(part)}
        after: dict[Key, Record | None] = {record.key: record for record in records}
        self._progress[part] = version_number(resource_version) or 0
        changes: list[tuple[Record | None, Record | None]] = []
        told = dict(before)
        for key, write in self._ahead.items():
            # Listers showed it, and it was gone before the watch could. Its owner must hear.
            shown = write.record if self._is_passed(part, key, write, began) else None
            if shown and shown.uid not in {r.uid for r in (before.get(key), after.get(key)) if r}:
                changes.append((before.get(key), shown))
                told[key] = shown
        changes += [(old, None) for key, old in told.items() if key not in after]
        changes += [(told.get(k), new) for k, new in after.items() if told.get(k) is not new]
        self._forget_deletions(part, began)
        self._catch_up(part, dict.fromkeys(before) | after, began)
        return changes

    def mark(self, part: str, resource_version: str) -> None:
        """The watch has delivered everything up to here."""
        self._progress[part] = version_number(resource_version) or 0
        self._catch_up(part, {}, -float("inf"))
        still_watched = {record.uid for record in self._watched.values() if record is not None}
        self._forget_deletions(part, time.monotonic() - _HIDE_DELETED_FOR, still_watched)

    def _forget_deletions(self, part: str, before: float, keep: Collection[str] = ()) -> None:
        self._deleted = {
            uid: deletion
            for uid, deletion in self._deleted.items()
            if deletion.noted_at >= before
            or uid in keep
            or part not in ("", deletion.key.namespace)
        }

    def _is_passed(self, part: str, key: Key, write: _Write | _Unseen, began: float) -> bool:
        caught_up = write.version <= self._progress[part] or write.noted_at < began
        return caught_up and part in ("", key.namespace)

    def _catch_up(self, part: str, watched: dict[Key, Record | None], began: float) -> None:
        for key in [k for k, w in self._ahead.items() if self._is_passed(part, k, w, began)]:
            del self._ahead[key]
            watched.setdefault(key, self.watched(key))
        self._show(watched.items())
        with self._progressed:
            self._unseen = {
                k: w for k, w in self._unseen.items() if not self._is_passed(part, k, w, began)
            }
            self._unlisted.discard(part)
            self._progressed.notify_all()

    def _show(self, watched: Iterable[tuple[Key, Record | None]]) -> None:
        """Set the watched state of some keys, and work out what listers see there."""
        changes = []
        for key, record in watched:
            shown = self._ahead[key].record if key in self._ahead else record
            if shown is not None and shown.uid in self._deleted:
                shown = None
            if shown is record:
                self._watched.pop(key, None)
            else:
                self._watched[key] = record
            if shown is not self.store.get(key):
                changes.append((key, shown))
        self.store.write(changes)

    # Our own writes.

    def is_behind(self, key: Key, version: int) -> bool:
        """Whether a write at this version is news here."""
        progress = self._progress.get("", self._progress.get(key.namespace))
        if progress is None:  # not a namespace of ours
            return False
        return version > max(progress, self._ahead[key].version if key in self._ahead else 0)

    def lay_over(self, key: Key, record: Record | None, version: int) -> None:
        self._ahead[key] = _Write(version, record, time.monotonic())
        self._show([(key, self.watched(key))])
        if self._unseen:
            self._wake()

    def expect(self, key: Key, version: int, uid: str, *, selected: bool) -> None:
        with self._progressed:
            if key not in self._unseen or self._unseen[key].version < version:
                self._unseen[key] = _Unseen(version, uid, selected, time.monotonic())

    def uids(self, key: Key) -> list[str]:
        return [record.uid for record in (self.watched(key), self.store.get(key)) if record]

    def hide(self, key: Key, uids: Collection[str]) -> None:
        if "" in self._progress or key.namespace in self._progress:
            self._deleted.update(
                dict.fromkeys(filter(None, uids), _Deletion(key, time.monotonic()))
            )
            self._show([(key, self.watched(key))])
            if self._unseen:
                self._wake()

    # Parts, and whether a reader may go ahead.

    def hold(self, parts: Iterable[str]) -> None:
        """These are about to be added or removed. Until then, readers of them wait."""
        with self._progressed:
            self._unlisted.update(parts)

    def add_part(self, part: str) -> None:
        with self._progressed:
            self._progress[part] = 0
            self._unlisted.add(part)

    def remove_part(self, part: str) -> list[tuple[Record | None, Record | None]]:
        changes = self.replace(part, (), "", float("inf"))
        with self._progressed:
            del self._progress[part]
        return changes

    def set_running(self, running: bool) -> None:
        with self._progressed:
            self._running = running
            self._progressed.notify_all()

    def becomes_filled(self) -> bool:
        """True once: when no part is left waiting for its first snapshot."""
        with self._progressed:
            if self._filled or self._unlisted or not self._running:
                return False
            self._filled = True
            self._progressed.notify_all()
            return True

    def require_fresh(self, namespace: str | None = None, name: str | None = None) -> None:
        """Return when the store can be trusted about these objects, or raise StaleCache."""
        if self._filled and not self._unlisted and not self._unseen:
            return
        stop = Stop.current()
        deadline = time.monotonic() + self._read_timeout
        with stop.on_set(self._wake), self._progressed:
            while (obstacle := self._obstacle(namespace, name)) is not None:
                if stop.is_set():
                    raise Stopped("stopped while waiting for a cache")
                if not self._running or not self._progressed.wait(deadline - time.monotonic()):
                    break
        if obstacle is not None:
            raise StaleCache(f"{obstacle}: {self._why_not()}")

    def _obstacle(self, namespace: str | None, name: str | None) -> str | None:
        # A namespace that joins later holds up only the reads that name it, and the reconciles
        # of its own keys: an index of children must not look empty to their parent.
        concerned = namespace or getattr(scope_of(current_stop.get()).key, "namespace", None)
        if not self._filled or concerned in self._unlisted:
            return "the cache has not been filled yet"
        for key, unseen in self._unseen.items():
            if namespace in (None, key.namespace) and name in (None, key.name):
                shown = self.store.get(key)
                if shown is None:
                    overtaken = key in self._ahead and self._ahead[key].version >= unseen.version
                    behind = unseen.selected and not overtaken and unseen.uid not in self._deleted
                else:
                    behind = (version_number(shown.resource_version) or 0) < unseen.version
                if behind:
                    return f"the cache has not caught up with this process's write to {key}"
        return None

    def _wake(self) -> None:
        with self._progressed:
            self._progressed.notify_all()
