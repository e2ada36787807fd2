"""A queue that spaces out retries. Mirrors client-go's RateLimitingInterface."""

from prometheus_client import REGISTRY, CollectorRegistry

from ..machinery.clock import SYSTEM_CLOCK, Clock
from .delaying import DelayingQueue
from .limiters import RateLimiter, default_rate_limiter
from .queue import K


class RateLimitingQueue(DelayingQueue[K]):
    """A `DelayingQueue` whose `rate_limiter` picks the delay for a key that failed."""

    def __init__(
        self,
        name: str = "",
        *,
        rate_limiter: RateLimiter | None = None,
        clock: Clock = SYSTEM_CLOCK,
        registry: CollectorRegistry | None = REGISTRY,
    ) -> None:
        self._limiter = default_rate_limiter(clock=clock) if rate_limiter is None else rate_limiter
        super().__init__(name, clock=clock, registry=registry)

    def add_rate_limited(self, key: K, *, low_priority: bool = False) -> None:
        """Count a failure of `key`, and add it when the limiter allows."""
        self.add_after(key, self._limiter.when(key), low_priority=low_priority)

    def forget(self, key: K) -> None:
        """Clear the failures of `key`. It touches no timer, and `done` is still owed."""
        self._limiter.forget(key)

    def num_requeues(self, key: K) -> int:
        """Return the failures of `key` since it was last forgotten."""
        return self._limiter.num_requeues(key)
