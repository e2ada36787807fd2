"""How a cache says that it cannot be trusted yet."""

from ..machinery.errors import KubeloopError, WaitTimeout


class SyncTimeout(WaitTimeout):
    """A cache was not filled in time. The message has the kind and the server's last answer."""


class StaleCache(KubeloopError):
    """A lister would have shown an out-of-date answer. In a reconcile, let it raise and retry."""


class InformerClosed(KubeloopError, RuntimeError):
    """An informer or factory was used after it was closed or stopped. Neither can restart."""
