"""A process around controllers: start and stop order, leader election, Events and endpoints."""

from .election import LeaderElection
from .logs import configure_logging
from .manager import Manager
from .recorder import EventOptions
from .signals import stop_on_signals
from .tracing import otlp_metrics, otlp_tracer

__all__ = [
    "EventOptions",
    "LeaderElection",
    "Manager",
    "configure_logging",
    "otlp_metrics",
    "otlp_tracer",
    "stop_on_signals",
]
