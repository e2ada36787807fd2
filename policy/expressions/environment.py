"""All that an expression can learn beyond its data."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime

from ..errors import PolicyError


def _no_addresses(host: str) -> Sequence[str]:
    raise PolicyError("host names cannot be looked up here: give an IP address")


def _local_time() -> datetime:
    return datetime.now().astimezone()


@dataclass(frozen=True)
class Environment:
    """`addresses` resolves a host name, or raises PolicyError or LookupFailed."""

    default_registry: str = "docker.io"
    write_default_registry: bool = True
    addresses: Callable[[str], Sequence[str]] = _no_addresses
    now: Callable[[], datetime] = _local_time
