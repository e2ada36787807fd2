"""A queue of keys that need work. Mirrors client-go's util/workqueue.

- A key waits at most once, however often it is added.
- A key is held by at most one worker, from get() until done().
- A key added while it is held is handed out again after done().
- Keys come out in the order they went in, except that ordinary keys overtake low-priority ones.
  While both wait, every fourth key handed out has low priority, so neither can starve.

Nothing survives a restart: the informer's first list refills the queue.
One lock guards all state, and no caller's code runs under it but hash and ==.
"""

import math
import threading
from collections import OrderedDict, deque
from collections.abc import Hashable, Iterable
from typing import Generic

from prometheus_client import REGISTRY, CollectorRegistry
from typing_extensions import TypeVar

from ..machinery.clock import SYSTEM_CLOCK, Clock
from ..machinery.errors import KubeloopError, Stopped, WaitTimeout
from ..machinery.keys import Key
from ..machinery.metrics import Sample, export
from ..machinery.stop import Stop
from ..machinery.threads import Task
from .metrics import QueueMetrics

K = TypeVar("K", bound=Hashable, default=Key)

_LOW_PRIORITY_TURN = 4
_NEVER = math.inf


class ShutDown(KubeloopError):
    """The queue was shut down, and has no key left to hand out."""


class Queue(Generic[K]):
    """A de-duplicating queue of hashable keys.

    One with a `name` reports the `workqueue_*` metrics to `registry`.
    """

    def __init__(
        self,
        name: str = "",
        *,
        clock: Clock = SYSTEM_CLOCK,
        registry: CollectorRegistry | None = REGISTRY,
    ) -> None:
        self._clock = clock
        self._now = clock.now
        self._lock = threading.RLock()  # subclasses hold it across calls of their own
        self._available = threading.Condition(self._lock)
        self._drained = threading.Condition(self._lock)
        # A dirty key is either held or in exactly one lane. Its value says if its priority is low.
        self._dirty: dict[K, bool] = {}
        self._held: dict[K, bool] = {}  # likewise
        self._ordinary: deque[K] = deque()
        self._low: OrderedDict[K, None] = OrderedDict()  # a promoted key leaves from the middle
        self._overtaken = 0  # ordinary keys handed out since a low-priority one had its turn
        self._getters = 0  # threads in _wait_and_take
        self._shutting_down = False
        self._next_due = _NEVER  # when _release_due has something to do
        self._metrics = QueueMetrics(name) if name else None
        if name and registry is not None:
            export(self._samples, registry)

    def add(self, key: K, *, low_priority: bool = False) -> None:
        """Mark `key` as needing work. An ordinary add promotes a key that has low priority.

        Ignored after shutdown.
        """
        with self._lock:
            if self._next_due < _NEVER:
                self._release_due()
            if not self._shutting_down:
                self._add(key, low_priority)

    def get(self, timeout: float | None = None, *, stop: Stop | None = None) -> K:
        """Wait for a key and hold it. The caller owes a call to `done`.

        Raises ShutDown once the queue is shut down and no key is ready, WaitTimeout (a
        TimeoutError) after `timeout`, and Stopped once `stop` is set.
        """
        with self._lock:
            if self._next_due < _NEVER:
                self._release_due()
            if (self._ordinary or self._low) and (stop is None or not stop.is_set()):
                return self._take()
        if stop is None:
            return self._wait_and_take(timeout, stop)
        getter, stand_ins = threading.get_ident(), []

        def wake() -> None:
            if threading.get_ident() != getter:
                self._wake_all()
            elif self._getters:
                # A signal handler has interrupted this very call, perhaps between its last look
                # at `stop` and its sleep. Only another thread can wait for it to fall asleep.
                stand_ins.append(Task("queue-waker", self._wake_all))

        try:
            with stop.on_set(wake):
                return self._wait_and_take(timeout, stop)
        finally:
            for task in stand_ins:
                task.join()

    def done(self, key: K) -> None:
        """Let go of `key`. It is queued again if it was added meanwhile, even after shutdown.

        Does nothing if the key is not held.
        """
        with self._lock:
            if self._held.pop(key, None) is None:
                return
            if self._metrics is not None:
                self._metrics.finished(key, self._now())
            if key in self._dirty:
                self._line_up(key, self._dirty[key])
            elif self._shutting_down and not self._held and not self._dirty:
                self._drained.notify_all()

    def shut_down(self) -> None:
        """Refuse further adds and wake every `get`. Keys already queued are still handed out."""
        with self._lock:
            self._release_due()
            self._shutting_down = True
            self._drop_timers()
            self._available.notify_all()

    def shut_down_with_drain(self, timeout: float | None = None) -> bool:
        """Shut down, then wait until every queued and held key is done.

        Returns False if `timeout` passed first.
        """
        deadline = math.inf if timeout is None else self._now() + timeout
        with self._lock:
            self.shut_down()
            while self._dirty or self._held:
                if self._now() >= deadline:
                    return False
                self._clock.wait(self._drained, deadline)
            return True

    def shutting_down(self) -> bool:
        """Whether the queue has been shut down."""
        with self._lock:
            return self._shutting_down

    def __len__(self) -> int:
        """The number of keys ready to be handed out: none that are held or delayed."""
        with self._lock:
            self._release_due()
            return len(self._ordinary) + len(self._low)

    def __bool__(self) -> bool:
        return True  # or `queue or Queue()` would replace an empty queue

    def _add(self, key: K, low: bool) -> None:
        was_low = self._dirty.get(key)
        if was_low is None:
            self._dirty[key] = low
            if self._metrics is not None:
                self._metrics.added(key, self._now())
            if key not in self._held:
                self._line_up(key, low)
        elif was_low and not low:
            self._dirty[key] = False
            if key not in self._held:
                del self._low[key]
                self._ordinary.append(key)

    def _line_up(self, key: K, low: bool) -> None:
        if low:
            self._low[key] = None
        else:
            self._ordinary.append(key)
        if self._getters:
            self._available.notify()

    def _take(self) -> K:
        if not self._low:
            key = self._ordinary.popleft()
        elif self._ordinary and self._overtaken < _LOW_PRIORITY_TURN - 1:
            key = self._ordinary.popleft()
            self._overtaken += 1
        else:
            key, _ = self._low.popitem(last=False)
            self._overtaken = 0
        self._held[key] = self._dirty.pop(key)
        if self._metrics is not None:
            self._metrics.taken(key, self._now())
        return key

    def _wait_and_take(self, timeout: float | None, stop: Stop | None) -> K:
        deadline = math.inf if timeout is None else self._now() + timeout
        with self._lock:
            self._getters += 1
            try:
                while True:
                    self._release_due()
                    if stop is not None and stop.is_set():
                        raise Stopped("stopped while waiting for a key")
                    if self._ordinary or self._low:
                        return self._take()
                    if self._shutting_down:
                        raise ShutDown("the queue is shut down")
                    if self._now() >= deadline:
                        raise WaitTimeout(f"no key became ready within {timeout:g}s")
                    self._sleep(deadline)
            finally:
                self._getters -= 1
                # This getter may have used up a wake-up that it has no use for.
                if self._getters and self._needs_getter():
                    self._available.notify()

    def _wake_all(self) -> None:
        with self._lock:
            self._available.notify_all()

    def _samples(self) -> Iterable[Sample]:
        with self._lock:
            self._release_due()
            return [] if self._metrics is None else self._metrics.samples(self._now())

    # Subclasses override the rest. All are called with the lock held.

    def _sleep(self, deadline: float) -> None:
        self._clock.wait(self._available, deadline)

    def _needs_getter(self) -> bool:
        return bool(self._ordinary or self._low)

    def _release_due(self) -> None:
        pass

    def _drop_timers(self) -> None:
        pass
