"""The edits to a generate rule that Kyverno's webhook refuses, found after the fact."""

from typing import Any

from ....policy import Policy, Rule, check_edit
from .findings import Finding
from .records import PolicyRecord

_LOCKED = ("name", "match", "exclude", "context", "preconditions")


def locked_part(rule: Rule) -> dict[str, Any] | None:
    """What `refused_edits` needs to remember of a rule."""
    return {f: rule.manifest[f] for f in _LOCKED if f in rule.manifest} if rule.generates else None


def refused_edits(policy: Policy, record: PolicyRecord | None) -> list[Finding]:
    """Those that a webhook would not have let in. Their rules stand still until they are undone."""
    entries = record.rules if record is not None and record.uid == policy.uid else {}
    before = [
        {**entry.accepted, "generate": rule.manifest["generate"]}
        for rule in policy.rules
        if rule.generates
        and (entry := entries.get(rule.name))
        and entry.accepted
        and entry.identity == rule.identity  # or it starts afresh, as a new rule would
    ]
    old = {**policy.manifest, "spec": {"rules": before}}
    problems = check_edit(old, policy.manifest) if before else ()
    return [Finding(p.rule, "invalid", f"{p.field}: {p.message}") for p in problems]
