"""What a policy's record has to say, given what the policy says and has said."""

from collections.abc import Collection

from msgspec.structs import replace

from ....machinery import Key, Object
from ....policy import Rule
from ... import get_condition
from .book import Current, Wishes
from .checks import Verdict, is_ours
from .edits import locked_part
from .kit import Kit
from .records import FORMAT, Mark, PolicyRecord, RuleRecord
from .stamps import stamp, version_of
from .traits import Traits


def as_wished(entry: RuleRecord, wishes: Wishes | None) -> RuleRecord:
    if wishes is None:
        return entry
    return replace(entry, **wishes._asdict(), accounted=entry.accounted and wishes.synchronize)


class Recording:
    def __init__(self, kit: Kit, *, standalone: bool) -> None:
        self._kit, self._standalone = kit, standalone
        home = kit.cluster.namespace(kit.services.namespace)
        self._home = "" if home is None else home.uid

    def load(self, policy: Key) -> PolicyRecord | None:
        """Not one that came from a backup, which speaks of uids that no longer exist."""
        record = self._kit.records.load(policy)
        return record if record is not None and record.home == self._home else None

    def updated(
        self,
        record: PolicyRecord | None,
        current: Current,
        verdict: Verdict,
        frozen: Collection[str],
    ) -> PolicyRecord | None:
        """None for a policy that has never had a rule of ours."""
        obj, policy = current
        rules = dict(record.rules) if record else {}
        for rule in policy.rules:
            if is_ours(rule) and rule.name not in frozen:
                entry = rules.get(rule.name) or self._first_entry(obj, rule, record is None)
                kinds = (*entry.kinds, *verdict.downstream.get(rule.name, ()))
                entry = replace(
                    entry,
                    synchronize=rule.synchronize,
                    orphan=rule.orphan_on_delete,
                    clones=entry.clones or any(form.type == "clone" for form in rule.forms),
                    kinds=tuple(dict.fromkeys(kinds)),
                    accounted=entry.accounted and Traits.of(policy, rule).cleans_up,
                    accepted=locked_part(rule),
                )
                if not self._standalone:  # Kyverno's webhook sees the triggers, and we do not
                    entry = replace(entry, inherited=True, accounted=False, checkpoints={})
                rules[rule.name] = entry
        if not rules and record is None:
            return None
        reference, generation = policy.reference, policy.generation
        return PolicyRecord(FORMAT, reference, policy.uid, generation, self._home, rules)

    def _first_entry(self, obj: Object, rule: Rule, first_of_policy: bool) -> RuleRecord:
        # The cache has dropped the managedFields, which say when the policy was last edited.
        live = self._kit.cluster.read(obj.kind, obj.key, metadata_only=True)
        edited = stamp(live if live is not None and obj.generation > 1 else obj).theirs
        return RuleRecord(
            identity=rule.identity,
            since=Mark(version_of(obj), edited),
            inherited=first_of_policy and _was_in_force(obj),
        )


def _was_in_force(policy: Object) -> bool:
    """Kyverno's Ready names no generation. Ours may be of one that did not have the rule yet."""
    ready = get_condition(policy, "Ready") or {}
    generation = ready.get("observedGeneration") or policy.generation
    return ready.get("status") == "True" and generation == policy.generation
