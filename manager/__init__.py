"""A process around controllers: start and stop order, leader election, Events and endpoints.

Names load on first use, so that a process that wants only logs and signals imports no client.
"""

from typing import TYPE_CHECKING

from .._lazy import load_on_first_use

if TYPE_CHECKING:
    from .election import LeaderElection
    from .logs import TimeFormat, configure_logging
    from .manager import Manager
    from .otlp import otlp_metrics, otlp_tracer
    from .recorder import EventOptions
    from .signals import stop_on_signals

__all__ = [
    "EventOptions",
    "LeaderElection",
    "Manager",
    "TimeFormat",
    "configure_logging",
    "otlp_metrics",
    "otlp_tracer",
    "stop_on_signals",
]

load_on_first_use(
    globals(),
    {
        "election": ["LeaderElection"],
        "logs": ["TimeFormat", "configure_logging"],
        "manager": ["Manager"],
        "otlp": ["otlp_metrics", "otlp_tracer"],
        "recorder": ["EventOptions"],
        "signals": ["stop_on_signals"],
    },
)
