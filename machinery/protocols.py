"""The seams between a manager and what it runs."""

from collections.abc import Mapping
from typing import Any, Protocol

from .objects import Object
from .stop import Stop


class Runs(Protocol):
    """All that a manager insists on."""

    def run(self, stop: Stop) -> None:
        """Work until `stop` is set, and return when all of that work has ended.

        One that needs the lease is run again each time the lease is won. An exception stops
        the manager, which raises it.
        """


class Runnable(Runs, Protocol):
    """Work that a manager runs on a thread of its own. Only `run` has to be written."""

    needs_lease: bool = True
    """Whether it runs only while this process leads, with its writes fenced."""

    def status(self) -> Mapping[str, Any]:
        """A snapshot of plain JSON data for the debug page. It is called from other threads."""
        return {}


class Recorder(Protocol):
    """Reports what happened to an object as a Kubernetes Event. It never blocks or raises."""

    def normal(
        self,
        obj: Object,
        reason: str,
        note: str,
        *,
        action: str = "Reconcile",
        related: Object | None = None,
    ) -> None:
        """Record something that went as it should. `reason` is one UpperCamelCase word."""

    def warning(
        self,
        obj: Object,
        reason: str,
        note: str,
        *,
        action: str = "Reconcile",
        related: Object | None = None,
    ) -> None:
        """Record something that needs a person's attention."""
