"""The policies as their watch has told them, each compiled once for a generation.

The cache would not do. It can be ahead of the events, and the clean-up after a rule depends on the
last state in which the rule was seen, which may be one that no reconcile ever read.
"""

import logging
import threading
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from ....informers import InformerFactory, Registration, drop_managed_fields
from ....machinery import Key, Kind, Object, Stop
from ....policy import Policy, compile_policy
from ..kinds import POLICIES

log = logging.getLogger("kubeloop.kyverno")


class Wishes(NamedTuple):
    """What a rule says about its end, read without compiling it: a faulty rule has wishes too."""

    synchronize: bool
    orphan: bool


Current = tuple[Object, Policy]
Heard = dict[tuple[str, str], Wishes]  # by policy uid and rule


def kind_of(policy: Key) -> Kind:
    return POLICIES[bool(policy.namespace)]


def rules_in(policy: Object) -> Iterator[tuple[str, dict[str, Any]]]:
    rules = policy.at("spec", "rules")
    for rule in rules if isinstance(rules, list) else ():
        if isinstance(rule, dict) and isinstance(rule.get("name"), str):
            yield rule["name"], rule


class Book:
    def __init__(self, informers: InformerFactory, on_change: Callable[[Key], None]) -> None:
        self._informers = [informers.get(k, transform=drop_managed_fields) for k in POLICIES]
        self._on_change = on_change
        self._registrations: list[Registration] = []
        self._lock = threading.Lock()  # guards the three fields below
        self._latest: dict[Key, Object] = {}
        self._compiled: dict[Key, Policy] = {}
        self._wishes: dict[Key, Heard] = {}

    def open(self, stop: Stop) -> bool:
        """Read every policy, and go on listening. False if stopped first."""
        self._registrations = [
            informer.add_handler(
                on_add=self._put,
                on_update=lambda _, new: self._put(new),  # somebody may have overwritten our status
                on_delete=self._remove,
                name="policies",
            )
            for informer in self._informers
        ]
        return all(one.wait_for_sync(stop=stop) for one in self._registrations)

    def close(self) -> None:
        for registration in self._registrations:
            registration.close()
        with self._lock:
            self._latest, self._compiled, self._wishes = {}, {}, {}

    def cached(self, key: Key) -> Object | None:
        """The newest state that this process knows, with its own writes to the status."""
        return self._informers[bool(key.namespace)].lister.get(key)

    def read(self, key: Key) -> tuple[Current | None, Heard]:
        """The policy, and all wishes since `forget`, also of rules and policies that are gone.

        Both are of one moment, or the policy would be recorded over a later wish.
        """
        with self._lock:
            obj, policy = self._latest.get(key), self._compiled.get(key)
            wishes = dict(self._wishes.get(key, {}))
        if obj is None:
            return None, wishes
        if policy is None or (policy.uid, policy.generation) != (obj.uid, obj.generation):
            manifest = obj.to_dict()
            manifest.pop("status", None)
            policy = compile_policy(manifest)
            for warning in policy.warnings:
                log.warning("%s", warning)
            with self._lock:
                if key in self._latest:
                    self._compiled[key] = policy
        return (obj, policy), wishes

    def forget(self, key: Key, wishes: Heard) -> None:
        with self._lock:
            if self._wishes.get(key) == wishes:
                del self._wishes[key]

    def _put(self, obj: Object) -> None:
        wishes = {(obj.uid, name): _wishes(rule) for name, rule in rules_in(obj)}
        with self._lock:
            self._latest[obj.key] = obj
            self._wishes.setdefault(obj.key, {}).update(wishes)
        self._on_change(obj.key)

    def _remove(self, obj: Object) -> None:
        with self._lock:
            self._latest.pop(obj.key, None)
            self._compiled.pop(obj.key, None)
        self._on_change(obj.key)


def _wishes(rule: dict[str, Any]) -> Wishes:
    generate = rule.get("generate")
    generate = generate if isinstance(generate, dict) else {}
    return Wishes(
        generate.get("synchronize") is True, bool(generate.get("orphanDownstreamOnPolicyDelete"))
    )
