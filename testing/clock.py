"""A clock that moves only when the test says so."""

import threading


class FakeClock:
    """A `Clock` for queues and limiters. Threads that wait on it wake when it is advanced."""

    def __init__(self, start: float = 0.0) -> None:
        self._lock = threading.Lock()  # guards the two fields below
        self._now = start
        self._waiting: list[tuple[threading.Condition, float]] = []

    def now(self) -> float:
        """Return the time, in seconds."""
        with self._lock:
            return self._now

    def advance(self, seconds: float) -> None:
        """Move the time forward."""
        if seconds < 0:
            raise ValueError(f"a monotonic clock cannot go back, as {seconds:g}s would make it")
        with self._lock:
            self._now += seconds
            due = [condition for condition, deadline in self._waiting if deadline <= self._now]
        for condition in due:
            with condition:
                condition.notify_all()

    @property
    def waiters(self) -> int:
        """How many threads are blocked on this clock, for a test to wait on before it advances."""
        with self._lock:
            return len(self._waiting)

    def wait(self, condition: threading.Condition, deadline: float) -> None:
        """Wait on a held condition until it is notified or the clock reaches `deadline`."""
        with self._lock:
            if self._now >= deadline:
                return
            self._waiting.append((condition, deadline))
        try:
            condition.wait()
        finally:
            with self._lock:
                self._waiting.remove((condition, deadline))
