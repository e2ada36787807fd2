"""Waiting for a first list: what informers, handlers and a controller's watches have in common."""

from collections.abc import Callable

from ..machinery.stop import Stop, current_stop, derive
from .errors import SyncTimeout

SYNC_TIMEOUT = 120.0


def await_sync(
    synced: Stop, ended: Stop, stop: Stop | None, timeout: float | None, why_not: Callable[[], str]
) -> bool:
    """The body of every `wait_for_sync`."""
    woken = derive(synced, ended, stop or current_stop.get()).wait(timeout)
    if not woken:
        raise SyncTimeout(f"not synced after {timeout:.3g}s: {why_not()}")
    return synced.is_set()
