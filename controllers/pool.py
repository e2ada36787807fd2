"""One run of a controller's workers, from their start until the last has ended.

There are two stages to stopping. `stop` ends new work at once. `request.stop` follows when the
grace period or the leadership term runs out. The calling thread supervises: it sleeps until the
next of those deadlines, or the next reconcile's timeout.
"""

import contextlib
import functools
import math
import time
from collections.abc import Callable
from queue import Empty, SimpleQueue
from typing import Generic, NamedTuple

from ..machinery.errors import KubeloopError, Stopped
from ..machinery.stop import Stop, derive, scope_of
from ..machinery.threads import Task
from ..workqueue.queue import K
from .agenda import Agenda, Job
from .metrics import TIMEOUTS, ControllerMetrics
from .request import KeyLog

DEFAULT_GRACE_PERIOD = 25.0
_PATIENCE_AFTER_ABORT = 2.0  # then it says which reconciles are ignoring request.stop


class Limits(NamedTuple):
    workers: int
    timeout: float | None
    grace_period: float | None


class _Running(NamedTuple, Generic[K]):
    job: Job[K]
    stop: Stop


class Pool(Generic[K]):
    def __init__(
        self,
        name: str,
        agenda: Agenda[K],
        metrics: ControllerMetrics,
        limits: Limits,
        stop: Stop,
        work: Callable[[Job[K], Stop, Callable[[], bool]], None],
    ) -> None:
        self._name, self._agenda, self._metrics = name, agenda, metrics
        self._limits, self._stop, self._work = limits, stop, work
        self._scope = scope_of(stop)._replace(controller=name)
        self._abort = derive(self._scope.abort)
        # Workers wait on this, not on `stop`, so a signal handler never needs the queue's lock.
        self._closing = Stop()
        self._news = SimpleQueue[None]()  # unlike a Condition, safe in a signal handler
        self._running: list[_Running[K] | None] = [None] * limits.workers  # each writes its own
        self._ended = [False] * limits.workers
        self._tasks: list[Task] = []

    def wake(self) -> None:
        self._news.put(None)

    def run(self, *, until_idle: bool) -> None:
        """Returns only when no worker is left, however long a reconcile ignores its Stop."""
        try:
            for index in range(self._limits.workers):
                self._tasks.append(
                    Task(f"{self._name}-{index}", functools.partial(self._loop, index))
                )
            with self._stop.on_set(self.wake):
                self._sleep_until(
                    lambda: (
                        self._stop.is_set()
                        or any(self._ended)
                        or (until_idle and self._agenda.is_idle())
                    )
                )
        except BaseException:  # KeyboardInterrupt, where nobody has set a signal handler
            self._abort.set()
            raise
        finally:
            self._wind_down()
        for task in self._tasks:
            if task.crash is not None:
                raise KubeloopError(f"the worker {task.name} died: {task.crash!r}") from task.crash

    def _wind_down(self) -> None:
        def all_ended() -> bool:
            return all(self._ended[: len(self._tasks)])

        self._closing.set()
        grace = self._limits.grace_period
        if grace is None:
            grace = DEFAULT_GRACE_PERIOD if self._scope.abort is None else math.inf
        with self._abort.on_set(self.wake):
            self._sleep_until(lambda: all_ended() or self._abort.is_set(), grace)
        if not all_ended():
            self._abort.set()
            self._sleep_until(all_ended, _PATIENCE_AFTER_ABORT)
        for task, running in zip(self._tasks, self._running, strict=False):
            if running is not None:
                KeyLog(self._name, running.job.key).warning(
                    "request.stop is set, and it is still running at:\n%s", task.stack()
                )
        for task in self._tasks:
            task.join()

    def _sleep_until(self, condition: Callable[[], bool], limit: float = math.inf) -> None:
        deadline = time.monotonic() + limit
        while not condition() and (now := time.monotonic()) < deadline:
            left = min(deadline, self._enforce_timeout(now)) - now
            with contextlib.suppress(Empty):
                self._news.get(timeout=None if left == math.inf else max(left, 0))

    def _enforce_timeout(self, now: float) -> float:
        """Stop the reconciles that have overrun, and return when the next one might."""
        timeout = self._limits.timeout
        if timeout is None:
            return math.inf
        soonest = now + timeout  # for one that has yet to begin, so workers need not report in
        for task, running in zip(self._tasks, self._running, strict=False):
            if running is None or running.stop.is_set():
                continue
            if now < running.job.began + timeout:
                soonest = min(soonest, running.job.began + timeout)
                continue
            self._metrics.count(TIMEOUTS)
            KeyLog(self._name, running.job.key).warning(
                "overran its timeout of %gs, and was told to stop at:\n%s", timeout, task.stack()
            )
            running.stop.set()
        return soonest

    def _is_aborted(self) -> bool:
        term = self._scope.term
        return (term is not None and term.lapsed()) or self._abort.is_set()

    def _loop(self, index: int) -> None:
        try:
            while True:
                job = self._agenda.next_job(self._closing)
                # The term is asked directly: after a pause, nothing else may have noticed yet.
                if self._stop.is_set() or self._is_aborted():
                    self._agenda.put_back(job)
                    return
                stop = derive(self._abort, scope=self._scope._replace(key=job.key, writes=[]))
                self._running[index] = _Running(job, stop)
                self._work(job, stop, self._is_aborted)
                self._running[index] = None
        except Stopped:
            pass
        finally:
            self._running[index], self._ended[index] = None, True
            self.wake()
