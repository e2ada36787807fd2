"""One policy's watch of one trigger kind: events in, due pairs out, and how far it has got."""

import threading
from collections.abc import Callable, Mapping
from typing import NamedTuple

from cachetools import LRUCache

from .....informers import Informer
from .....machinery import Kind, Object
from .....policy import PolicyError, Trigger
from ..kit import Kit
from ..pairs import CREATE, DELETE, UPDATE, Change, Due, Pair
from ..records import Mark, checkpoint_name
from ..served import Active, Served
from ..stamps import (
    SLACK,
    keep_metadata,
    keep_whole,
    operations_after,
    operations_since,
    short_uid,
    stamp_of,
    version_of,
)
from .damper import Damper

BY_UID = "uid"
_MOST_KNOWN = 64

UNCHECKED = Mark(-1, 0)
"""Holds back a rule's first checkpoint: until then, its `since` says what it has missed."""


class Subject(NamedTuple):
    kind: Kind
    whole: bool  # the cache holds more than metadata

    @classmethod
    def of(cls, active: Active, kind: Kind) -> "Subject":
        return cls(kind, active.traits.needs_past and not active.traits.metadata_only)


class _Recent(NamedTuple):
    version: int
    time: int
    digest: str


class TriggerWatch:
    def __init__(
        self, kit: Kit, served: Served, subject: Subject, has_made: Callable[[Pair], bool]
    ) -> None:
        self._kit, self._served, self._kind, self._has_made = kit, served, subject.kind, has_made
        self._name = f"triggers-of-{served.key}"
        self._damper = Damper()
        self._terminating: set[str] = set()  # only the handler's thread uses this
        self._lock = threading.Lock()  # guards the three fields below, and is held for each event
        self._rules: Mapping[str, Active] = {}
        self._position = Mark(0, 0)
        self._recent: LRUCache[str, _Recent] = LRUCache(_MOST_KNOWN)
        self.informer: Informer = kit.informers.get(
            subject.kind,
            namespace=served.key.namespace,
            transform=keep_whole if subject.whole else keep_metadata,
            essential=False,
        )
        self.informer.add_index(BY_UID, lambda obj: obj.uid)
        self.registration = self.informer.add_handler(
            on_add=self._added, on_update=self._updated, on_delete=self._deleted, name=self._name
        )

    def serve(self, rules: Mapping[str, Active]) -> None:
        """From now on fire these, and for those that are new, all that they have missed."""
        with self._lock:
            new, self._rules = rules.keys() - self._rules.keys(), rules
        try:
            for name in new:
                self._catch_up(rules[name])
        except BaseException:
            with self._lock:  # or their checkpoints would pass what was never queued
                self._rules = {name: rule for name, rule in rules.items() if name not in new}
            raise

    def revisit(self, active: Active) -> None:
        """Run a synchronized rule where nothing is left of its work, so that no sweep finds it."""
        since = self._served.entry(active.rule.name).since
        for obj in self._living(active) if active.traits.steady else ():
            operations = operations_since(obj, since, count_ours=_counts_ours(active))
            pair = self._pair(active, obj)
            if operations and not self._has_made(pair) and self._may_match(active, obj):
                due = Due((Change(operations[-1]),))  # the only one that we know the object at
                self._served.ledger.add(pair, due, low_priority=True)

    def position(self) -> tuple[Mark, list[str], dict[str, _Recent]] | None:
        """Up to where every event is in the ledger, for which rules, and the newest objects.

        The events of a new list come in no order, so there is no answer while any are waiting.
        """
        with self._lock:
            if self.informer.status().backlogs.get(self._name):
                return None
            return self._position, list(self._rules), dict(self._recent)

    def _catch_up(self, active: Active) -> None:
        entry, count_ours = self._served.entry(active.rule.name), _counts_ours(active)
        checkpoint = entry.checkpoints.get(checkpoint_name(self._kind))
        if checkpoint is None and entry.inherited:
            return
        for obj in self._living(active):
            if checkpoint is None:
                operations = operations_since(obj, entry.since, count_ours=count_ours)
            else:
                operations = operations_after(obj, checkpoint, count_ours=count_ours)
            changes = [Change(operation) for operation in operations]
            since = checkpoint or entry.since
            if version_of(obj) > since.version and stamp_of(obj).status >= since.time:
                changes.append(Change(UPDATE, "status"))
            changes = [change for change in changes if _selects(active, obj, change)]
            pair = self._pair(active, obj)
            if changes and (self._may_match(active, obj) or self._has_made(pair)):
                due = Due(tuple(changes), edited=True, mark=checkpoint or UNCHECKED)
                self._served.ledger.add(pair, due, low_priority=True)

    def _living(self, active: Active) -> list[Object]:
        if not active.policy.admission:
            return []
        return [obj for obj in self.informer.lister.list() if obj.deletion_timestamp is None]

    # The handlers.

    def _added(self, obj: Object) -> None:
        if obj.deletion_timestamp is not None:
            self._terminating.add(obj.uid)
        if obj.in_initial_list:
            self._take(obj, None, None)
        else:
            self._take(obj, Change(DELETE if obj.deletion_timestamp else CREATE), None)

    def _updated(self, old: Object, new: Object) -> None:
        if new.uid in self._terminating:
            self._take(new, None, None)
        elif new.deletion_timestamp is not None:  # a webhook sees a deletion when it is asked for
            self._terminating.add(new.uid)
            self._take(new, Change(DELETE), None)
        else:
            only_status = stamp_of(old).digest == stamp_of(new).digest
            self._take(new, Change(UPDATE, "status" if only_status else ""), old)

    def _deleted(self, obj: Object) -> None:
        told = obj.uid in self._terminating
        self._terminating.discard(obj.uid)
        self._take(obj, None if told else Change(DELETE), None)

    def _take(self, obj: Object, change: Change | None, old: Object | None) -> None:
        deleted = change is not None and change.operation == DELETE
        ours = change is not None and self._kit.own.caused(obj, deleted=deleted)
        with self._lock:
            for active in self._rules.values():
                if change is not None and active.policy.admission:
                    self._fire(active, obj, change, old, ours)
            noted, before = stamp_of(obj), self._position
            self._position = Mark(
                max(before.version, version_of(obj)), max(before.time, noted.created)
            )
            written = max(noted.created, noted.theirs, noted.ours)
            if written >= self._position.time - SLACK:
                self._recent[short_uid(obj)] = _Recent(version_of(obj), written, noted.digest)

    def _fire(
        self, active: Active, obj: Object, change: Change, old: Object | None, ours: bool
    ) -> None:
        pair, fires = self._pair(active, obj), not ours or _counts_ours(active)
        # A new list brings its changes in no order, so this one may be behind the position.
        mark = Mark(min(self._position.version, version_of(obj) - 1), self._position.time)
        if change.operation == DELETE:
            # Whoever deleted it, what depends on it has to know.
            runs = fires and DELETE in active.rule.operations and self._may_match(active, obj)
            if runs or self._may_match(active, obj) or self._has_made(pair):
                self._served.ledger.add(pair, Due(gone=True, last=obj if runs else None))
        elif fires and _selects(active, obj, change):
            states = [obj, old] if old is not None and active.rule.synchronize else [obj]
            if any(self._may_match(active, state, change.subresource) for state in states):
                due = Due(
                    (change,), old=old if active.traits.needs_past else None, edited=True, mark=mark
                )
                delay = self._damper.delay(pair.rule) if ours else 0
                self._served.ledger.add(pair, due, after=delay)

    def _may_match(self, active: Active, obj: Object, subresource: str | None = None) -> bool:
        """A cheap test on metadata. It errs towards yes, and a worker decides."""
        if self._kit.records.is_one(obj):
            return False
        if active.rule.uses_namespace_selector:
            return True
        manifest = {"apiVersion": obj.kind[0], "kind": obj.kind[1], "metadata": obj.at("metadata")}
        try:
            return any(
                not self._kit.engine.mismatch(
                    active.policy,
                    active.rule,
                    Trigger(manifest, subresource=part),
                    ignore_operations=True,
                )
                for part in (("", "status") if subresource is None else (subresource,))
            )
        except PolicyError:
            return True

    def _pair(self, active: Active, obj: Object) -> Pair:
        return Pair(self._served.key, active.rule.name, self._kind, obj.key, obj.uid)


def _counts_ours(active: Active) -> bool:
    return not active.rule.skip_background_requests


def _selects(active: Active, obj: Object, change: Change) -> bool:
    return any(selector.matches(obj.kind, change.subresource) for selector in active.rule.kinds)
