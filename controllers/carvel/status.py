"""The status of an App, PackageInstall or PackageRepository, in upstream's words.

A status has one condition at a time. It is changed in memory and reaches the server by `write`,
which sends nothing if nothing differs, and never writes to a later object of the same name.
"""

import copy
import time
from collections.abc import Mapping
from typing import Any, Literal

from ...client import Client, Conflict, NotFound, retry_on_conflict
from ...delivery.results import clip
from ...machinery import Object

Condition = Literal[
    "Reconciling", "ReconcileSucceeded", "ReconcileFailed", "Deleting", "DeleteFailed"
]

_DESCRIPTIONS: Mapping[Condition, str] = {
    "Reconciling": "Reconciling",
    "ReconcileSucceeded": "Reconcile succeeded",
    "ReconcileFailed": "Reconcile failed",
    "Deleting": "Deleting",
    "DeleteFailed": "Delete failed",
}
_WRITE_ATTEMPTS = 5


class Status:
    """The working copy of `obj`'s status. It observes the generation that `obj` has now."""

    def __init__(self, client: Client, obj: Object) -> None:
        self._client = client
        self.obj = obj
        """The object as last seen. Replace it after a write of your own, to spare a conflict."""
        self.fields: dict[str, Any] = obj.at("status", default={})
        self.fields["observedGeneration"] = obj.generation

    def set(self, **fields: Any) -> None:
        """Set top-level fields. An empty or zero value removes one, as Go's omitempty does."""
        for name, value in fields.items():
            if value:
                self.fields[name] = value
            else:
                self.fields.pop(name, None)

    def mark(self, condition: Condition, error: str = "", *, useful: str = "") -> None:
        """Make `condition` the only one, and describe it.

        An `error` comes with a `useful` message, by default itself. Only success clears that, so
        the last failure stays readable while the next attempt runs.
        """
        error, useful = clip(error), clip(useful)
        entry = {"type": condition, "status": "True"} | ({"message": error} if error else {})
        description = _DESCRIPTIONS[condition] + (f": {error}" if error else "")
        self.set(conditions=[entry], friendlyDescription=description)
        if error or condition == "ReconcileSucceeded":
            self.set(usefulErrorMessage=useful or error)

    def write(self) -> None:
        """Store the status if it differs. Raises NotFound if the object is gone."""

        def attempt() -> None:
            if self.obj.at("status", default={}) == self.fields:
                return
            draft = copy.copy(self.obj)
            draft["status"] = self.fields
            try:
                self.obj = self._client.update_status(draft)
            except Conflict:
                self._reread()
                raise

        retry_on_conflict(attempt, attempts=_WRITE_ATTEMPTS)

    def _reread(self) -> None:
        current = self._client.get(self.obj.kind, self.obj.key)
        if current.uid != self.obj.uid:
            raise NotFound(f"{current.key} is gone, and another has its name", code=404)
        self.obj = current


def condition_of(status: Mapping[str, Any]) -> str:
    """The type of a status's condition, or `""`."""
    conditions = status.get("conditions") or ()
    return next((entry["type"] for entry in conditions if entry.get("status") == "True"), "")


def now() -> str:
    """The time, as a status spells it."""
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(time.time()))
