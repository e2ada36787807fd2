"""What becomes of a rule's downstream objects when the rule goes, or comes to name others."""

from collections.abc import Collection
from typing import Literal

from ....machinery import Key
from .book import Current, rules_in
from .kit import Kit
from .ownership import is_copy
from .records import PolicyRecord, RuleRecord

Ending = Literal["removed", "changed"]


def endings(
    record: PolicyRecord, current: Current | None, frozen: Collection[str]
) -> dict[str, Ending]:
    """A rule that is faulty or `frozen` has not ended: it may yet be repaired."""
    if current is None or current[1].uid != record.uid:
        return dict.fromkeys(record.rules, "removed")
    obj, policy = current
    present = {name for name, _ in rules_in(obj)}
    identities = {rule.name: rule.identity for rule in policy.rules if rule.name not in frozen}
    found: dict[str, Ending] = {}
    for name, entry in record.rules.items():
        if name not in present:
            found[name] = "removed"
        elif identities.get(name, entry.identity) != entry.identity:
            found[name] = "changed"
    return found


def wind_up(kit: Kit, policy: Key, rule: str, entry: RuleRecord, ending: Ending) -> None:
    """It can be repeated, so the record is changed only afterwards."""
    if ending == "removed" and (entry.orphan or not entry.synchronize):
        return
    # All of the list first: its snapshot would expire during a long clean-up.
    for obj in list(kit.ownership.of_rule(policy, rule, entry.kinds)):
        if ending == "changed":
            kit.ownership.release(obj)
        elif not (entry.clones and is_copy(obj)):
            kit.ownership.delete(obj)
