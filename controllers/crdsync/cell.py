"""One value that is fetched from the server on first use, and replaced whole."""

import math
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Generic, TypeVar

from ...client import ApiError, DiscoveryFailed
from ...machinery import Stop, Stopped

T = TypeVar("T")

RETRY_INTERVAL = 2.0
"""However often readers ask for what is not there, they cause one fetch in this time."""


class Cell(Generic[T]):
    """A reader that is content with the value never waits for a fetch, and a failed fetch keeps it.

    `fetch` is given the value that it replaces. `on_change` is called with no lock held.
    """

    def __init__(self, fetch: Callable[[T | None], T], on_change: Callable[[], None]) -> None:
        self._fetch, self._on_change = fetch, on_change
        self._lock = threading.Condition()  # guards the four fields below
        self._fetching = False
        self._value: T | None = None
        self._failure: str | None = None  # of the last fetch
        self._fetched = -math.inf

    def peek(self) -> T | None:
        with self._lock:
            return self._value

    def get(self) -> T:
        """Raises an ApiError if there is no value yet, and none can be had."""
        while (value := self.peek()) is None:
            self.refresh(unless_within=RETRY_INTERVAL)
        return value

    def refresh(self, *, unless_within: float = 0.0) -> bool:
        """Fetch again and return True, unless the last fetch was that recent.

        Raises an ApiError if the fetch, or that recent one, failed.
        """
        with self._turn():
            with self._lock:
                old, failure = self._value, self._failure
                if time.monotonic() - self._fetched < unless_within:
                    if failure is not None:
                        raise DiscoveryFailed(failure)
                    return False
            try:
                new = self._fetch(old)
            except ApiError as error:
                self._store(old, str(error))
                raise
            self._store(new, None)
        # A first value is news only to a reader that was turned away before.
        if new != old and (old is not None or failure is not None):
            self._on_change()
        return True

    def is_older_than(self, seconds: float) -> bool:
        with self._lock:
            return time.monotonic() - self._fetched > seconds

    @contextmanager
    def _turn(self) -> Iterator[None]:
        """One fetch at a time, so that an older answer never lands last."""
        stop = Stop.current()
        with stop.on_set(self._wake), self._lock:
            self._lock.wait_for(lambda: not self._fetching or stop.is_set())
            if self._fetching:
                raise Stopped("stopped while waiting for the server's kinds or schemas")
            self._fetching = True
        try:
            yield
        finally:
            with self._lock:
                self._fetching = False
                self._lock.notify_all()

    def _wake(self) -> None:
        with self._lock:
            self._lock.notify_all()

    def _store(self, value: T | None, failure: str | None) -> None:
        with self._lock:
            self._value, self._failure, self._fetched = value, failure, time.monotonic()
