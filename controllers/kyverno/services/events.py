"""Kyverno's Events, word for word, since alerts match on them. Recording one never blocks."""

from collections.abc import Mapping
from typing import Any

from ....machinery import Object, Recorder
from ....manager import Manager
from ....policy import Policy
from .config import Config

_APPLIED, _ERROR = "PolicyApplied", "PolicyError"
_NO_ACTION = "None"
_IDENTITY = ("namespace", "name", "uid", "resourceVersion")

Manifest = Mapping[str, Any]


class Events:
    def __init__(self, manager: Manager, config: Config, omitted: frozenset[str]) -> None:
        self._config, self._omitted = config, omitted
        self._generate = manager.recorder("kyverno-generate")
        self._mutate = manager.recorder("kyverno-mutate")

    def generated(self, policy: Policy, rule_name: str, downstream: Manifest) -> None:
        """A downstream object was created. Its updates and its deletion have no Event."""
        made = _reference(downstream)
        self._applied(self._generate, _of(policy), "Resource Generated", "resource generated", made)
        note = (
            f"Created {made.kind.kind} {made.name} "
            f"as a result of applying policy {policy.name}/{rule_name}"
        )
        self._applied(self._generate, made, _NO_ACTION, note, None)

    def mutated(self, policy: Policy, target: Manifest) -> None:
        """A target was updated."""
        changed = _reference(target)
        self._applied(self._mutate, _of(policy), "Resource Mutated", "resource mutated", changed)

    def failed(
        self,
        policy: Policy,
        rule_name: str,
        related: Manifest | None,
        cause: str,
        *,
        generates: bool,
    ) -> None:
        """`related` is the trigger or the target. With no `rule_name`, the whole policy failed."""
        if _ERROR in self._omitted:
            return
        place = "/".join(filter(None, [policy.name, rule_name]))
        (self._generate if generates else self._mutate).warning(
            _of(policy),
            _ERROR,
            f"policy {place} error: {cause}",
            action=_NO_ACTION,
            related=None if related is None else _reference(related),
        )

    def _applied(
        self, recorder: Recorder, regarding: Object, action: str, note: str, related: Object | None
    ) -> None:
        if _APPLIED not in self._omitted and self._config.reports_success(action):
            recorder.normal(regarding, _APPLIED, note, action=action, related=related)


def _of(policy: Policy) -> Object:
    metadata = {"namespace": policy.namespace, "name": policy.name, "uid": policy.uid}
    api_version, kind = policy.kind
    return Object({"apiVersion": api_version, "kind": kind, "metadata": metadata})


def _reference(obj: Manifest) -> Object:
    """Only what identifies `obj`, which may be large."""
    metadata = obj.get("metadata") or {}
    return Object(
        {
            "apiVersion": obj.get("apiVersion", ""),
            "kind": obj.get("kind", ""),
            "metadata": {field: metadata.get(field) or "" for field in _IDENTITY},
        }
    )
