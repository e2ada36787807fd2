"""What surrounds the background controller's rules: configuration, look-ups, Events, metrics.

All of it runs on every replica, so that a standby can take over with nothing left to load.
"""

from .kinds import CONFIG_MAP, EXCEPTIONS, GLOBAL_ENTRIES, POLICIES, SECRET, UPDATE_REQUESTS, served
from .logins import HELPERS, secret_key
from .options import ServiceOptions
from .queries import QueryCounter
from .services import Services, start_services

__all__ = [
    "CONFIG_MAP",
    "EXCEPTIONS",
    "GLOBAL_ENTRIES",
    "HELPERS",
    "POLICIES",
    "SECRET",
    "UPDATE_REQUESTS",
    "QueryCounter",
    "ServiceOptions",
    "Services",
    "secret_key",
    "served",
    "start_services",
]
