"""Which of a policy's rules can run in this cluster, and why each of the others cannot.

In standalone mode these are the checks of Kyverno's policy webhook, and a rule that fails one
waits until it passes. Beside Kyverno the webhook has spoken, so a finding is only reported.
"""

import functools
from collections.abc import Iterator
from dataclasses import dataclass, field

from ....machinery import Kind
from ....policy import (
    Form,
    KindSelector,
    LookupFailed,
    Policy,
    PolicyError,
    Rule,
    globs,
    has_variables,
    labels,
    no_such_kind,
    resource_of,
    source_resources,
)
from ..mutation_check import check_mutations
from .findings import Finding
from .kit import Kit
from .ownership import misfit
from .rights import WATCH, rights_for


@dataclass
class Verdict:
    triggers: dict[str, tuple[Kind, ...]] = field(default_factory=dict)
    """By the name of each rule that can run."""
    downstream: dict[str, tuple[Kind, ...]] = field(default_factory=dict)
    findings: list[Finding] = field(default_factory=list)


def is_ours(rule: Rule) -> bool:
    return rule.generates or rule.mutates_existing


class Checker:
    def __init__(self, kit: Kit, policy: Policy, *, standalone: bool) -> None:
        self._kit, self._policy, self._standalone = kit, policy, standalone
        self._refused = functools.cache(kit.cluster.refused)

    def verdict(self, edits: list[Finding]) -> Verdict:
        policy, verdict = self._policy, Verdict(findings=list(edits))
        schemas = self._kit.services.schemas
        for problem in (*policy.problems, *check_mutations(policy, schemas)):
            message = ": ".join(filter(None, (problem.field, problem.message)))
            verdict.findings.append(Finding(problem.rule, "invalid", message))
        for problem in self._kit.engine.check(policy):
            reason = "unknown_kind" if problem.unknown_kind else "invalid"
            verdict.findings.append(Finding(problem.rule, reason, problem.message))
        for rule in filter(is_ours, policy.rules):
            faulty = any(finding.rule in ("", rule.name) for finding in verdict.findings)
            if not (faulty and self._standalone):
                self._admit(rule, verdict)
        return verdict

    def _admit(self, rule: Rule, verdict: Verdict) -> None:
        triggers = tuple(dict.fromkeys(self._trigger_kinds(rule, verdict.findings)))
        made = [(form, kind) for form in rule.forms for kind in self._kinds_of(form)]
        if self._standalone:
            obstacles = list(self._obstacles(rule, triggers, made))
            verdict.findings += obstacles
            if obstacles or not triggers:
                return
        verdict.triggers[rule.name] = triggers
        verdict.downstream[rule.name] = tuple(dict.fromkeys(kind for _, kind in made))

    def _trigger_kinds(self, rule: Rule, findings: list[Finding]) -> Iterator[Kind]:
        """Those that can be listed. A kind that cannot does not hold up the rule's others."""
        for selector in rule.kinds:
            served = self._kit.services.schemas.resources(
                selector.group, selector.version, selector.kind
            )
            if not served:
                findings.append(Finding(rule.name, "unknown_kind", str(no_such_kind(selector))))
                continue
            seen = [
                resource.kind
                for resource in served
                if set(WATCH) <= resource.verbs
                and (resource.namespaced or not self._policy.namespace)
                and _shows_in_a_watch(selector)
            ]
            if not seen and self._standalone:
                message = f"no watch shows {selector} here, so it cannot be a trigger"
                findings.append(Finding(rule.name, "unsupported", message))
            yield from seen

    def _kinds_of(self, form: Form) -> list[Kind]:
        """Those that are known before a trigger comes. `Engine.check` reports the unknown."""
        cluster = self._kit.cluster
        try:
            if form.type == "cloneList":
                named = [kind for kind in form.source_kinds if not has_variables(kind)]
                return [found.kind for kind in named for found in source_resources(cluster, kind)]
            if has_variables(form.api_version + form.kind):
                return []
            return [resource_of(cluster, form.api_version, form.kind).kind]
        except (LookupFailed, PolicyError):
            return []

    def _obstacles(
        self, rule: Rule, triggers: tuple[Kind, ...], made: list[tuple[Form, Kind]]
    ) -> Iterator[Finding]:
        names = {labels.POLICY_NAME: self._policy.name, labels.RULE_NAME: rule.name}
        if rule.generates and (why := misfit(names)):
            message = f"its name and the policy's have to label what it generates: {why}"
            yield Finding(rule.name, "invalid", message)
        elif rule.matches_user:
            message = "it matches on subjects, roles or clusterRoles, which no watch shows"
            yield Finding(rule.name, "unsupported", message)
        elif rule.operations == {"CONNECT"}:
            yield Finding(rule.name, "unsupported", "no watch shows a CONNECT")
        else:
            schemas = self._kit.services.schemas
            for verbs, kind, namespace in rights_for(self._policy, rule, triggers, made, schemas):
                if lacking := self._refused(verbs, kind, namespace):
                    where = f"the namespace {namespace}" if namespace else "the whole cluster"
                    message = (
                        f"the controller may not {', '.join(lacking)} {kind} in {where}. "
                        "Grant that with an RBAC Role or ClusterRole and a binding."
                    )
                    yield Finding(rule.name, "forbidden", message)


def _shows_in_a_watch(selector: KindSelector) -> bool:
    return any(globs.matches(selector.subresource, part) for part in ("", "status"))
