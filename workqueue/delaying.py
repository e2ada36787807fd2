"""A queue whose keys can be added later. Mirrors client-go's DelayingInterface.

- A key has at most one timer, and the earliest deadline wins unless `postpone` says otherwise.
- A plain `add` leaves the timer alone, so the key runs now and again later.
- Shutdown discards the timers that are not yet due.

There is no timer thread. Due keys are released by whichever call next looks at the queue, and
one of the blocked getters sleeps only until the earliest deadline.
"""

import heapq
import itertools
import math
from typing import Generic, NamedTuple

from prometheus_client import REGISTRY, CollectorRegistry

from ..machinery.clock import SYSTEM_CLOCK, Clock
from .queue import K, Queue


class _Timer(NamedTuple, Generic[K]):
    due: float
    order: int  # keeps equal deadlines in order, and keys from being compared
    key: K
    low_priority: bool


class DelayingQueue(Queue[K]):
    """A `Queue` with a timer for each key."""

    def __init__(
        self,
        name: str = "",
        *,
        clock: Clock = SYSTEM_CLOCK,
        registry: CollectorRegistry | None = REGISTRY,
    ) -> None:
        self._timers: dict[K, _Timer[K]] = {}
        self._heap: list[_Timer[K]] = []  # also holds replaced timers, which _timers does not
        self._order = itertools.count()
        self._timekeeper: object | None = None  # stands for the getter that watches _next_due
        super().__init__(name, clock=clock, registry=registry)

    def add_after(self, key: K, delay: float, *, low_priority: bool = False) -> None:
        """Add `key` after `delay`, unless its timer is due sooner."""
        self._schedule(key, delay, low_priority, replace=False)

    def postpone(self, key: K, delay: float, *, low_priority: bool = False) -> None:
        """Add `key` after `delay`, in place of any timer it has. Called often, it debounces."""
        self._schedule(key, delay, low_priority, replace=True)

    def cancel(self, key: K) -> bool:
        """Withdraw the timer of `key`, and say if it had one. A queued key stays queued."""
        with self._lock:
            self._release_due()
            found = self._timers.pop(key, None) is not None
            self._tidy()
            return found

    def _schedule(self, key: K, delay: float, low: bool, *, replace: bool) -> None:
        if not math.isfinite(delay):
            raise ValueError(f"the delay for {key} must be a number of seconds, not {delay}")
        with self._lock:
            if self._shutting_down:
                return
            self._release_due()
            if self._metrics is not None:
                self._metrics.retries += 1
            if replace:
                self._timers.pop(key, None)
            if delay <= 0:
                self._add(key, low)
            else:
                self._set_timer(key, self._now() + delay, low)
            self._tidy()

    def _set_timer(self, key: K, due: float, low: bool) -> None:
        if (current := self._timers.get(key)) is not None:
            due, low = min(due, current.due), low and current.low_priority
            if (due, low) == (current.due, current.low_priority):
                return
        timer = self._timers[key] = _Timer(due, next(self._order), key, low)
        heapq.heappush(self._heap, timer)

    def _tidy(self) -> None:
        """Drop replaced timers, and see that a getter wakes at the earliest deadline left."""
        if len(self._heap) > 2 * len(self._timers) + 64:
            self._heap = sorted(self._timers.values())
        while self._heap and self._timers.get(self._heap[0].key) is not self._heap[0]:
            heapq.heappop(self._heap)
        before, self._next_due = self._next_due, self._heap[0].due if self._heap else math.inf
        if self._next_due < before:
            self._timekeeper = None
            self._available.notify()

    def _release_due(self) -> None:
        now = self._now()
        while self._next_due <= now:
            timer = self._timers.pop(self._heap[0].key)
            self._fire(timer.key, timer.low_priority)
            self._tidy()

    def _fire(self, key: K, low: bool) -> None:
        self._add(key, low)

    def _sleep(self, deadline: float) -> None:
        if self._timekeeper is not None or not self._timers:
            super()._sleep(deadline)
            return
        self._timekeeper = token = object()
        try:
            super()._sleep(min(deadline, self._next_due))
        finally:
            if self._timekeeper is token:
                self._timekeeper = None

    def _needs_getter(self) -> bool:
        return super()._needs_getter() or (self._timekeeper is None and bool(self._timers))

    def _drop_timers(self) -> None:
        self._timers.clear()
        self._tidy()
