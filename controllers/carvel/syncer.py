"""The loop that Apps and PackageRepositories share: fetch, template and deploy, again and again.

- An object runs when its spec or something that it refers to changes, and once every sync period.
- A failed stage is a status and a back-off, not an error of the reconcile.
- Deleting an object ends its run at once. Its finalizer goes only after `remove` has succeeded.
- A run that a crash or a lost lease cuts short is made again.
"""

import contextlib
import threading
from collections.abc import Callable, Iterable, Iterator
from typing import ClassVar

from ...client import NotFound
from ...delivery.references import Reference
from ...delivery.results import Result
from ...machinery import Key, Kind, Object, parse_duration
from .. import Controller, Request, Requeue, generation_changed, has_finalizer, remove_finalizer
from . import timer
from .context import Context
from .metrics import Count
from .references import References
from .run import Run, RunFailed
from .status import Condition, Status

# Somebody is waiting for a deletion, and what unblocks one brings no event.
_LONGEST_DELETE_PAUSE = 10.0


class Syncer(Controller[Key]):
    """Subclass it, and write the methods from `references` to `remove`."""

    finalizers: ClassVar[tuple[str, ...]]
    """The one to add, then any older ones that a deletion also removes."""
    paused_description: ClassVar[str] = "Paused"
    counts_outcomes: ClassVar[bool] = False
    """Whether it moves all five counters, or only that of attempts."""

    def __init__(self, name: str, kind: Kind, context: Context, *, workers: int = 1) -> None:
        super().__init__(name, workers=workers)
        self.kind, self.context = kind, context
        self._lock = threading.Lock()  # guards _running
        self._running: dict[str, Run] = {}  # by UID
        self.objects = context.informers.get(kind, namespace=context.namespace)
        self.objects.add_handler(
            on_update=lambda old, new: self._interrupt(new),
            on_delete=self._abandon,
            name=f"{name}-interrupts",
        )
        self.watch(self.objects, when=generation_changed)
        self._references = References(self, self.references, context)

    def references(self, obj: Object) -> Iterable[Reference]:
        """The Secrets and ConfigMaps whose change calls for a run."""
        raise NotImplementedError

    def sync_period(self, given: float | None) -> float:
        """The seconds between runs, for this `spec.syncPeriod`."""
        raise NotImplementedError

    def sync(self, run: Run) -> None:
        """Go through the stages with `run.stage`, which raises at the first that fails."""
        raise NotImplementedError

    def remove(self, run: Run) -> None:
        """Delete what has been deployed, in `run.stage("deploy", …)`."""
        raise NotImplementedError

    def after_sync(self, run: Run) -> None:
        """Add to the status once the run has its final condition."""

    def is_paused(self, obj: Object) -> bool:
        """Whether to do nothing. It is asked about an object that is being deleted as well."""
        return bool(obj.at("spec", "paused"))

    def interrupts(self, run: Run, current: Object) -> bool:
        """Whether the object's `current` state ends the run. Another thread asks this."""
        return bool(current.deletion_timestamp) and not run.deleting

    def reconcile(self, request: Request[Key]) -> Requeue | None:
        self.cancel(request.key)  # each outcome below sets the timer that it needs
        try:
            # Not from the cache: a new leader's may lack the last one's final status.
            obj = self.context.client.get(self.kind, request.key)
        except NotFound:
            self.context.metrics.forget(self.kind.kind, request.key)
            self._references.forget(request.key)
            return None
        self.context.metrics.see(self.kind.kind, obj.key)
        with contextlib.suppress(NotFound):  # it went meanwhile, which is an event of its own
            if self.is_paused(obj):
                self._pause(obj)
            elif obj.deletion_timestamp:
                return self._delete(obj, request)
            else:
                return self._sync_if_due(obj, request)
        return None

    def _pause(self, obj: Object) -> None:
        status = Status(self.context.client, obj)
        status.set(friendlyDescription=self.paused_description)
        status.write()

    def _sync_if_due(self, obj: Object, request: Request[Key]) -> Requeue:
        period, problem = self._period(obj)
        status, versions = obj.at("status", default={}), self._references.versions(obj)
        wait = timer.until_due(obj, period)
        if wait and not self._references.changed(obj, versions):
            return Requeue(wait + timer.jitter(status))
        loud = status.get("observedGeneration") != obj.generation
        with self._run(obj, request, loud=loud) as run:
            self._sync(run, problem)
        self._references.used(obj.key, versions)
        status = run.status.fields
        request.log.info("%s", status["friendlyDescription"])
        return Requeue(timer.period(status, period) + timer.jitter(status))

    def _sync(self, run: Run, problem: str) -> None:
        metrics, status, key = self.context.metrics, run.status, run.obj.key
        metrics.count(self.kind.kind, key, "attempt")
        status.mark("Reconciling")
        run.report()
        with metrics.timed(self.kind.kind, key):
            result = Result.failure(problem) if problem else _outcome(self.sync, run)
        condition: Condition = "ReconcileSucceeded" if result.ok else "ReconcileFailed"
        status.mark(condition, result.error, useful=result.useful_message)
        _tally(status, result.ok)
        self._count(key, "success" if result.ok else "failure")
        run.report()
        self.after_sync(run)
        status.write()

    def _delete(self, obj: Object, request: Request[Key]) -> Requeue | None:
        held = [name for name in self.finalizers if has_finalizer(obj, name)]
        if not held:  # nothing was deployed, or it is removed and another finalizer remains
            return None
        self._count(obj.key, "delete_attempt")
        with self._run(obj, request, loud=True) as run:
            run.status.mark("Deleting")
            run.report()
            self.context.fetcher.drop_cache(obj)
            result = _outcome(self.remove, run)
        if not result.ok:
            request.log.info("Delete failed: %s", result.error)
            return self._delete_failed(run, result)
        for name in held:
            remove_finalizer(self.context.client, run.status.obj, name)
        request.log.info("Deleted")
        return None

    def _delete_failed(self, run: Run, result: Result) -> Requeue:
        run.status.mark("DeleteFailed", result.error, useful=result.useful_message)
        _tally(run.status, succeeded=False)
        self._count(run.obj.key, "delete_failed")
        run.status.write()
        return Requeue(timer.period(run.status.fields, _LONGEST_DELETE_PAUSE))

    def _count(self, key: Key, outcome: Count) -> None:
        if self.counts_outcomes:
            self.context.metrics.count(self.kind.kind, key, outcome)

    def _period(self, obj: Object) -> tuple[float, str]:
        """The sync period; or the default, and what is wrong with the one given."""
        text = obj.at("spec", "syncPeriod")
        try:
            return self.sync_period(parse_duration(text) if text else None), ""
        except ValueError as error:
            return self.sync_period(None), f"Invalid syncPeriod: {error}"

    @contextlib.contextmanager
    def _run(self, obj: Object, request: Request[Key], *, loud: bool) -> Iterator[Run]:
        run = Run(self.context, obj, request, self.finalizers[0], loud=loud)
        with self._lock:
            self._running[obj.uid] = run
        try:
            self._interrupt(obj)
            if cached := self.objects.lister.get(obj.key):  # its event may have come already
                self._interrupt(cached)
            yield run
        finally:
            with self._lock:
                del self._running[obj.uid]

    def _interrupt(self, current: Object) -> None:
        with self._lock:
            run = self._running.get(current.uid)
        # The cache may be behind the run, which began from the server's state.
        if run and current.generation >= run.generation and self.interrupts(run, current):
            run.stop.set()

    def _abandon(self, gone: Object) -> None:
        with self._lock:
            run = self._running.get(gone.uid)
        if run:
            run.stop.set()
        self.context.fetcher.drop_cache(gone)


def _outcome(stages: Callable[[Run], None], run: Run) -> Result:
    try:
        stages(run)
    except RunFailed as failure:
        return failure.result
    except OSError as error:  # a full volume, say
        return Result.failure(f"Using the work directory: {error}")
    return Result()


def _tally(status: Status, succeeded: bool) -> None:
    names = ["consecutiveReconcileSuccesses", "consecutiveReconcileFailures"]
    counted, reset = names if succeeded else reversed(names)
    status.set(**{counted: status.fields.get(counted, 0) + 1, reset: 0})
