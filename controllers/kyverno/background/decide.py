"""From what is due for a pair to what its rule does: run, clean up, or nothing.

This is the part of Kyverno's admission webhook, for events that a watch saw or a sweep inferred.
"""

import dataclasses
from collections.abc import Iterator

from ....machinery import Object
from ....policy import Manifest, Skipped, Trigger
from ..kinds import NAMESPACE
from .kit import Kit
from .pairs import CREATE, DELETE, UPDATE, Change, Due, Pair
from .run import Run
from .served import Active, Served
from .stamps import without_stamp


class Decision:
    def __init__(self, kit: Kit, served: Served, active: Active, pair: Pair, run: Run) -> None:
        self._kit, self._served, self._pair, self._run = kit, served, pair, run
        self._active, self._rule, self._traits = active, active.rule, active.traits

    def act_on(self, due: Due) -> None:
        obj = None if due.gone else self._read()
        if obj is None or obj.deletion_timestamp is not None:
            self._bury(due.last)
        elif not self._kit.hides(obj):
            self._serve(without_stamp(obj), self._unfiltered(obj, due))

    def _read(self) -> Object | None:
        cached = self._served.caches.trigger(self._active, self._pair)
        # An exception's conditions may read more of the trigger than the rule does.
        exceptions = self._kit.services.exceptions()
        if cached is not None and all(one.needs_only_metadata for one in exceptions):
            return cached
        live = self._kit.cluster.read(self._pair.kind, self._pair.trigger)
        return live if live is not None and live.uid == self._pair.uid else None

    def _unfiltered(self, obj: Object, due: Due) -> Due:
        """Without the changes that `resourceFilters` hides, as `[Node/status,*,*]` does."""
        hides = self._kit.hides_writes_to
        changes = tuple(change for change in due.changes if not hides(obj, change.subresource))
        return dataclasses.replace(due, changes=changes, edited=due.edited and bool(changes))

    def _bury(self, last: Object | None) -> None:
        if self._traits.cleans_up:
            self._run.clean_up()
        elif last is not None and not self._kit.hides(last):
            manifest = without_stamp(last)
            self._try(self._admitted(manifest, Change(DELETE), manifest))
        self._served.sources.forget(self._pair)

    def _serve(self, manifest: Manifest, due: Due) -> None:
        old = None if due.old is None else without_stamp(due.old)
        self._run.served_before = due.refresh
        ran = False
        for change in due.changes:
            if self._traits.reads_operation or not ran:
                before = old if change.operation == UPDATE else None
                ran = self._try(self._admitted(manifest, change, before)) or ran
        if ran:
            return
        if due.edited and self._rule.synchronize and self._has_lapsed(manifest, old):
            self._run.clean_up()
        elif due.refresh and self._rule.synchronize:
            for trigger in self._repeats(manifest):
                if self._try(trigger, any_operation=True):
                    break
        elif due.scan:
            self._try(Trigger(manifest))

    def _repeats(self, manifest: Manifest) -> Iterator[Trigger]:
        """The operation under which the pair was first served is not stored, so try each."""
        yield self._admitted(manifest, self._assumed(""), None)
        if self._traits.reads_operation:
            yield self._admitted(manifest, self._assumed(CREATE), None)
            yield self._admitted(manifest, self._assumed(UPDATE), manifest)

    def _assumed(self, operation: str) -> Change:
        """A change to that part of the trigger which the rule is about."""
        whole = any(selector.matches(self._pair.kind, "") for selector in self._rule.kinds)
        return Change(operation, "" if whole else "status")

    def _has_lapsed(self, manifest: Manifest, old: Manifest | None) -> bool:
        """Whether the trigger's own change has ended the rule's hold on it."""
        now = self._admitted(manifest, self._assumed(UPDATE), old)
        if self._run.mismatches(now):
            return True
        if self._traits.steady:
            return all(map(self._fails_preconditions, self._repeats(manifest)))
        # The preconditions also read something else, which may be all that has changed.
        if old is None or not self._fails_preconditions(now):
            return False
        before = self._admitted(old, self._assumed(UPDATE), old)
        return not isinstance(self._run.evaluate(before, any_operation=True), Skipped)

    def _fails_preconditions(self, trigger: Trigger) -> bool:
        result = self._run.evaluate(trigger, any_operation=True)
        return isinstance(result, Skipped) and result.cause == "preconditions"

    def _try(self, trigger: Trigger, *, any_operation: bool = False) -> bool:
        evaluation = self._run.evaluate(trigger, any_operation=any_operation)
        if isinstance(evaluation, Skipped):
            return False
        self._run.carry_out(evaluation, trigger)
        return True

    def _admitted(self, manifest: Manifest, change: Change, old: Manifest | None) -> Trigger:
        """The trigger with the admission request that Kyverno would have been sent."""
        kind, key = self._pair.kind, self._pair.trigger
        resource = self._kit.client.resource(kind)
        api = {"group": kind.group, "version": kind.version}
        request = {
            "name": key.name,
            "namespace": key.name if kind == NAMESPACE else key.namespace,
            "kind": {**api, "kind": kind.kind},
            "resource": {**api, "resource": resource.plural},
            "dryRun": False,
        }
        return Trigger(manifest, old, change.operation, change.subresource, request)
