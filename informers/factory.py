"""Hands out informers, so that equal requests share one watch and one cache."""

import functools
import threading
from collections import Counter
from collections.abc import Collection, Iterable
from typing import Self

from ..client import Client
from ..client.reader import IDLE_TIMEOUT, PAGE_SIZE
from ..machinery.fields import Fields, FieldSelector
from ..machinery.keys import Key, Kind, group_kind, require_kind
from ..machinery.metrics import Sample, export
from ..machinery.records import Record
from ..machinery.selectors import LabelSelector, Selector
from ..machinery.stop import Stop, current_stop, derive
from .errors import InformerClosed
from .informer import Informer
from .namespaces import NamespaceSet, checked
from .query import Query, Transform
from .reflector import Tuning
from .shared import SharedInformer
from .status import InformerStatus, samples_of
from .syncing import SYNC_TIMEOUT, Patience


class InformerFactory:
    """Owns informers and their threads. As a context manager, it starts and stops them.

    `fresh_reads`: listers show the writes made through `client` as soon as those return.
    `read_timeout`: how long a lister waits for a cache that is behind, before StaleCache.
    `idle_timeout`: the silence after which a watch is taken for dead and reopened.
    `max_backoff`: the pause between failed attempts grows to between this and twice this.
    """

    def __init__(
        self,
        client: Client,
        *,
        fresh_reads: bool = True,
        read_timeout: float = 5.0,
        idle_timeout: float = IDLE_TIMEOUT,
        max_backoff: float = 30.0,
        page_size: int = PAGE_SIZE,
    ) -> None:
        if min(idle_timeout, max_backoff, page_size) <= 0 or read_timeout < 0:
            raise ValueError(
                "idle_timeout, max_backoff and page_size must be above 0, "
                "and read_timeout cannot be negative"
            )
        self._client, self._fresh_reads, self._read_timeout = client, fresh_reads, read_timeout
        self._tuning = Tuning(page_size, idle_timeout, max_backoff)
        self._writes = _WriteRouter()
        self._lock = threading.Lock()  # guards all below
        self._informers: dict[Query, SharedInformer] = {}
        self._users = Counter[SharedInformer]()
        self._started = self._stopped = False
        export(self._samples, client._registry)

    def get(
        self,
        kind: Kind,
        *,
        namespace: str | Iterable[str] | None = None,
        label_selector: Selector = "",
        field_selector: Fields = "",
        metadata_only: bool = False,
        transform: Transform | None = None,
        optional: bool = False,
        essential: bool = True,
    ) -> Informer:
        """Return an informer, which starts at once if the factory is running.

        `namespace` is one, several or a `NamespaceSet`; by default all. Selectors are applied by
        the server. `transform` trims each object before it is stored. An `optional` informer
        counts as synced and empty while its kind is not served, and starts when it is.
        One that no user calls `essential` holds up neither `wait_for_sync` nor readiness.
        """
        require_kind(kind)
        namespaces: frozenset[str] | NamespaceSet | None = None
        if isinstance(namespace, NamespaceSet):
            namespaces = namespace
        elif namespace is not None and namespace != "":
            namespaces = checked(namespace)
        labels, fields = LabelSelector.parse(label_selector), FieldSelector.parse(field_selector)
        query = Query(kind, namespaces, labels, fields, metadata_only, transform, optional)
        with self._lock:
            if self._stopped:
                raise InformerClosed("this InformerFactory has been stopped: make a new one")
            if (shared := self._informers.get(query)) is None:
                shared = self._informers[query] = self._build(query)
                self._writes.route_to(self._informers.values())
            self._users[shared] += 1
            shared.essential_users += essential
            running = self._started
        if running:
            shared.start()
        return Informer(shared, functools.partial(self._release, essential=essential))

    def start(self) -> None:
        """Start every informer, now and from now on. Repeatable."""
        with self._lock:
            if self._stopped:
                raise InformerClosed("this InformerFactory has been stopped: make a new one")
            if self._fresh_reads and not self._started:
                self._client._observers.add(self._writes)
            self._started = True
        for shared in self._all():
            shared.start()

    def wait_for_sync(
        self, timeout: float | None = SYNC_TIMEOUT, *, stop: Stop | None = None
    ) -> bool:
        """Wait until every essential informer got so far has its first list.

        Returns False if the factory or `stop` is stopped first. Raises SyncTimeout, naming each
        informer that is not ready and the server's last answer to it.
        """
        return self._await_sync(Patience(timeout), stop or current_stop.get())

    def stop(self) -> None:
        """End every watch and handler, and wait for them. Listers keep their last state."""
        with self._lock:
            self._stopped = True
        self._client._observers.remove(self._writes)
        informers = self._all()
        for shared in informers:
            shared.stop()
        for shared in informers:
            shared.join()

    def status(self) -> list[InformerStatus]:
        """Say how fresh and how large each cache is."""
        return [shared.status() for shared in self._all()]

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop()

    def _await_sync(self, patience: Patience, stop: Stop | None) -> bool:
        informers = [shared for shared in self._all() if shared.essential_users]
        for shared in informers:
            if not derive(shared.synced, shared.stopped, stop).wait(patience.left()):
                late = [s for s in informers if not derive(s.synced, s.stopped).is_set()]
                raise patience.exhausted("; ".join(s.why_not_fresh() for s in late or [shared]))
            if not shared.synced.is_set() and (self._stopped or not shared.stopped.is_set()):
                return False
        return True

    def _build(self, query: Query) -> SharedInformer:
        return SharedInformer(self._client, query, self._tuning, self._read_timeout)

    def _all(self) -> list[SharedInformer]:
        with self._lock:
            return list(self._informers.values())

    def _release(self, shared: SharedInformer, *, essential: bool) -> None:
        with self._lock:
            shared.essential_users -= essential
            self._users[shared] -= 1
            if self._users[shared]:
                return
            del self._users[shared], self._informers[shared.query]
            self._writes.route_to(self._informers.values())
        shared.stop()
        shared.join()

    def _samples(self) -> Iterable[Sample]:
        running = [status for status in self.status() if status.state != "stopped"]
        return [sample for status in running for sample in samples_of(status)]


class _WriteRouter:
    """A `WriteObserver` that tells each write to the informers of its kind, in any version."""

    def __init__(self) -> None:
        self._routes: dict[tuple[str, str], list[SharedInformer]] = {}  # replaced whole

    def route_to(self, informers: Iterable[SharedInformer]) -> None:
        routes: dict[tuple[str, str], list[SharedInformer]] = {}
        for shared in informers:
            routes.setdefault(group_kind(shared.query.kind), []).append(shared)
        self._routes = routes

    def _informers_of(self, kind: Kind) -> Iterable[SharedInformer]:
        return self._routes.get(group_kind(kind), ())

    def written(self, kind: Kind, key: Key, answer: Record) -> None:
        for shared in self._informers_of(kind):
            shared.written(key, answer)

    def known_uids(self, kind: Kind, key: Key) -> Collection[str]:
        return [uid for shared in self._informers_of(kind) for uid in shared.known_uids(key)]

    def deleted(self, kind: Kind, key: Key, uids: Collection[str]) -> None:
        for shared in self._informers_of(kind):
            shared.deleted(key, uids)
