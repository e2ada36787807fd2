"""A policy's Ready condition and rule count, which in standalone mode nobody else writes."""

from collections import Counter

from ....client import Client, NotFound
from ....machinery import Object
from ....policy import Policy
from ... import set_condition
from .checks import is_ours
from .findings import Finding
from .own_writes import MANAGER

_COUNTED = ("validate", "generate", "mutate", "verifyImages")


def caveats(policy: Policy) -> list[str]:
    """What a reader of Ready might otherwise take for granted."""
    notes = []
    if idle := [*policy.passed_over, *(r.name for r in policy.rules if not is_ours(r))]:
        notes.append(f"not run, since they need an admission webhook: {', '.join(idle)}")
    if blind := [rule.name for rule in policy.rules if is_ours(rule) and rule.reads_user]:
        notes.append(f"request.userInfo is empty for: {', '.join(blind)}")
    return notes


def write_status(client: Client, obj: Object, policy: Policy, findings: list[Finding]) -> None:
    """`obj` is the policy as cached. Nothing is written if it says so already."""
    message = "; ".join([*(map(str, findings) if findings else ["Ready"]), *caveats(policy)])
    reason = "Failed" if findings else "Succeeded"
    changed = set_condition(obj, "Ready", not findings, reason=reason, message=message)
    types = Counter(policy.rule_types.values())
    counts = {name.lower(): types[name] for name in _COUNTED}
    if not changed and obj.at("status", "rulecount") == counts:
        return
    patch = {
        "metadata": {"resourceVersion": obj.resource_version},
        "status": {"conditions": obj["status"]["conditions"], "rulecount": counts, "ready": None},
    }
    try:
        client.patch(obj.kind, obj.key, patch, subresource="status", field_manager=MANAGER)
    except NotFound:
        return
