"""How long a key waits before its next try. Mirrors client-go's rate limiters.

All are safe to share between threads.
"""

import threading
from collections.abc import Hashable
from typing import Protocol

from ..machinery.clock import SYSTEM_CLOCK, Clock
from ..machinery.wait import TokenBucket


class RateLimiter(Protocol):
    """Decides the delay before each retry."""

    def when(self, key: Hashable) -> float:
        """Count one failure and return the seconds to wait before the retry."""

    def forget(self, key: Hashable) -> None:
        """Drop the key's history. Without this call it is kept for ever."""

    def num_requeues(self, key: Hashable) -> int:
        """Return how many failures are counted against the key."""


class _Counting:
    """A limiter whose delay depends on how often the key has failed."""

    def __init__(self) -> None:
        self._lock = threading.Lock()  # guards _failures
        self._failures: dict[Hashable, int] = {}

    def _count(self, key: Hashable) -> int:
        with self._lock:
            failures = self._failures[key] = self._failures.get(key, 0) + 1
            return failures

    def forget(self, key: Hashable) -> None:
        """Start the key's count again."""
        with self._lock:
            self._failures.pop(key, None)

    def num_requeues(self, key: Hashable) -> int:
        """Return the key's failures since it was last forgotten."""
        with self._lock:
            return self._failures.get(key, 0)


class ExponentialBackoff(_Counting):
    """Doubles a key's delay at each failure, from `base` up to `cap`."""

    def __init__(self, *, base: float = 0.005, cap: float = 1000.0) -> None:
        if not 0 < base <= cap:
            raise ValueError(f"base ({base:g}s) must be above 0 and at most cap ({cap:g}s)")
        super().__init__()
        self._base, self._cap = base, cap

    def when(self, key: Hashable) -> float:
        """Count a failure, and return twice the key's last delay, or `base` at first."""
        doublings = min(self._count(key) - 1, 1000)  # 2.0**1024 overflows
        return min(self._base * 2.0**doublings, self._cap)


class FastSlow(_Counting):
    """Waits `fast` after each of a key's first `attempts` failures, and `slow` after that."""

    def __init__(self, *, fast: float, slow: float, attempts: int) -> None:
        if min(fast, slow, attempts) < 0:
            raise ValueError("fast, slow and attempts cannot be negative")
        super().__init__()
        self._fast, self._slow, self._attempts = fast, slow, attempts

    def when(self, key: Hashable) -> float:
        """Count a failure, and return `fast` or `slow`."""
        return self._fast if self._count(key) <= self._attempts else self._slow


class Bucket:
    """Lets `burst` retries through at once and `rate` a second after that, across all keys."""

    def __init__(
        self, *, rate: float = 10.0, burst: int = 100, clock: Clock = SYSTEM_CLOCK
    ) -> None:
        self._bucket = TokenBucket(rate, burst, clock)

    def when(self, key: Hashable) -> float:
        """Take a token, and return the seconds until it may be used."""
        return self._bucket.reserve()

    def forget(self, key: Hashable) -> None:
        """Do nothing: it keeps no history of keys."""

    def num_requeues(self, key: Hashable) -> int:
        """Return 0: it counts no failures."""
        return 0


class MaxOf:
    """Asks every one of `limiters`, and waits for the slowest."""

    def __init__(self, *limiters: RateLimiter) -> None:
        if not limiters:
            raise ValueError("MaxOf needs at least one limiter")
        self._limiters = limiters

    def when(self, key: Hashable) -> float:
        """Return the longest of the limiters' delays."""
        return max(limiter.when(key) for limiter in self._limiters)

    def forget(self, key: Hashable) -> None:
        """Have every limiter forget the key."""
        for limiter in self._limiters:
            limiter.forget(key)

    def num_requeues(self, key: Hashable) -> int:
        """Return the highest of the limiters' counts."""
        return max(limiter.num_requeues(key) for limiter in self._limiters)


class MaxWait:
    """Cuts the delays of `limiter` down to `cap`."""

    def __init__(self, limiter: RateLimiter, *, cap: float) -> None:
        if cap < 0:
            raise ValueError(f"cap ({cap:g}s) cannot be negative")
        self._limiter, self._cap = limiter, cap

    def when(self, key: Hashable) -> float:
        """Return the limiter's delay, or `cap` if that is less."""
        return min(self._limiter.when(key), self._cap)

    def forget(self, key: Hashable) -> None:
        """Have the limiter forget the key."""
        self._limiter.forget(key)

    def num_requeues(self, key: Hashable) -> int:
        """Return the limiter's count."""
        return self._limiter.num_requeues(key)


def default_rate_limiter(*, clock: Clock = SYSTEM_CLOCK) -> RateLimiter:
    """A `RateLimitingQueue`'s: 5 ms doubling to 1000 s for a key, and 10 a second over all keys.

    That is client-go's default. A `Controller`, like controller-runtime's, has only the first half.
    """
    return MaxOf(ExponentialBackoff(), Bucket(clock=clock))
