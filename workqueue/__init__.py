"""Which key runs next, and when. Mirrors client-go's util/workqueue, and needs no cluster."""

from .delaying import DelayingQueue
from .limiters import (
    Bucket,
    ExponentialBackoff,
    FastSlow,
    MaxOf,
    MaxWait,
    RateLimiter,
    default_rate_limiter,
)
from .queue import Queue, ShutDown
from .ratelimiting import RateLimitingQueue

__all__ = [
    "Bucket",
    "DelayingQueue",
    "ExponentialBackoff",
    "FastSlow",
    "MaxOf",
    "MaxWait",
    "Queue",
    "RateLimiter",
    "RateLimitingQueue",
    "ShutDown",
    "default_rate_limiter",
]
