"""Runs policies on one trigger in the order of a cluster, and records what each rule did.

First every policy mutates the trigger, as admission would. Then the rules that generate or have
targets see the result. No trigger sees what another one caused.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from ....policy import (
    Engine,
    Evaluation,
    Manifest,
    Policy,
    PolicyError,
    PolicyException,
    Rule,
    Settings,
    Skipped,
    Trigger,
)
from .formats import Values
from .offline import Identity, Snapshot

OPERATIONS = ("CREATE", "UPDATE", "DELETE", "CONNECT")


@dataclass(frozen=True)
class Outcome:
    """What a rule did for a trigger; or, if it has targets, to one of them."""

    policy: Policy
    rule: Rule
    trigger: Manifest
    status: Literal["pass", "skip", "error"] = "pass"
    message: str = ""
    matched: bool = True
    generated: Sequence[Manifest] = ()
    target: Identity | None = None
    before: Manifest | None = None  # the trigger or the target, as the rule found it
    after: Manifest | None = None  # as the rule left it
    final: Manifest | None = None  # as the last rule of the policy left it


@dataclass(frozen=True)
class Simulation:
    policies: Sequence[Policy]
    snapshot: Snapshot
    values: Values
    exceptions: Sequence[PolicyException] = ()
    requester: Manifest | None = None
    # Objects that only one rule sees, by the policy's reference and the rule's name.
    sources: Mapping[tuple[str, str], Sequence[Manifest]] = field(default_factory=dict)

    def run(self, obj: Manifest) -> list[Outcome]:
        outcomes = []
        for in_background in (False, True):
            for policy in self.policies:
                rules = [
                    rule
                    for rule in policy.rules
                    if (rule.generates or rule.mutates_existing) == in_background
                ]
                obj, of_policy = self._run_policy(policy, rules, obj)
                outcomes += of_policy
        return outcomes

    def _run_policy(
        self, policy: Policy, rules: list[Rule], obj: Manifest
    ) -> tuple[Manifest, list[Outcome]]:
        outcomes: list[Outcome] = []
        targets: dict[Identity, Manifest] = {}
        unpatched = obj
        for rule in rules:
            blank = Outcome(policy, rule, obj)
            if policy.apply_one and any(outcome.status == "pass" for outcome in outcomes):
                reason = "applyRules is One, and an earlier rule has applied"
                outcomes.append(replace(blank, status="skip", message=reason))
                continue
            try:
                for outcome in self._run_rule(blank, unpatched, targets):
                    outcomes.append(outcome)
                    if outcome.after and outcome.target:
                        targets[outcome.target] = outcome.after
                    elif outcome.after:
                        obj = outcome.after
            except PolicyError as error:
                outcomes.append(replace(blank, status="error", message=str(error)))
        return obj, [
            replace(o, final=targets.get(o.target, o.before) if o.target else obj) for o in outcomes
        ]

    def _run_rule(
        self, blank: Outcome, unpatched: Manifest, targets: dict[Identity, Manifest]
    ) -> Iterator[Outcome]:
        evaluation = self._evaluate(blank, unpatched, list(targets.values()))
        if isinstance(evaluation, Skipped):
            yield _skipped(blank, evaluation)
        elif blank.rule.generates:
            generated = evaluation.generate()
            if generated.downstream or not generated.failures:
                yield replace(blank, generated=[one.manifest for one in generated.downstream])
            yield from (replace(blank, status="error", message=str(f)) for f in generated.failures)
        elif blank.rule.mutates_existing:
            yield from _patch_targets(blank, evaluation, targets)
        else:
            yield _patched(replace(blank, before=blank.trigger), evaluation.patch_trigger())

    def _evaluate(
        self, blank: Outcome, unpatched: Manifest, patched: list[Manifest]
    ) -> Skipped | Evaluation:
        policy, rule, obj = blank.policy, blank.rule, blank.trigger
        snapshot = self.snapshot.plus(
            [*self.sources.get((policy.reference, rule.name), ()), *patched]
        )
        settings = Settings(tenant_service_calls=True)  # none is made here
        engine = Engine(
            snapshot, snapshot, settings=lambda: settings, exceptions=lambda: self.exceptions
        )
        presets = self.values.presets(policy, rule.name, Identity.of(obj).key.name)
        operation = presets.values.get("request.operation") or "CREATE"
        kind, subresource = self.values.parent_of(obj)
        trigger = Trigger(
            obj,
            old_object=obj if operation in ("UPDATE", "DELETE") else None,
            operation=operation if operation in OPERATIONS else "CREATE",
            subresource=subresource,
            requester=self.requester,
            kind=kind,
            unpatched=unpatched,
        )
        return engine.evaluate(policy, rule, trigger, presets=presets)


def _patch_targets(
    blank: Outcome, evaluation: Evaluation, patched: Mapping[Identity, Manifest]
) -> Iterator[Outcome]:
    targets = evaluation.targets()
    for target in targets.found:
        identity = Identity.of(target.object)
        # Two entries of one rule may select the same object.
        target = replace(target, object=patched.get(identity, target.object))
        outcome = replace(blank, target=identity, before=target.object)
        try:
            yield _patched(outcome, evaluation.patch(target))
        except PolicyError as error:
            yield replace(outcome, status="error", message=str(error))
    yield from (replace(blank, status="error", message=str(f)) for f in targets.failures)
    if not targets.found and not targets.failures:
        yield replace(blank, status="skip", message="no object is a target")


def _patched(outcome: Outcome, result: Manifest | Skipped) -> Outcome:
    return (
        _skipped(outcome, result) if isinstance(result, Skipped) else replace(outcome, after=result)
    )


def _skipped(outcome: Outcome, why: Skipped) -> Outcome:
    return replace(outcome, status="skip", message=why.message, matched=why.cause != "match")
