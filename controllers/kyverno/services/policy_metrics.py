"""Which policies and rules there are, and how often they change, as metrics.

It shares the controller's caches, and keeps only the labels of each policy.
"""

import threading
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from prometheus_client import Metric

from ....informers import InformerFactory, drop_managed_fields
from ....machinery import Key, Object
from ... import get_condition
from ..kinds import POLICIES
from .exposure import Exposure, Labels
from .series import Family, Row, Tally

_RULES = Family("kyverno_policy_rule_info_total", "gauge", "1 for each rule of each policy.")
_CHANGES = Family("kyverno_policy_changes_total", "counter", "Policies created, edited or deleted.")
_RULE_TYPES = {
    "mutate": "mutate",
    "validate": "validate",
    "generate": "generate",
    "verifyImages": "imageVerify",
}


def policy_labels(key: Key, spec: Mapping[str, Any]) -> Labels:
    actions = [spec.get("validationFailureAction")]
    for rule in spec.get("rules") or ():
        if isinstance(validate := rule.get("validate"), Mapping):
            actions.append(validate.get("failureAction"))
    enforces = any(str(action).lower() == "enforce" for action in actions)
    return (
        ("policy_name", key.name),
        ("policy_namespace", key.namespace or "-"),
        ("policy_type", "namespaced" if key.namespace else "cluster"),
        ("policy_validation_mode", "enforce" if enforces else "audit"),
        ("policy_background_mode", "false" if spec.get("background") is False else "true"),
    )


class _Summary(NamedTuple):
    labels: Labels
    rules: tuple[tuple[str, str], ...]  # names and types
    ready: bool

    @classmethod
    def of(cls, policy: Object) -> "_Summary":
        spec = policy.at("spec", default={})
        rules = tuple((rule.get("name", ""), _type_of(rule)) for rule in spec.get("rules") or ())
        ready = (get_condition(policy, "Ready") or {}).get("status") == "True"
        return cls(policy_labels(policy.key, spec), rules, ready)

    def rows(self) -> list[Row]:
        ready = ("status_ready", str(self.ready).lower())
        return [
            ((*self.labels, ("rule_name", name), ("rule_type", type), ready), [1])
            for name, type in self.rules
        ]


class PolicyMetrics:
    def __init__(self, informers: InformerFactory, exposure: Callable[[], Exposure]) -> None:
        self._exposure, self._changes = exposure, Tally(_CHANGES, exposure)
        self._lock = threading.Lock()  # guards _policies
        self._policies: dict[Key, _Summary] = {}
        for kind in POLICIES:
            informers.get(kind, transform=drop_managed_fields).add_handler(
                on_add=lambda policy: self._note(policy, "created"),
                on_update=lambda old, new: self._note(
                    new, "updated" if old.generation != new.generation else ""
                ),
                on_delete=lambda policy: self._note(policy, "deleted"),
                name="policy-metrics",
            )

    def render(self) -> list[Metric]:
        with self._lock:
            summaries = list(self._policies.values())
        rows = [row for summary in summaries for row in summary.rows()]
        return [_RULES.render(self._exposure(), rows), self._changes.render()]

    def _note(self, policy: Object, change: str) -> None:
        summary = _Summary.of(policy)
        with self._lock:
            if change == "deleted":
                self._policies.pop(policy.key, None)
            else:
                self._policies[policy.key] = summary
        if change:
            self._changes.add((*summary.labels, ("policy_change_type", change)))


def _type_of(rule: Mapping[str, Any]) -> str:
    return next((type for field, type in _RULE_TYPES.items() if rule.get(field)), "-")
