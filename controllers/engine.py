"""Everything behind a `Controller`, kept apart so that a subclass's names cannot collide."""

import threading
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Generic

from prometheus_client import REGISTRY, CollectorRegistry

from ..informers import Informer, SyncTimeout
from ..informers.syncing import Patience
from ..machinery.metrics import Sample, export
from ..machinery.objects import Object
from ..machinery.stop import Stop, scope_of
from ..workqueue import RateLimiter
from ..workqueue.queue import K
from .agenda import Agenda, Job
from .metrics import ControllerMetrics
from .pool import Limits, Pool
from .predicates import Predicate
from .request import Request, Requeue
from .sources import Source
from .worker import Reconciler


@dataclass(frozen=True, kw_only=True)
class Report(Generic[K]):
    """What `run_until_idle` left undone."""

    failed: Mapping[K, BaseException]
    """The keys whose last run raised, with the error."""
    unfinished: frozenset[K]
    """The keys that were still waiting, or were cut short, when it was stopped."""
    stopped: bool
    """Whether it was stopped before it became idle."""

    @property
    def ok(self) -> bool:
        """Whether every key ran and succeeded."""
        return not (self.failed or self.unfinished or self.stopped)


class Engine(Generic[K]):
    def __init__(
        self,
        name: str,
        limits: Limits,
        limiter: RateLimiter,
        max_retries: int | None,
        sync_timeout: float,
        registry: CollectorRegistry | None,
    ) -> None:
        self.name = name
        self.agenda = Agenda[K](name, limiter, self._on_idle)
        self._limits, self._sync_timeout, self._registry = limits, sync_timeout, registry
        self._metrics = ControllerMetrics(name, limits.workers)
        self._reconciler = Reconciler(name, self.agenda, self._metrics, max_retries)
        self._waiting_for_idle: Pool[K] | None = None
        self._lock = threading.Lock()  # guards the three fields below
        self._sources: list[Source[K]] = []
        self._listening = False
        self._state = "stopped"

    def add_source(
        self,
        informers: tuple[Informer, ...],
        keys: Callable[[Object], Iterable[K] | K | None],
        when: Predicate | None,
        resync: float | None,
    ) -> Source[K]:
        source = Source(self.name, self.agenda, informers, keys, when, resync, self._remove)
        with self._lock:
            self._sources.append(source)
            if self._listening:
                source._attach()
        return source

    def run(
        self, reconcile: Callable[[Request[K]], Requeue | None], stop: Stop, *, until_idle: bool
    ) -> Report[K]:
        with self._lock:
            if self._state != "stopped":
                raise RuntimeError(f"the controller {self.name} is already running")
            self._state = "syncing"
        failed: dict[K, BaseException] = {}  # each key is written only by the worker that holds it

        def report(key: K, error: BaseException | None) -> None:
            if error is None:
                failed.pop(key, None)
            elif until_idle:
                failed[key] = error

        def work(job: Job[K], job_stop: Stop, aborted: Callable[[], bool]) -> None:
            self._reconciler.run(reconcile, job, job_stop, aborted, report)

        try:
            export(self._samples, self._registry or scope_of(stop).registry or REGISTRY)
            synced = self._listen(stop)
            if synced:
                pool = Pool(self.name, self.agenda, self._metrics, self._limits, stop, work)
                self._waiting_for_idle = pool if until_idle else None
                self._state = "running"
                pool.run(until_idle=until_idle)
        finally:
            self._waiting_for_idle = None
            with self._lock:
                for source in self._sources:
                    source._detach()
                self._listening, self._state = False, "stopped"
        unfinished = frozenset(self.agenda.unfinished() if stop.is_set() else ())
        return Report(failed=failed, unfinished=unfinished, stopped=not synced or bool(unfinished))

    def status(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "state": self._state,
            "workers": self._limits.workers,
            "results": self._metrics.results(),
            **self._metrics.failures(),
            **self.agenda.status(),
        }

    def _listen(self, stop: Stop) -> bool:
        """Wait for the caches, and only then for the keys: mapping one may need any cache."""
        patience = Patience(self._sync_timeout)
        try:
            for informer in [i for source in list(self._sources) for i in source._informers]:
                informer._await_sync(patience, stop)
                if stop.is_set():
                    return False
                informer._require_running()
            with self._lock:
                self._listening = True
                for source in self._sources:
                    source._attach()
            for source in list(self._sources):
                source._await_sync(patience, stop)
        except SyncTimeout as error:
            raise SyncTimeout(f"the controller {self.name} cannot start: {error}") from None
        return not stop.is_set()

    def _remove(self, source: Source[K]) -> None:
        with self._lock:
            self._sources = [other for other in self._sources if other is not source]

    def _on_idle(self) -> None:
        if (pool := self._waiting_for_idle) is not None:
            pool.wake()

    def _samples(self) -> Iterable[Sample]:
        return [*self.agenda._samples(), *self._metrics.samples(self.agenda.active())]
