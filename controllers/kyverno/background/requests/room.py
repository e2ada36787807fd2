"""Only so many requests have their items in the queue, which bounds the memory."""

import threading

from .....machinery import Key
from .attempt import Attempt


class Room:
    def __init__(self, size: int) -> None:
        self._size = size
        self._lock = threading.Lock()  # guards both
        self._inside: dict[Key, Attempt | None] = {}  # None while it is being read
        self._waiting: dict[Key, None] = {}  # in order

    def enter(self, request: Key) -> bool:
        """If there is no place, `next` will return it."""
        with self._lock:
            if len(self._inside) >= self._size:
                self._waiting[request] = None
                return False
            self._inside[request] = None
            return True

    def settle(self, request: Key, attempt: Attempt) -> None:
        with self._lock:
            self._inside[request] = attempt

    def attempt(self, request: Key) -> Attempt | None:
        with self._lock:
            return self._inside.get(request)

    def leave(self, request: Key) -> None:
        with self._lock:
            self._inside.pop(request, None)

    def next(self) -> Key | None:
        """The one that has waited longest, if there is a place for it now."""
        with self._lock:
            if not self._waiting or len(self._inside) >= self._size:
                return None
            request = next(iter(self._waiting))
            del self._waiting[request]
            return request
