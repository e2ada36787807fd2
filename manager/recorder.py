"""Writes `events.k8s.io/v1` Events in the background. Mirrors client-go's tools/events.

Recording never blocks or raises. What is waiting is bounded, separately for Normal and Warning.
What is waiting at the end is flushed for a bounded time. Every occurrence that is lost is counted.
"""

import logging
import math
import threading
import time
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

from ..client import AlreadyExists, ApiError, Client, NamespaceTerminating, NotFound
from ..machinery.clock import timestamp
from ..machinery.errors import Stopped
from ..machinery.keys import Key, Kind
from ..machinery.metrics import Family, Sample
from ..machinery.objects import Object
from ..machinery.selectors import LabelSelector, SelectorError
from ..machinery.stop import Stop
from ..machinery.threads import Task
from ..workqueue import DelayingQueue, ShutDown
from .folding import Folder, Reference, Series, Topic

log = logging.getLogger("kubeloop.manager")

_EVENT = Kind("events.k8s.io/v1", "Event")
_TYPES = ("Normal", "Warning")
_MAX_TRIES = 12
_FLUSH_FOR = 2.0
_LONGEST_PAUSE = 300.0

_DROPPED = Family("kubeloop_events_dropped", "counter", "Occurrences that no Event records.")
_WAITING = Family("kubeloop_events_queued", "gauge", "Events waiting to be written.")
_DROP_REASONS = ("queue_full", "rate_limited", "rejected", "unreachable", "stopped")


@dataclass(frozen=True, kw_only=True)
class EventOptions:
    """How a manager writes Events."""

    max_queued: int = 1000
    """How many of each type may wait to be written. Further ones are dropped."""
    workers: int = 1
    """How many are written at once."""
    qps: float | None = None
    """Writes a second, counted apart from the client's. By default as many as it may make."""
    burst: int | None = None
    """Writes let through at once under `qps`. Twice `qps` by default."""
    limit_per_object: bool = True
    """Whether an object gets only 25 new Events of a type, and then one every five minutes."""

    def __post_init__(self) -> None:
        if self.max_queued < 0:
            raise ValueError("max_queued cannot be negative")
        rate_fits = self.qps is None or 0 < self.qps < math.inf
        if self.workers < 1 or not rate_fits or (self.burst is not None and self.burst < 1):
            raise ValueError(
                "Events need at least 1 worker, a finite qps above 0 and a burst of 1 or more"
            )


class EventSink:
    """Shared by a manager's recorders. Its writes belong to no leadership term."""

    def __init__(self, client: Client, options: EventOptions) -> None:
        if options.qps is not None:
            client = client.fork(qps=options.qps, burst=options.burst or math.ceil(2 * options.qps))
        self._client, self._max_queued = client.fork(timeout=10, tracer=None), options.max_queued
        self._queue = DelayingQueue[Series]()
        self._stop = Stop()
        self._complaint = ""
        self._workers = options.workers
        self.tasks: list[Task] = []
        self._lock = threading.Lock()  # guards all below, and every Series
        self._folder = Folder(limit_per_object=options.limit_per_object)
        self._behind: dict[str, set[Series]] = {type: set() for type in _TYPES}
        self._dropped = Counter[tuple[str, str]]()
        self._closed = False

    def record(self, topic: Topic, note: str, resource_version: str) -> None:
        with self._lock:
            behind = self._behind[topic.type]
            series = (
                None if self._closed else self._folder.series_for(topic, note, resource_version)
            )
            if series is None:
                self._dropped[topic.type, "stopped" if self._closed else "rate_limited"] += 1
            elif series not in behind and len(behind) >= self._max_queued:
                self._dropped[topic.type, "queue_full"] += 1
            else:
                series.count += 1
                series.last_seen = timestamp(microseconds=True)
                if series not in behind:
                    behind.add(series)
                    self._schedule(series)

    def start(self) -> None:
        self.tasks = [Task("events", self._run) for _ in range(self._workers)]

    def close(self) -> None:
        with self._lock:
            self._closed = True
            for behind in self._behind.values():
                for series in behind:
                    self._queue.add(series, low_priority=series.type == "Normal")
        self._queue.shut_down_with_drain(_FLUSH_FOR)
        self._stop.set()
        for task in self.tasks:
            task.join()
        self._client.close()
        with self._lock:
            lost = [series for behind in self._behind.values() for series in behind]
            for series in lost:
                self._give_up(series, "stopped")
        if lost:
            log.warning("%d Events were not written before the stop", len(lost))

    def dropped(self) -> int:
        with self._lock:
            return self._dropped.total()

    def samples(self) -> Iterable[Sample]:
        with self._lock:
            return [
                *((_WAITING, {"type": type}, len(self._behind[type])) for type in _TYPES),
                *(
                    (_DROPPED, {"type": type, "reason": reason}, self._dropped[type, reason])
                    for type in _TYPES
                    for reason in _DROP_REASONS
                ),
            ]

    def _schedule(self, series: Series) -> None:
        delay = series.due - time.monotonic()
        self._queue.add_after(series, delay, low_priority=series.type == "Normal")

    def _give_up(self, series: Series, reason: str) -> None:
        self._dropped[series.type, reason] += series.count - series.written
        series.written, series.failures = series.count, 0
        self._behind[series.type].discard(series)

    def _run(self) -> None:
        client = self._client.bound(self._stop)
        try:
            while True:
                series = self._queue.get(stop=self._stop)
                try:
                    self._catch_up(client, series)
                finally:
                    self._queue.done(series)
        except (ShutDown, Stopped):
            return

    def _catch_up(self, client: Client, series: Series) -> None:
        with self._lock:
            count, last_seen = series.count, series.last_seen
            if count == series.written:
                return
        try:
            _write(client, series, count, last_seen)
        except (ApiError, ValueError) as error:
            self._failed(series, error)
            return
        with self._lock:
            series.written, series.failures = count, 0
            series.pause = min(2 * series.pause or 1.0, _LONGEST_PAUSE)
            series.due = time.monotonic() + series.pause
            if series.count == count:
                self._behind[series.type].discard(series)
            else:
                self._schedule(series)

    def _failed(self, series: Series, error: Exception) -> None:
        transient = isinstance(error, ApiError) and error.transient
        with self._lock:
            series.failures += 1
            series.due = time.monotonic() + min(0.25 * 2**series.failures, 10.0)
            if transient and series.failures < _MAX_TRIES:
                self._schedule(series)
                return
            self._give_up(series, "unreachable" if transient else "rejected")
        # One line for each kind of trouble. A namespace that is going takes its Events anyway.
        complaint = type(error).__name__
        if complaint != self._complaint and not isinstance(error, NamespaceTerminating | NotFound):
            self._complaint = complaint
            log.warning("dropped the Event %s: %s", series.event["metadata"]["name"], error)


def _write(client: Client, series: Series, count: int, last_seen: str) -> None:
    repeats = {"series": {"count": count, "lastObservedTime": last_seen}} if count > 1 else {}
    for _ in range(2):
        try:
            if not series.exists:
                client.create(series.event | repeats)
            elif repeats:
                client.patch(_EVENT, Key(**series.event["metadata"]), repeats)
            series.exists = True
            return
        except AlreadyExists:  # an earlier try landed, though its answer was lost
            series.exists = True
        except NotFound:
            if not series.exists:
                raise
            series.exists = False  # the server expires Events, by default after an hour


class EventRecorder:
    """A `Recorder` that reports as one component."""

    def __init__(self, sink: EventSink, name: str) -> None:
        try:
            LabelSelector.parse({name: ""})  # the server holds both to the same rule
        except SelectorError:
            raise ValueError(
                f"{name!r} cannot name a recorder: use a name like widgets or example.com/widgets"
            ) from None
        self._sink, self._name = sink, name

    def normal(
        self,
        obj: Object,
        reason: str,
        note: str,
        *,
        action: str = "Reconcile",
        related: Object | None = None,
    ) -> None:
        self._record("Normal", obj, reason, note, action, related)

    def warning(
        self,
        obj: Object,
        reason: str,
        note: str,
        *,
        action: str = "Reconcile",
        related: Object | None = None,
    ) -> None:
        self._record("Warning", obj, reason, note, action, related)

    def _record(
        self, type: str, obj: Object, reason: str, note: str, action: str, related: Object | None
    ) -> None:
        try:
            other = None if related is None else Reference.to(related)
            topic = Topic(self._name, type, Reference.to(obj), reason, action, other)
            self._sink.record(topic, str(note), obj.resource_version)
        except Exception:
            log.exception("cannot record the Event %s", reason)
