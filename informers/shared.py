"""One cache, its reflectors and its handlers. Mirrors client-go's SharedIndexInformer.

- The cache is written before handlers are told, so it is at least as new as their event.
- Each handler sees, for each object, one add, any updates and one delete, in the server's order.
  An object that was replaced under its old name is a delete and then an add.
- Nothing orders one handler against another, or one informer against another.
"""

import logging
import threading
import time
from collections import Counter
from collections.abc import Collection, Iterable, Iterator

from ..client import Client
from ..machinery.keys import Key
from ..machinery.records import Record, metadata_of, version_number
from ..machinery.stop import Stop
from ..machinery.threads import Task
from .cache import Cache
from .errors import InformerClosed
from .handlers import Callbacks, Change, Delivery
from .namespaces import NamespaceSet
from .query import Query
from .reflector import Reflector, Tuning
from .status import InformerStatus, State
from .store import IndexFunction

log = logging.getLogger("kubeloop.informers")

_PATIENCE_AT_STOP = 5.0
_WORST_FIRST: tuple[State, ...] = ("failing", "listing", "absent", "watching")


class SharedInformer:
    def __init__(self, client: Client, query: Query, tuning: Tuning, read_timeout: float) -> None:
        self.query, self.name = query, str(query)
        self.cache = Cache(read_timeout, self.why_not_fresh)
        self.synced, self.stopped = Stop(), Stop()
        self.essential_users = 0  # the factory's lock guards it
        self._client, self._tuning = client, tuning
        # Held from each change of the cache until it is queued for every handler. The collections
        # below are replaced whole, so that status() needs no lock and a busy cache cannot block it.
        self._lock = threading.RLock()
        self._started = False
        self._reflectors: dict[str, Reflector] = {}
        self._deliveries: tuple[Delivery, ...] = ()
        self._retired: list[Task] = []  # told to end, and still to be joined
        self._past = Counter[str]()  # of namespaces that have left, so that no count goes down

    # Life cycle.

    def start(self) -> None:
        with self._lock:
            if self._started or self.stopped.is_set():
                return
            self._started = True
            self.cache.set_running(True)
            for delivery in self._deliveries:
                delivery.start()
        namespaces = self.query.namespaces
        if isinstance(namespaces, NamespaceSet):
            namespaces._follow(self._set_parts, self.cache.hold)
        else:
            self._set_parts(frozenset([""]) if namespaces is None else namespaces)

    def stop(self) -> None:
        """Tell every thread to end. `join` waits for them."""
        self.stopped.set()
        if isinstance(self.query.namespaces, NamespaceSet):
            self.query.namespaces._unfollow(self._set_parts)
        with self._lock:
            self.cache.set_running(False)
            for delivery in self._deliveries:
                self.remove_handler(delivery)

    def join(self) -> None:
        deadline = time.monotonic() + _PATIENCE_AT_STOP
        for task in [*self._retired, *(r.task for r in self._reflectors.values())]:
            if not task.is_current() and not task.join(deadline - time.monotonic()):
                log.warning("%s has not ended; leaving it behind at:\n%s", task.name, task.stack())

    def _set_parts(self, parts: frozenset[str]) -> None:
        with self._lock:
            if self.stopped.is_set():
                return
            reflectors = dict(self._reflectors)
            for part in reflectors.keys() - parts:
                leaving = reflectors.pop(part)
                leaving.retired = True
                leaving.stop.set()
                self._retire(leaving.task)
                self._past.update(errors=leaving.health.errors, lists=leaving.health.lists)
                self._announce(self.cache.remove_part(part), initial=False)
            for part in parts - reflectors.keys():
                self.cache.add_part(part)
                reflectors[part] = Reflector(
                    self._client, self.query, part, self, self._tuning, self.stopped.child()
                )
            self._reflectors = reflectors
            self._note_if_synced()

    def _retire(self, task: Task) -> None:
        self._retired = [*filter(Task.is_alive, self._retired), task]

    # Handlers and indexes.

    def add_handler(self, name: str, callbacks: Callbacks, resync: float | None) -> Delivery:
        delivery = Delivery(name, self.name, callbacks, resync, self._replay)
        with self._lock:
            if self.stopped.is_set():
                raise InformerClosed(f"the informer for {self.name} has stopped")
            delivery.push_all((None, record, True) for record in self.cache.all_watched())
            if self.synced.is_set():
                delivery.end_of_first_list()
            if self._started:
                delivery.start()
            self._deliveries += (delivery,)
        return delivery

    def remove_handler(self, delivery: Delivery) -> None:
        with self._lock:
            if delivery in self._deliveries:
                self._deliveries = tuple(d for d in self._deliveries if d is not delivery)
                delivery.close()
                if delivery.task is not None:
                    self._retire(delivery.task)

    def add_index(self, name: str, function: IndexFunction) -> None:
        with self._lock:
            self.cache.store.add_index(name, function)

    def _replay(self, delivery: Delivery) -> None:
        with self._lock:
            delivery.push_all((record, record, False) for record in self.cache.all_watched())
            delivery.end_of_replay()

    # What the reflectors call.

    def cached(self, key: Key) -> Record | None:
        with self._lock:
            return self.cache.watched(key)

    def replace(
        self, source: Reflector, records: list[Record], resource_version: str, began: float
    ) -> None:
        with self._lock:
            if not source.retired:
                changes = self.cache.replace(source.part, records, resource_version, began)
                self._announce(changes, initial=not source.has_listed)
                self._note_if_synced()

    def apply(self, source: Reflector, record: Record, deleted: bool) -> None:
        with self._lock:
            if source.retired:
                return
            new = None if deleted else record
            old = self.cache.apply(source.part, record.key, new, record.resource_version)
            changes: Iterable[Change]
            if old is not None and old.uid == record.uid:
                changes = ((record, None, False) if deleted else (old, record, False),)
            else:
                changes = _changes([(old, new)], initial=False)
            for change in changes:
                for delivery in self._deliveries:
                    delivery.push(change)

    def mark(self, source: Reflector, resource_version: str) -> None:
        with self._lock:
            if not source.retired:
                self.cache.mark(source.part, resource_version)

    def _announce(self, pairs: list[tuple[Record | None, Record | None]], *, initial: bool) -> None:
        if self._deliveries:
            changes = list(_changes(pairs, initial=initial))
            for delivery in self._deliveries:
                delivery.push_all(changes)

    def _note_if_synced(self) -> None:
        if self.cache.becomes_filled():
            self.synced.set()
            for delivery in self._deliveries:
                delivery.end_of_first_list()

    # What the client's writes call.

    def written(self, key: Key, answer: Record) -> None:
        query, version = self.query, version_number(answer.resource_version)
        with self._lock:
            if version is None or not self.cache.is_behind(key, version):
                return
            if answer.kind != query.kind:
                whole = answer.kind.kind == query.kind.kind  # and so of another version
                selected = whole and query.selects(answer)
                self.cache.expect(key, version, answer.uid, selected=selected)
            elif query.selects(answer):
                record = metadata_of(answer) if query.metadata_only else answer
                self.cache.lay_over(key, query.shape(record), version)
            else:
                self.cache.lay_over(key, None, version)

    def known_uids(self, key: Key) -> list[str]:
        with self._lock:
            return self.cache.uids(key)

    def deleted(self, key: Key, uids: Collection[str]) -> None:
        with self._lock:
            self.cache.hide(key, uids)

    # Reporting.

    def status(self) -> InformerStatus:
        now, reflectors, deliveries = time.monotonic(), self._reflectors.values(), self._deliveries
        healths = sorted((r.health for r in reflectors), key=lambda h: _WORST_FIRST.index(h.state))
        tasks = [r.task for r in reflectors] + [d.task for d in deliveries if d.task]
        crashes = [f"{task.name} died of {task.crash!r}" for task in tasks if task.crash]
        state: State = healths[0].state if healths else "watching"
        if self.stopped.is_set() or not self._started:
            state = "stopped" if self.stopped.is_set() else "new"
        elif crashes:
            state = "dead"
        contacts = [r.last_contact for r in reflectors if r.last_contact is not None]
        failures = [h.failing_since for h in healths if h.failing_since is not None]
        backlogs = Counter[str]()
        for delivery in deliveries:
            backlogs[delivery.name] += delivery.backlog()
        objects, size = self.cache.store.size()
        return InformerStatus(
            name=self.name,
            state=state,
            essential=self.essential_users > 0,
            synced=self.synced.is_set(),
            seconds_since_contact=max(now - min(contacts), 0.0) if contacts else None,
            failing_seconds=max(now - min(failures), 0.0) if failures else None,
            last_error=next(filter(None, [*crashes, *(h.last_error for h in healths)]), None),
            errors=self._past["errors"] + sum(h.errors for h in healths),
            lists=self._past["lists"] + sum(h.lists for h in healths),
            objects=objects,
            bytes=size,
            backlogs=dict(backlogs),
        )

    def is_namespaced(self) -> bool | None:
        """The kind's scope, or None until the server has said."""
        scopes = (reflector.namespaced for reflector in self._reflectors.values())
        return next((scope for scope in scopes if scope is not None), None)

    def why_not_fresh(self) -> str:
        status = self.status()
        said = {
            "new": "has not been started: call start() on its factory, or run() on its manager",
            "stopped": "has stopped",
            "listing": "is still listing",
            "watching": "is watching",
            "absent": "is waiting for its kind",
        }.get(status.state, f"is failing: {status.last_error}")
        return f"the informer for {self.name} {said}"


def _changes(
    pairs: Iterable[tuple[Record | None, Record | None]], *, initial: bool
) -> Iterator[Change]:
    """Changes that were inferred by comparing states, not read from a watch."""
    for old, new in pairs:
        if old is not None and new is not None and old.uid == new.uid:
            yield old, new, False
            continue
        if old is not None:
            yield old, None, True
        if new is not None:
            yield None, new, initial
