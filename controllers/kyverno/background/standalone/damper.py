"""Slows an exchange in which each write of ours draws another event."""

import threading
from collections.abc import Hashable

from cachetools import TTLCache

_FREE_ROUNDS = 10
_LONGEST_DELAY = 10.0


class Damper:
    def __init__(self) -> None:
        self._lock = threading.Lock()  # guards _rounds
        self._rounds: TTLCache[Hashable, int] = TTLCache(4096, ttl=2 * _LONGEST_DELAY)

    def delay(self, subject: Hashable) -> float:
        """Count a round, and return how long to wait before answering it."""
        with self._lock:
            rounds = self._rounds[subject] = min(self._rounds.get(subject, 0) + 1, 100)
        excess = rounds - _FREE_ROUNDS
        return 0.0 if excess <= 0 else min(0.01 * 2.0**excess, _LONGEST_DELAY)
