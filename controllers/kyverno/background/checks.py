"""Which of a policy's rules can run in this cluster, and why each of the others cannot.

In standalone mode these are the checks of Kyverno's policy webhook, and a rule that fails one
waits until it passes. Beside Kyverno the webhook has spoken, so a finding is only reported.
"""

import functools
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ....client import NotLeader
from ....machinery import Kind
from ....policy import (
    Form,
    KindSelector,
    LookupFailed,
    Policy,
    PolicyError,
    Rule,
    check_edit,
    globs,
    has_variables,
    resource_of,
    source_resources,
)
from ..mutation_check import check_mutations
from .failures import FORESEEN, is_passing, refusal
from .kit import Kit
from .records import PolicyRecord

_WATCH = ("list", "watch")
_LOCKED = ("name", "match", "exclude", "context", "preconditions")

_Need = tuple[tuple[str, ...], Kind, str]  # verbs, and the namespace or "" for all


class Finding(NamedTuple):
    rule: str
    reason: str  # for the metric
    message: str

    def __str__(self) -> str:
        return f"rule {self.rule}: {self.message}" if self.rule else self.message


@dataclass
class Verdict:
    triggers: dict[str, tuple[Kind, ...]] = field(default_factory=dict)
    """By the name of each rule that can run."""
    downstream: dict[str, tuple[Kind, ...]] = field(default_factory=dict)
    findings: list[Finding] = field(default_factory=list)


def is_ours(rule: Rule) -> bool:
    return rule.generates or rule.mutates_existing


def obstacle_to(rule: str, step: Callable[[], None]) -> Finding | None:
    """Take the step. If it is refused, that holds up only its own rule."""
    try:
        step()
    except NotLeader:
        raise
    except (*FORESEEN, TimeoutError) as error:
        if is_passing(error) and not isinstance(error, TimeoutError):
            raise
        return Finding(rule, refusal(error) or "invalid", str(error))
    return None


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
            reason = "unknown_kind" if "no kind" in problem.message else "invalid"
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
                message = f"the cluster has no kind {selector}: check its spelling and its CRD"
                findings.append(Finding(rule.name, "unknown_kind", message))
                continue
            seen = [
                resource.kind
                for resource in served
                if set(_WATCH) <= resource.verbs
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
        if rule.matches_user:
            message = "it matches on subjects, roles or clusterRoles, which no watch shows"
            yield Finding(rule.name, "unsupported", message)
        elif rule.operations == {"CONNECT"}:
            yield Finding(rule.name, "unsupported", "no watch shows a CONNECT")
        else:
            needs: list[_Need]
            needs = [(("get", *_WATCH), kind, self._policy.namespace) for kind in triggers]
            for form, kind in made:
                needs += self._needs_of_form(rule, form, kind)
            for verbs, kind, namespace in [*needs, *self._needs_of_targets(rule)]:
                if lacking := self._refused(verbs, kind, namespace):
                    where = f"the namespace {namespace}" if namespace else "the whole cluster"
                    message = (
                        f"the controller may not {', '.join(lacking)} {kind} in {where}. "
                        "Grant that with an RBAC Role or ClusterRole and a binding."
                    )
                    yield Finding(rule.name, "forbidden", message)

    def _needs_of_form(self, rule: Rule, form: Form, kind: Kind) -> Iterator[_Need]:
        apply = self._policy.use_server_side_apply
        verbs = ("get", "create", *("patch",) * apply)
        if rule.synchronize:
            verbs += ("delete", *("update",) * (not apply))
            yield _WATCH, kind, self._policy.namespace
        yield verbs, kind, self._scope(form.namespace)
        if form.type != "data":
            listing = _WATCH if rule.synchronize else ("list",) * (form.type == "cloneList")
            yield ("get", *listing), kind, self._scope(form.source_namespace)

    def _needs_of_targets(self, rule: Rule) -> Iterator[_Need]:
        """Only for main resources that are named in full. Running the rule shows the rest."""
        mutate: Mapping[str, Any] = rule.manifest.get("mutate") or {}
        for target in mutate.get("targets") or ():
            api_version, kind = target.get("apiVersion") or "", target.get("kind") or ""
            if has_variables(api_version + kind) or globs.has_wildcard(api_version + kind):
                continue
            selector = KindSelector.join(api_version, kind)
            found = self._kit.services.schemas.resources(
                selector.group, selector.version, selector.kind
            )
            if len(found) == 1 and not selector.subresource:
                yield ("get", "update"), found[0].kind, self._scope(target.get("namespace") or "")

    def _scope(self, namespace: str) -> str:
        open_ended = has_variables(namespace) or globs.has_wildcard(namespace)
        return self._policy.namespace or ("" if open_ended else namespace)


def _shows_in_a_watch(selector: KindSelector) -> bool:
    return any(globs.matches(selector.subresource, part) for part in ("", "status"))
