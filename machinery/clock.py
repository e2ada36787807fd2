"""Time, as a seam that tests can replace with `kubeloop.testing.FakeClock`."""

import threading
import time
from datetime import UTC, datetime
from typing import Protocol


class Clock(Protocol):
    """A source of monotonic time."""

    def now(self) -> float:
        """Seconds since some fixed moment. It never goes back."""

    def wait(self, condition: threading.Condition, deadline: float) -> None:
        """Wait on a held condition until it is notified or `now()` reaches `deadline`.

        It may return early, so call it in a loop.
        """


class SystemClock:
    now = staticmethod(time.monotonic)

    def wait(self, condition: threading.Condition, deadline: float) -> None:
        condition.wait(min(deadline - time.monotonic(), threading.TIMEOUT_MAX))


SYSTEM_CLOCK: Clock = SystemClock()


def timestamp(*, microseconds: bool = False) -> str:
    """The wall-clock time as the API's Time, or as its MicroTime with exactly six digits."""
    fraction = ".%f" if microseconds else ""
    return datetime.now(UTC).strftime(f"%Y-%m-%dT%H:%M:%S{fraction}Z")
