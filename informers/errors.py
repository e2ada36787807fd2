"""How a cache says that it cannot be trusted yet."""

from collections.abc import Callable

from ..machinery.errors import KubeloopError, WaitTimeout
from ..machinery.stop import Stop, current_stop, derive

SYNC_TIMEOUT = 120.0


class SyncTimeout(WaitTimeout):
    """A cache was not filled in time. The message has the kind and the server's last answer."""


class StaleCache(KubeloopError):
    """A lister would have shown an out-of-date answer. In a reconcile, let it raise and retry."""


class InformerClosed(KubeloopError, RuntimeError):
    """An informer or factory was used after it was closed or stopped. Neither can restart."""


def await_sync(
    synced: Stop, ended: Stop, stop: Stop | None, timeout: float | None, why_not: Callable[[], str]
) -> bool:
    """The body of every `wait_for_sync`."""
    woken = derive(synced, ended, stop or current_stop.get()).wait(timeout)
    if not woken:
        raise SyncTimeout(f"not synced after {timeout:.3g}s: {why_not()}")
    return synced.is_set()
