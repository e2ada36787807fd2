"""Opens and closes the watches of one policy as its rules need them, and saves its checkpoints.

Triggers are watched in the policy's scope, and downstream objects by the policy's labels.
"""

from collections.abc import Callable

from msgspec.structs import replace

from .....informers import Informer, Registration, SyncTimeout, drop_managed_fields
from .....machinery import Key, Kind, Object, Stopped
from ...kinds import group_kind
from ..content import content
from ..findings import Finding
from ..kit import Kit
from ..ownership import BY_TRIGGER, handle, handles, is_from, pair_of, policy_labels
from ..pairs import REFRESH, Pair
from ..records import Mark, RuleRecord, checkpoint_name
from ..served import Active, Served
from ..stamps import SLACK
from .damper import Damper
from .triggers import BY_UID, UNCHECKED, Subject, TriggerWatch

# A slower list goes on in the background, and its rule is tried again.
_SYNC_TIMEOUT = 15.0
_PATIENCE_WITH_FAILURE = 1.0  # the policy controller's few workers are everybody's


class Watches:
    """Only the policy's reconcile changes it. The two maps are replaced whole."""

    def __init__(self, kit: Kit, served: Served, sweep_soon: Callable[[], None]) -> None:
        self._kit, self._served, self._sweep_soon = kit, served, sweep_soon
        self._damper = Damper()
        self._triggers: dict[Subject, TriggerWatch] = {}
        self._downstream: dict[Kind, tuple[Informer, Registration]] = {}
        self._awaited: set[Subject | Kind] = set()  # opened for rules that are not in force yet

    # What workers call.

    def trigger(self, active: Active, pair: Pair) -> Object | None:
        subject = Subject.of(active, pair.kind)
        watch = self._triggers.get(subject)
        enough = active.traits.metadata_only or (subject.whole and not active.traits.reads_managed)
        found = watch.informer.lister.get(pair.trigger) if watch and enough else None
        return found if found is not None and found.uid == pair.uid else None

    def downstream(self, kind: Kind) -> Informer | None:
        informer, _ = self._downstream.get(kind, (None, None))
        return informer if informer and informer.status().state == "watching" else None

    # What the policy's reconcile calls.

    def open_for(self, active: Active) -> None:
        """Have all that the rule watches in the caches. Raises SyncTimeout."""
        subjects = [Subject.of(active, kind) for kind in active.triggers]
        for subject in subjects:
            if subject not in self._triggers:
                watch = TriggerWatch(self._kit, self._served, subject, self._has_made)
                self._triggers = {**self._triggers, subject: watch}
        kinds = self._kinds_of(active)
        self._awaited.update(subjects, kinds)
        triggers = [self._triggers[subject] for subject in subjects]
        for informer, registration in (
            *[self._open_downstream(kind) for kind in kinds],
            *[(watch.informer, watch.registration) for watch in triggers],
        ):
            _await(informer, registration)

    def follow_triggers(self) -> None:
        """Fire the rules in force, and close the watches that no rule needs."""
        rules, awaited, self._awaited = self._served.rules, self._awaited, set()
        for subject, watch in self._triggers.items():
            its = {
                name: active
                for name, active in rules.items()
                if any(Subject.of(active, kind) == subject for kind in active.triggers)
            }
            watch.serve(its)
            if not its and not (subject in awaited and _is_listing(watch.informer)):
                self._triggers = {s: w for s, w in self._triggers.items() if s != subject}
                watch.informer.close()
        needed = {kind for active in rules.values() for kind in self._kinds_of(active)}
        for kind, (informer, _) in self._downstream.items():
            if kind not in needed and not (kind in awaited and _is_listing(informer)):
                self._downstream = {k: w for k, w in self._downstream.items() if k != kind}
                informer.close()

    def follow_downstream(self) -> list[Finding]:
        """Watch the kinds that variables have chosen since, and say which cannot be watched."""
        findings = []
        for name, active in self._served.rules.items():
            for kind in set(self._kinds_of(active)) - self._downstream.keys():
                try:
                    _await(*self._open_downstream(kind))
                except SyncTimeout as error:
                    findings.append(Finding(name, "forbidden", str(error)))
                self._sweep_soon()  # for the edits before the watch began
        return findings

    def revisit(self, active: Active) -> None:
        if active.rule.synchronize:
            for kind in active.triggers:
                self._triggers[Subject.of(active, kind)].revisit(active)

    def is_unwell(self) -> bool:
        informers = [watch.informer for watch in self._triggers.values()]
        informers += [informer for informer, _ in self._downstream.values()]
        return any(informer.status().state == "failing" for informer in informers)

    def save_checkpoints(self) -> None:
        self._served.has_progress = False
        # The positions first. What comes after them is beyond them, whether or not it is owed.
        positions = {subject: watch.position() for subject, watch in self._triggers.items()}
        limits = self._served.ledger.limits()

        def advanced(rule: str, entry: RuleRecord) -> RuleRecord:
            checkpoints = dict(entry.checkpoints)
            for subject, position in positions.items():
                if position is None:
                    self._served.has_progress = True
                elif rule in position[1]:
                    name, (mark, _, recent) = checkpoint_name(subject.kind), position
                    limit = limits.get((rule, name), mark)
                    if limit is UNCHECKED or limit is checkpoints.get(name):
                        continue
                    mark = limit if limit.version < mark.version else mark
                    time = max(mark.time, entry.since.time)
                    known = {
                        uid: seen.digest
                        for uid, seen in recent.items()
                        if seen.version <= mark.version and seen.time >= time - SLACK
                    }
                    checkpoints[name] = Mark(mark.version, time, known)
            return replace(entry, checkpoints=checkpoints)

        self._served.revise_rules(advanced)

    def close(self) -> None:
        self._awaited = set()
        self.follow_triggers()

    # Downstream objects.

    def _kinds_of(self, active: Active) -> list[Kind]:
        if not active.rule.synchronize:
            return []
        resources = self._kit.services.schemas.resources
        recorded = self._served.entry(active.rule.name).kinds
        return [kind for kind in recorded if resources(kind.group, kind.version, kind.kind)]

    def _open_downstream(self, kind: Kind) -> tuple[Informer, Registration]:
        if kind not in self._downstream:
            policy = self._served.key
            informer = self._kit.informers.get(
                kind,
                namespace=policy.namespace,
                label_selector=policy_labels(policy),
                transform=drop_managed_fields,
                essential=False,
            )
            informer.add_index(BY_TRIGGER, lambda obj: handle(pair_of(obj)))
            registration = informer.add_handler(
                on_add=self._appeared,
                on_update=self._edited,
                on_delete=self._vanished,
                name=f"downstream-of-{policy}",
            )
            self._downstream = {**self._downstream, kind: (informer, registration)}
        return self._downstream[kind]

    def _has_made(self, pair: Pair) -> bool:
        return any(
            is_from(obj, pair.policy, pair.rule)
            for informer, _ in self._downstream.values()
            if informer.has_synced()
            for name in handles(pair)
            for obj in informer.lister.by_index(BY_TRIGGER, name)
        )

    def _appeared(self, obj: Object) -> None:
        """Perhaps by a write of ours whose reply was lost, or the last leader's final one."""
        if not obj.in_initial_list and not self._kit.own.caused(obj) and not self._repair(obj):
            self._sweep_soon()

    def _edited(self, old: Object, new: Object) -> None:
        if not self._kit.own.caused(new) and content(old) != content(new):
            self._repair(old)

    def _vanished(self, obj: Object) -> None:
        """It is deleted, or has lost a label. Either way these are the labels that it had."""
        if not self._kit.own.caused(obj, deleted=True):
            self._repair(obj)

    def _repair(self, obj: Object) -> bool:
        """Have its rule run again, and say whether all is accounted for."""
        pair = pair_of(obj)
        active = self._served.rules.get(pair.rule)
        if active is None or not active.rule.synchronize:
            return True
        for kind in active.triggers:
            watch = self._triggers.get(Subject.of(active, kind))
            if watch is None or group_kind(kind) != group_kind(pair.kind):
                continue
            lister = watch.informer.lister
            found = lister.by_index(BY_UID, pair.uid) if pair.uid else [lister.get(pair.trigger)]
            for trigger in filter(None, found):
                again = Pair(self._served.key, pair.rule, kind, trigger.key, trigger.uid)
                place: tuple[Kind, Key] = obj.kind, obj.key
                self._served.ledger.add(again, REFRESH, after=self._damper.delay(place))
                return True
        return False


def _await(informer: Informer, registration: Registration) -> None:
    try:
        synced = registration.wait_for_sync(_PATIENCE_WITH_FAILURE)
    except SyncTimeout:
        if informer.status().state == "failing":
            raise
        synced = registration.wait_for_sync(_SYNC_TIMEOUT)
    if not synced:
        raise Stopped("stopped while waiting for a watch")


def _is_listing(informer: Informer) -> bool:
    return informer.status().state == "listing"
