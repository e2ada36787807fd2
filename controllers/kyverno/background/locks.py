"""A lock for each key, which exists only while somebody holds it or waits for it."""

import contextlib
import threading
from collections.abc import Hashable, Iterator


class KeyedLocks:
    def __init__(self) -> None:
        self._lock = threading.Lock()  # guards _locks
        self._locks: dict[Hashable, tuple[threading.Lock, int]] = {}  # with the number of users

    @contextlib.contextmanager
    def hold(self, key: Hashable) -> Iterator[None]:
        with self._lock:
            lock, users = self._locks.get(key) or (threading.Lock(), 0)
            self._locks[key] = lock, users + 1
        try:
            with lock:
                yield
        finally:
            with self._lock:
                users = self._locks.pop(key)[1] - 1
                if users:
                    self._locks[key] = lock, users
