"""Goes through all that a rule has made and all that it could serve, and says what is due.

It runs when a rule comes into force and at each rescan. Its cost is a paged list of metadata for
each kind, and it writes nothing itself. Downstream objects are listed before triggers, so a
trigger that the second list lacks is gone, and not merely new.
"""

import threading
from collections.abc import Iterator

from ....machinery import Object
from ....policy import Trigger
from ..kinds import group_kind
from .findings import Finding, obstacle_to
from .kit import Kit
from .ownership import handle, handles, pair_of
from .pairs import GONE, REFRESH, SCAN, Pair
from .served import Active, Served
from .standalone import Watches


class Sweeps:
    """Knows which of one policy's rules are due for a sweep."""

    def __init__(self, kit: Kit, served: Served, watches: Watches | None, rescan: float) -> None:
        self._kit, self._served, self._watches, self._rescan = kit, served, watches, rescan
        self._swept: dict[Active, float] = {}
        self._in_doubt = threading.Event()
        self.postponed = False
        """Whether the last call left one out, since a worker still ran its earlier form."""

    def doubt(self) -> None:
        """Make the synchronized rules due: a patch need not be repeatable. For any thread."""
        self._in_doubt.set()

    def run_due(self, now: float) -> list[Finding]:
        if self._in_doubt.is_set():
            self._in_doubt.clear()
            self._swept = {a: when for a, when in self._swept.items() if not a.rule.synchronize}
        rules, busy = self._served.rules, self._served.outdated_runs()
        self.postponed = bool(busy)
        self._swept = {
            active: when
            for active, when in self._swept.items()
            if active in rules.values() and now < when + self._rescan
        }
        findings = []
        for name, active in rules.items():
            # With no request there is no user, and a rule that reads one would render wrongly.
            blind = self._watches is None and (active.rule.matches_user or active.rule.reads_user)
            if name in busy or blind or active in self._swept:
                continue
            if obstacle := obstacle_to(name, Sweep(self._kit, self._served, active).queue_work):
                findings.append(obstacle)
                continue
            if self._watches is not None:
                self._watches.revisit(active)
            self._swept[active] = now
        return findings


class Sweep:
    def __init__(self, kit: Kit, served: Served, active: Active) -> None:
        self._kit, self._served, self._active = kit, served, active
        self._rule = active.rule

    def queue_work(self) -> None:
        """Refresh the pairs that were served, serve existing triggers, and bury the gone."""
        ledger, rule = self._served.ledger, self._rule
        made = self._made() if rule.synchronize else {}
        if not (made or rule.serves_existing):
            return
        for pair, trigger in self._triggers():
            was_served = [made.pop(name, None) for name in handles(pair)]
            if any(was_served):
                ledger.add(pair, REFRESH, low_priority=True)
            elif rule.serves_existing and self._matches(trigger):
                ledger.add(pair, SCAN, low_priority=True)
        if self._active.traits.cleans_up and self._served.entry(rule.name).accounted:
            for pair in filter(self._was_listed, made.values()):
                ledger.add(pair, GONE, low_priority=True)

    def release_orphans(self) -> None:
        """Let go of what lost its trigger while no record said that it should follow it."""
        made = self._made()
        if made:
            for pair, _ in self._triggers():
                for name in handles(pair):
                    made.pop(name, None)
        if orphans := {name for name, pair in made.items() if self._was_listed(pair)}:
            for obj in list(self._downstream()):
                if handle(pair_of(obj)) in orphans:
                    self._kit.ownership.release(obj)

    def _downstream(self) -> Iterator[Object]:
        kinds = self._served.entry(self._rule.name).kinds
        return self._kit.ownership.of_rule(self._served.key, self._rule.name, kinds)

    def _made(self) -> dict[str, Pair]:
        pairs = map(pair_of, self._downstream())
        return {handle(pair): pair for pair in pairs if pair.uid or pair.trigger.name}

    def _triggers(self) -> Iterator[tuple[Pair, Object]]:
        policy = self._served.key
        for kind in self._active.triggers:
            for obj in self._kit.cluster.each(kind, policy.namespace):
                if obj.deletion_timestamp is None:
                    yield Pair(policy, self._rule.name, kind, obj.key, obj.uid), obj

    def _was_listed(self, pair: Pair) -> bool:
        return group_kind(pair.kind) in map(group_kind, self._active.triggers)

    def _matches(self, obj: Object) -> bool:
        active = self._active
        return self._kit.engine.mismatch(active.policy, active.rule, Trigger(obj.to_dict())) is None
