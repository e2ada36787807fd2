"""A controller's work queue, with what is known about each key: why it waits, and what failed.

Memory follows the work and not the cluster: a key is remembered only while it waits, runs, has a
timer or is being retried. The queue's own lock covers all of it, so a key and its causes always
move together.
"""

import itertools
import time
from collections.abc import Callable
from typing import Any, Generic, NamedTuple

from ..machinery.objects import Object
from ..machinery.records import Record
from ..machinery.stop import Stop
from ..workqueue import RateLimiter, RateLimitingQueue
from ..workqueue.queue import K
from .request import Cause

_MAX_CAUSES = 8
_MAX_KEYS_SHOWN = 100
_RETRY, _REQUEUE = Cause("retry"), Cause("requeue")
_BACKGROUND = ("initial", "resync")

Transition = tuple[Record | None, Record]
"""What an add or update event carried: the old state, if any, and the new."""

Causes = dict[Cause, Transition | None]


class Job(NamedTuple, Generic[K]):
    key: K
    causes: Causes
    low_priority: bool  # a retry or requeue inherits it
    attempt: int
    began: float


class _Failure(NamedTuple):
    attempts: int
    error: str
    causes: tuple[Cause, ...]


class Agenda(RateLimitingQueue[K]):
    def __init__(self, name: str, limiter: RateLimiter, on_idle: Callable[[], object]) -> None:
        self._on_idle = on_idle
        self.holds_objects = False  # some source queues each object under its own Key
        self._causes: dict[K, Causes] = {}  # of the dirty keys
        self._timer_causes: dict[K, set[Cause]] = {}
        self._jobs: dict[K, Job[K]] = {}  # of the held keys
        self._failures: dict[K, _Failure] = {}
        super().__init__(name, rate_limiter=limiter, registry=None)

    def check(self, key: K) -> None:
        """Raise TypeError for what can only be a slip."""
        if isinstance(key, Object):
            raise TypeError(f"a controller queues keys, not objects: pass the .key of {key!r}")
        # Listers take either spelling, so the slip would go unseen until two workers met.
        if self.holds_objects and isinstance(key, str):
            raise TypeError(
                f"this controller's keys are Keys, and the string {key!r} would run beside the "
                f"same object's Key. Pass Key.parse({key!r})."
            )

    def trigger(
        self, key: K, cause: Cause, transition: Transition | None = None, *, low: bool = False
    ) -> None:
        self.check(key)
        with self._lock:
            self._note(key, cause, transition)
            self.add(key, low_priority=low or cause.type in _BACKGROUND)

    def trigger_after(
        self, key: K, cause: Cause, delay: float, *, low: bool = False, replace: bool = False
    ) -> None:
        self.check(key)
        self._set(key, cause, delay, low=low, replace=replace)

    def cancel(self, key: K) -> bool:
        with self._lock:
            found = super().cancel(key)
            self._timer_causes.pop(key, None)
            if key not in self._dirty and key not in self._held:
                self._forgive(key)
                self._tell_if_idle()
            return found

    def next_job(self, stop: Stop) -> Job[K]:
        """Wait for a key, and hold it until one of the four calls below. Raises Stopped."""
        key = self.get(stop=stop)
        with self._lock:
            return self._jobs[key]

    def succeeded(self, job: Job[K], requeue_after: float | None) -> None:
        with self._lock:
            self._forgive(job.key)
            if requeue_after is not None:
                self._set(job.key, _REQUEUE, requeue_after, low=job.low_priority)
            self._finish(job)

    def retry(self, job: Job[K], error: str, delay: float) -> None:
        with self._lock:
            earlier = self._failures[job.key].causes if job.key in self._failures else ()
            causes = tuple(dict.fromkeys([*earlier, *job.causes]))[:_MAX_CAUSES]
            self._failures[job.key] = _Failure(job.attempt, error, causes)
            self._set(job.key, _RETRY, delay, low=job.low_priority)
            self._finish(job)

    def give_up(self, job: Job[K]) -> None:
        self.succeeded(job, None)

    def put_back(self, job: Job[K]) -> None:
        """The job was cut short through no fault of its own, and waits for the next run."""
        with self._lock:
            for cause, transition in job.causes.items():
                self._note(job.key, cause, transition)
            self.add(job.key, low_priority=job.low_priority)
            self._finish(job)

    def backoff(self, key: K) -> float:
        return self._limiter.when(key)

    def unfinished(self) -> set[K]:
        with self._lock:
            return {*self._dirty, *self._held, *self._timers}

    def is_idle(self) -> bool:
        with self._lock:
            return not (self._dirty or self._held or self._timers)

    def active(self) -> int:
        with self._lock:
            return len(self._held)

    def status(self) -> dict[str, Any]:
        with self._lock:
            depth, now = len(self), time.monotonic()
            return {
                "depth": depth,
                "delayed": len(self._timers),
                "failing": len(self._failures),
                "running": [
                    {
                        "key": str(job.key),
                        "age": now - job.began,
                        "attempt": job.attempt,
                        "causes": list(map(str, job.causes)),
                    }
                    for job in self._jobs.values()
                ],
                "retrying": [
                    {
                        "key": str(key),
                        "attempts": failure.attempts,
                        "error": failure.error,
                        "causes": list(map(str, failure.causes)),
                        "retry_in": self._timers[key].due - now if key in self._timers else 0.0,
                    }
                    for key, failure in itertools.islice(self._failures.items(), _MAX_KEYS_SHOWN)
                ],
            }

    def _note(self, key: K, cause: Cause, transition: Transition | None) -> None:
        causes = self._causes.setdefault(key, {})
        if len(causes) < _MAX_CAUSES or cause in causes:
            causes[cause] = transition

    def _set(self, key: K, cause: Cause, delay: float, *, low: bool, replace: bool = False) -> None:
        with self._lock:
            self._schedule(key, delay, low, replace=replace)
            if replace:
                self._timer_causes.pop(key, None)
            if delay > 0:
                self._timer_causes.setdefault(key, set()).add(cause)
            else:
                self._note(key, cause, None)

    def _forgive(self, key: K) -> None:
        if self._failures.pop(key, None) is not None:
            self.forget(key)

    def _finish(self, job: Job[K]) -> None:
        del self._jobs[job.key]
        self.done(job.key)
        self._tell_if_idle()

    def _tell_if_idle(self) -> None:
        if self.is_idle():
            self._on_idle()

    # The queue calls these two with its lock held.

    def _fire(self, key: K, low: bool) -> None:
        for cause in self._timer_causes.pop(key, ()):
            self._note(key, cause, None)
        super()._fire(key, low)

    def _take(self) -> K:
        key = super()._take()
        if self._timer_causes.get(key) == {_RETRY}:  # this run is the retry
            del self._timer_causes[key], self._timers[key]
            self._tidy()
        attempt = self._failures[key].attempts + 1 if key in self._failures else 1
        self._jobs[key] = Job(
            key, self._causes.pop(key, {}), self._held[key], attempt, time.monotonic()
        )
        return key
