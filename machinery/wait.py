"""Waiting, retrying and pacing. Mirrors apimachinery's util/wait and client-go's flowcontrol."""

import random
import threading
import time
from collections.abc import Callable
from typing import TypeVar

from .clock import SYSTEM_CLOCK, Clock
from .errors import Stopped, WaitTimeout
from .stop import Stop

T = TypeVar("T")


def jittered(seconds: float, factor: float) -> float:
    """A delay between `seconds` and `seconds * (1 + factor)`."""
    return seconds * (1 + factor * random.random())


def sleep(seconds: float, stop: Stop | None = None) -> None:
    """Sleep, or raise Stopped as soon as `stop`, or else the running reconcile's, is set."""
    if (stop or Stop.current()).wait(seconds):
        raise Stopped("stopped while waiting")


def until(work: Callable[[], object], stop: Stop, *, period: float, jitter: float = 0.0) -> None:
    """Call `work` now, and again `period` after each call ends, until `stop` is set.

    Each pause is longer by up to `jitter` times `period`. An exception ends the loop.
    """
    while not stop.is_set():
        work()
        stop.wait(jittered(period, jitter))


def poll(
    condition: Callable[[], T | None], *, interval: float, timeout: float, stop: Stop | None = None
) -> T:
    """Call `condition` now and every `interval` until it returns something true, and return that.

    Raises WaitTimeout, or Stopped if `stop` (by default the running reconcile's) is set.
    """
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        left = deadline - time.monotonic()
        if left <= 0:
            raise WaitTimeout(f"the condition did not hold within {timeout:g}s")
        sleep(min(interval, left), stop)
    return result


class Backoff:
    """Delays that grow from `base` to `cap`, each longer by up to `jitter` times itself.

    It has no lock: it belongs to one retry loop.
    """

    def __init__(
        self, *, base: float = 0.8, cap: float = 30.0, factor: float = 2.0, jitter: float = 1.0
    ) -> None:
        if base <= 0 or cap <= 0 or factor < 1 or jitter < 0:
            raise ValueError("Backoff needs base > 0, cap > 0, factor >= 1 and jitter >= 0")
        self._base, self._cap, self._factor, self._jitter = base, cap, factor, jitter
        self._next = base

    def step(self) -> float:
        """Return the next delay."""
        delay = min(self._next, self._cap)
        self._next = delay * self._factor
        return jittered(delay, self._jitter)

    def reset(self) -> None:
        """Start again from `base`."""
        self._next = self._base


class TokenBucket:
    """Allows `burst` at once and `rate` a second after that."""

    def __init__(self, rate: float, burst: int, clock: Clock = SYSTEM_CLOCK) -> None:
        if not rate > 0 or burst < 1:
            raise ValueError(
                f"a rate must be above 0 and its burst 1 or more, not {rate} and {burst}"
            )
        self._rate, self._burst, self._clock = rate, burst, clock
        self._lock = threading.Lock()  # guards the two fields below
        self._tokens = float(burst)  # negative while reservations are outstanding
        self._counted_at = clock.now()

    def reserve(self) -> float:
        """Take a token, on credit if need be, and return the seconds until it may be used."""
        with self._lock:
            self._refill()
            self._tokens -= 1
            return max(0.0, -self._tokens / self._rate)

    def refund(self) -> None:
        """Give back a reserved token that will not be used."""
        with self._lock:
            self._tokens = min(self._tokens + 1, self._burst)

    def take(self) -> bool:
        """Take a token only if there is one now."""
        with self._lock:
            self._refill()
            if self._tokens < 1:
                return False
            self._tokens -= 1
            return True

    def _refill(self) -> None:
        now = self._clock.now()
        self._tokens = min(self._tokens + (now - self._counted_at) * self._rate, self._burst)
        self._counted_at = now
