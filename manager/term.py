"""One spell as leader, which ends by the clock whether or not anything is there to notice."""

import functools
import threading
import time
from collections.abc import Callable

from ..machinery.stop import Stop, derive

# Linux's monotonic clock stands still while the machine is suspended, and the lease's does not.
now: Callable[[], float] = (
    functools.partial(time.clock_gettime, time.CLOCK_BOOTTIME)
    if hasattr(time, "CLOCK_BOOTTIME")
    else time.monotonic
)


class Term:
    def __init__(self, until: float) -> None:
        self.ended = Stop()
        self._lock = threading.Lock()  # guards _until, so that no renewal can undo a lapse
        self._until = until

    def left(self) -> float:
        """The seconds for which it is still safe to act. Finding none left sets `ended`."""
        with self._lock:
            left = self._until - now()
        if left <= 0:
            self.ended.set()
        return 0.0 if self.ended.is_set() else left

    def lapsed(self) -> bool:
        return self.left() <= 0

    def extend(self, until: float) -> None:
        with self._lock:
            if now() < self._until:
                self._until = max(until, self._until)

    def wait(self, stop: Stop) -> None:
        """Sleep until the term is over or `stop` is set."""
        either = derive(self.ended, stop)
        while not either.wait(self.left()):
            pass
