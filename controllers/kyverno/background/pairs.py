"""The unit of work: one rule and one trigger, and what is due for them.

Events merge, so what waits is bounded by the number of pairs and not by the number of events.
"""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import NamedTuple

from ....machinery import Key, Kind, Object
from .records import Mark

CREATE, UPDATE, DELETE = "CREATE", "UPDATE", "DELETE"


class Pair(NamedTuple):
    policy: Key
    rule: str
    kind: Kind
    trigger: Key  # the name is empty if the trigger is known only from a label, and is gone
    uid: str  # empty if it is known only from the labels of an old Kyverno

    def __str__(self) -> str:
        trigger = self.trigger if self.trigger.name else self.uid
        return f"{self.policy}/{self.rule} for {self.kind.kind} {trigger}"


class Change(NamedTuple):
    """What the admission webhook would have been told."""

    operation: str
    subresource: str = ""


@dataclass(frozen=True, slots=True)
class Due:
    changes: tuple[Change, ...] = ()
    old: Object | None = None
    """The trigger before the first of the updates, if a watch saw it."""
    edited: bool = False
    """The trigger has changed since it was last looked at, so it may have stopped matching."""
    scan: bool = False
    """The rule serves existing triggers, and runs with no operation."""
    refresh: bool = False
    """The pair has been served, and its downstream is to be brought up to date."""
    gone: bool = False
    last: Object | None = None
    """The deleted trigger, if the rule is to run on it."""
    patched: frozenset[Hashable] = frozenset()
    """The targets that an earlier attempt has dealt with. A patch need not be repeatable."""
    mark: Mark | None = None
    """How far the trigger's checkpoint may go while this is not done."""

    def then(self, later: "Due") -> "Due":
        return Due(
            changes=tuple(dict.fromkeys((*self.changes, *later.changes))),
            old=self.old or later.old,
            edited=self.edited or later.edited,
            scan=self.scan or later.scan,
            refresh=self.refresh or later.refresh,
            gone=self.gone or later.gone,
            last=self.last or later.last,
            mark=self.mark or later.mark,
        )


REFRESH, SCAN, GONE = Due(refresh=True), Due(scan=True), Due(gone=True)
