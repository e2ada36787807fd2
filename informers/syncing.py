"""Waiting for a first list: what informers, handlers and a controller's watches have in common."""

import time
from collections.abc import Callable

from ..machinery.stop import Stop, current_stop, derive
from .errors import SyncTimeout

SYNC_TIMEOUT = 120.0


class Patience:
    """A timeout that began when this was made, and that several waits in a row can share."""

    def __init__(self, timeout: float | None) -> None:
        self._timeout, self._began = timeout, time.monotonic()

    def left(self) -> float | None:
        return None if self._timeout is None else self._began + self._timeout - time.monotonic()

    def exhausted(self, why: str) -> SyncTimeout:
        return SyncTimeout(f"not synced after {self._timeout:g}s: {why}")


def await_sync(
    synced: Stop, ended: Stop, stop: Stop | None, patience: Patience, why_not: Callable[[], str]
) -> bool:
    """The body of every `wait_for_sync`."""
    if not derive(synced, ended, stop or current_stop.get()).wait(patience.left()):
        raise patience.exhausted(why_not())
    return synced.is_set()
