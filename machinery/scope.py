"""What a piece of work inherits from whoever started it. It travels on the work's `Stop`.

This is how the manager, controllers and client cooperate without knowing each other.
"""

from collections.abc import Hashable
from typing import TYPE_CHECKING, NamedTuple, Protocol

if TYPE_CHECKING:
    from opentelemetry.trace import Tracer
    from prometheus_client import CollectorRegistry

    from .stop import Stop


class Term(Protocol):
    """One unbroken spell as leader."""

    def lapsed(self) -> bool:
        """Whether it is over, by the clock and at this instant. Once true, true for good."""


class Scope(NamedTuple):
    term: Term | None = None  # None for work that needs no lease
    abort: "Stop | None" = None  # set when the grace period or the term has run out
    registry: "CollectorRegistry | None" = None
    tracer: "Tracer | None" = None
    controller: str | None = None
    key: Hashable | None = None
    writes: list[tuple[str, str]] | None = None  # the client adds each write's uid and version

    def filled_from(self, other: "Scope") -> "Scope":
        """This scope, with what it leaves unsaid taken from `other`."""
        return Scope._make(b if a is None else a for a, b in zip(self, other, strict=True))
