"""Keeps one part of a cache equal to the server: list, then watch. Mirrors client-go's Reflector.

- No error ends it. It backs off, reports through `health`, and recovers.
- A connection that ends, breaks or falls silent is reopened from the last version, with no list.
- A snapshot is always a consistent read, so it is never older than the cache or than our own
  writes, and a replica that lags cannot refuse it for ever.
"""

import logging
import time
from dataclasses import dataclass
from typing import Literal, NamedTuple, Protocol

from ..client import (
    ApiError,
    Client,
    ConnectionFailed,
    Gone,
    ResourceVersionTooLarge,
    TooManyRequests,
    UnknownKind,
)
from ..machinery.errors import KubeloopError, Stopped, describe
from ..machinery.keys import Key
from ..machinery.objects import record_of
from ..machinery.records import Record
from ..machinery.stop import Stop
from ..machinery.threads import Task
from ..machinery.wait import Backoff, jittered
from .query import Query

log = logging.getLogger("kubeloop.informers")

_SHORT_WATCH = 1.0  # one that ends sooner, with nothing to show, counts as a failure
_STEADY_WATCH = 10.0  # one that lasts this long resets the back-off
_LOOK_FOR_KIND_EVERY = 2.0  # by discovery, which unlike a watch of CRDs needs no RBAC


@dataclass(frozen=True)
class Tuning:
    page_size: int
    idle_timeout: float
    max_backoff: float


class Health(NamedTuple):
    state: Literal["listing", "watching", "absent", "failing"] = "listing"
    failing_since: float | None = None
    last_error: str | None = None  # stays after recovery
    errors: int = 0
    lists: int = 0


class Sink(Protocol):
    """What a reflector feeds. Each call names the reflector, in case it has been retired."""

    def cached(self, key: Key) -> Record | None: ...

    def replace(
        self, source: "Reflector", records: list[Record], resource_version: str, began: float
    ) -> None: ...

    def apply(self, source: "Reflector", record: Record, deleted: bool) -> None: ...

    def mark(self, source: "Reflector", resource_version: str) -> None: ...


class Reflector:
    """Runs from construction until `stop` is set."""

    def __init__(
        self, client: Client, query: Query, part: str, sink: Sink, tuning: Tuning, stop: Stop
    ) -> None:
        self.part, self.stop = part, stop
        self.retired = False  # its part has left the cache; the sink's lock guards this
        # Only its own thread writes these four, and whole, so that others may read them.
        self.health = Health()
        self.last_contact: float | None = None
        self.has_listed = False
        self.namespaced: bool | None = None  # the kind's scope, once it is known
        self._client = client.bound(stop)
        self._query, self._sink, self._tuning = query, sink, tuning
        self._name = f"{query.kind} in {part}" if part else str(query)
        self._version: str | None = None  # where to watch from; None when a snapshot is needed
        self._backoff = Backoff(base=min(0.8, tuning.max_backoff), cap=tuning.max_backoff)
        self._retried_at_once = False  # since the last steady watch
        self._logged: str | None = None
        self.task = Task(f"reflector-{query.kind.kind}" + f"-{part}" * bool(part), self._run)

    def _run(self) -> None:
        while not self.stop.is_set():
            try:
                if self._version is None:
                    self._list()
                self._watch()
            except Stopped:
                return
            except Exception as error:
                self.stop.wait(self._recover_from(error))

    def _list(self) -> None:
        self.namespaced = self._client.resource(self._query.kind).namespaced
        if self.part and not self.namespaced:
            raise KubeloopError(f"{self._query.kind} is cluster-scoped: leave out the namespace")
        try:
            self._snapshot(self._tuning.page_size)
        except Gone:  # the snapshot expired between two pages, which one page cannot do
            self._snapshot(None)

    def _snapshot(self, page_size: int | None) -> None:
        query, records, version, began = self._query, [], "", time.monotonic()
        for page in self._client.pages(
            query.kind,
            namespace=self.part,
            label_selector=query.labels,
            field_selector=query.fields,
            metadata_only=query.metadata_only,
            page_size=page_size,
        ):
            self.last_contact, version = time.monotonic(), page.resource_version
            for record in map(record_of, page):
                # Keeping the record that is cached spares a second copy of everything unchanged.
                known = self._sink.cached(record.key) if self.has_listed else None
                records.append(known if known and _same(known, record) else query.shape(record))
        self.health = self.health._replace(lists=self.health.lists + 1)
        self._sink.replace(self, records, version, began)
        self._version, self.has_listed = version, True

    def _watch(self) -> None:
        """Follow one watch to its end. Returns if that was routine, and raises otherwise."""
        query, sink, before, first_version = self._query, self._sink, self.health, self._version
        with self._client.watch(
            query.kind,
            namespace=self.part,
            label_selector=query.labels,
            field_selector=query.fields,
            metadata_only=query.metadata_only,
            resource_version=self._version,
            idle_timeout=self._tuning.idle_timeout,
        ) as events:
            opened = self.last_contact = time.monotonic()
            self.health = before._replace(state="watching", failing_since=None)
            if before.failing_since is not None:
                log.info("watching %s again after %.0fs", self._name, opened - before.failing_since)
            try:
                for change, obj in events:
                    self.last_contact, record = time.monotonic(), record_of(obj)
                    if change != "BOOKMARK":
                        record = record if query.transform is None else query.shape(record)
                        sink.apply(self, record, change == "DELETED")
                    elif record.resource_version:
                        sink.mark(self, record.resource_version)
                    self._version = record.resource_version or self._version
                if not self._got_somewhere(opened, first_version):
                    raise ConnectionFailed("the server ended the watch as soon as it had begun")
                sink.mark(self, self._version or "")
            except ApiError as error:
                if not self._got_somewhere(opened, first_version):
                    self.health = before  # opening it was no recovery after all
                    raise
                if not isinstance(error, ConnectionFailed):
                    raise
                log.debug("reopening the watch of %s: %s", self._name, error)

    def _got_somewhere(self, opened: float, first_version: str | None) -> bool:
        lasted = time.monotonic() - opened
        moved = self._version != first_version
        if moved or lasted >= _STEADY_WATCH:
            self._backoff.reset()
            self._retried_at_once, self._logged = False, None
        return moved or lasted >= min(_SHORT_WATCH, self._tuning.idle_timeout)

    def _recover_from(self, error: Exception) -> float:
        """Decide whether to list again, and return how long to wait first."""
        if not isinstance(error, ConnectionFailed | TooManyRequests):
            self._version = None
        if isinstance(error, UnknownKind) and self._query.optional:
            return self._do_without_kind()
        if isinstance(error, Gone | ResourceVersionTooLarge) and not self._retried_at_once:
            log.debug("listing %s again: %s", self._name, error)
            self._retried_at_once = True
            return jittered(0.05, 1)

        said, health = describe(error), self.health
        since = time.monotonic() if health.failing_since is None else health.failing_since
        self.health = Health("failing", since, said, health.errors + 1, health.lists)
        if said != self._logged:
            self._logged = said
            unforeseen = not isinstance(error, KubeloopError)
            log.warning("cannot watch %s, will retry: %s", self._name, said, exc_info=unforeseen)
        return self._backoff.step()

    def _do_without_kind(self) -> float:
        self.last_contact = time.monotonic()
        if self.health.state != "absent":
            log.info("%s is not served; its watch will start when it is", self._query.kind)
            self.health = self.health._replace(state="absent", failing_since=None)
            self._sink.replace(self, [], "", self.last_contact)
            self.has_listed, self._retried_at_once = True, False
            self._backoff.reset()
        return jittered(min(_LOOK_FOR_KIND_EVERY, self._tuning.max_backoff), 1)


def _same(a: Record, b: Record) -> bool:
    return bool(a.resource_version) and (a.uid, a.resource_version) == (b.uid, b.resource_version)
