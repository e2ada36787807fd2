"""What surrounds the background controller's rules: configuration, look-ups, Events, metrics.

All of it runs on every replica, so that a standby can take over with nothing left to load.
"""

from .logins import HELPERS, secret_key
from .options import ServiceOptions
from .queries import QueryCounter
from .services import Services, start_services

__all__ = [
    "HELPERS",
    "QueryCounter",
    "ServiceOptions",
    "Services",
    "secret_key",
    "start_services",
]
