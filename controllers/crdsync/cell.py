"""One value that is fetched from the server on first use, and replaced whole."""

import math
import threading
import time
from collections.abc import Callable
from typing import Generic, TypeVar

from ...client import ApiError, DiscoveryFailed

T = TypeVar("T")

RETRY_INTERVAL = 2.0
"""However often readers ask for what is not there, they cause one fetch in this time."""


class Cell(Generic[T]):
    """A reader that is content with the value never waits for a fetch, and a failed fetch keeps it.

    `fetch` is given the value that it replaces. `on_change` is called with no lock held.
    """

    def __init__(self, fetch: Callable[[T | None], T], on_change: Callable[[], None]) -> None:
        self._fetch, self._on_change = fetch, on_change
        self._fetching = threading.Lock()  # one fetch at a time, so an older never lands last
        self._lock = threading.Lock()  # guards the three fields below
        self._value: T | None = None
        self._failure: str | None = None  # of the last fetch
        self._fetched = -math.inf

    def peek(self) -> T | None:
        with self._lock:
            return self._value

    def get(self) -> T:
        """Raises an ApiError if there is no value yet, and none can be had."""
        if (value := self.peek()) is None:
            self.refresh(unless_within=RETRY_INTERVAL)
            with self._lock:
                if (value := self._value) is None:
                    raise DiscoveryFailed(self._failure or "")
        return value

    def refresh(self, *, unless_within: float = 0.0) -> bool:
        """Fetch again, unless the last fetch was that recent, and say whether it did."""
        with self._fetching:
            with self._lock:
                old, failed_before = self._value, self._failure is not None
                if time.monotonic() - self._fetched < unless_within:
                    return False
            try:
                new = self._fetch(old)
            except ApiError as error:
                self._store(old, str(error))
                raise
            self._store(new, None)
        # A first value is news only to a reader that was turned away before.
        if failed_before if old is None else new != old:
            self._on_change()
        return True

    def _store(self, value: T | None, failure: str | None) -> None:
        with self._lock:
            self._value, self._failure, self._fetched = value, failure, time.monotonic()
