"""Goes through all that a rule has made and all that it could serve, and says what is due.

It runs when a rule comes into force and at each rescan. Its cost is a paged list of metadata for
each kind, and it writes nothing itself. Downstream objects are listed before triggers, so a
trigger that the second list lacks is gone, and not merely new.
"""

from collections.abc import Iterator

from ....machinery import Kind, Object
from ....policy import Trigger
from .kit import Kit
from .ownership import handle, handles, pair_of
from .pairs import GONE, REFRESH, SCAN, Pair
from .served import Active, Served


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
        return any(_same(pair.kind, kind) for kind in self._active.triggers)

    def _matches(self, obj: Object) -> bool:
        active = self._active
        return self._kit.engine.mismatch(active.policy, active.rule, Trigger(obj.to_dict())) is None


def _same(one: Kind, other: Kind) -> bool:
    return (one.group, one.kind) == (other.group, other.kind)
