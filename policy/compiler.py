"""Turns a manifest into a Policy, and says what is wrong with each rule that it refuses."""

import hashlib
import json
from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

from ..machinery import Kind
from . import schema
from .checks import Checker
from .conditions import as_groups
from .errors import PolicyError, located
from .inspection import Survey
from .json_data import check_depth, clone
from .kinds import KindSelector
from .model import Form, Policy, Problem, Rule
from .templates import has_variables

_VALIDATIONS = (
    "anyPattern",
    "assert",
    "cel",
    "deny",
    "foreach",
    "manifests",
    "pattern",
    "podSecurity",
)


def compile_policy(manifest: Mapping[str, Any], *, given: Collection[str] = ()) -> Policy:
    """A faulty rule becomes a Problem, and spares the others. `given` names preset variables."""
    try:
        head = schema.read_head(manifest)
    except schema.BadField as error:
        return Policy(Kind("", ""), "", problems=(Problem("", error.field, error.reason),))
    policy = Policy(
        kind=Kind(head.api_version, head.kind),
        name=head.metadata.name,
        namespace=(head.metadata.namespace or "default") if head.kind == "Policy" else "",
        uid=head.metadata.uid,
        generation=head.metadata.generation,
        manifest=manifest,
    )
    try:
        spec = schema.read(_without_rules(manifest.get("spec")), schema.PolicySpec)
        rules = manifest["spec"].get("rules") or []
        if not isinstance(rules, list):
            raise schema.BadField("rules", "it must be a list")
    except schema.BadField as error:
        problem = Problem("", f"spec.{error.field}".rstrip("."), error.reason, policy.reference)
        return replace(policy, problems=(problem,))
    compiler = _Compiler(policy, spec, given)
    for index, rule in enumerate(rules):
        compiler.add(index, rule)
    return replace(
        policy,
        rules=tuple(compiler.rules),
        problems=tuple(compiler.problems),
        warnings=tuple(compiler.warnings),
        passed_over=tuple(
            name for name, type_ in compiler.types.items() if type_ not in ("generate", "mutate")
        ),
        rule_types=compiler.types,
        use_server_side_apply=spec.use_server_side_apply,
        apply_one=spec.apply_rules == "One",
        admission=spec.admission,
    )


def check_edit(
    old_manifest: Mapping[str, Any], new_manifest: Mapping[str, Any]
) -> tuple[Problem, ...]:
    """The edits that Kyverno's webhook refuses: those to the triggers of a generate rule."""
    before = {rule.name: rule.spec for rule in compile_policy(old_manifest).rules if rule.generates}
    after = compile_policy(new_manifest)
    fields = ["context", "preconditions", "exclude"]
    if any(rule.synchronize for rule in after.rules):
        fields.append("match")
    message = "this field of a generate rule cannot change: give the changed rule a new name"
    return tuple(
        Problem(rule.name, field, message, after.reference)
        for rule in after.rules
        if rule.generates and rule.name in before
        for field in fields
        if _field(rule.spec, field) != _field(before[rule.name], field)
    )


def _field(rule: schema.RuleSpec, name: str) -> object:
    return as_groups(rule.preconditions) if name == "preconditions" else getattr(rule, name)


def _without_rules(spec: object) -> object:
    return {**spec, "rules": None} if isinstance(spec, dict) else spec


class _Compiler:
    def __init__(self, policy: Policy, spec: schema.PolicySpec, given: Collection[str]) -> None:
        self.rules: list[Rule] = []
        self.problems: list[Problem] = []
        self.warnings: list[Problem] = []
        self.types: dict[str, str] = {}
        self._policy = policy
        self._spec = spec
        self._given = given
        if spec.generate_existing_on_policy_update:
            message = "Kyverno now refuses this old name: write generateExisting"
            self._warn("", "spec.generateExistingOnPolicyUpdate", message)

    def add(self, index: int, raw: Any) -> None:
        name = raw.get("name") if isinstance(raw, dict) else None
        if not name or not isinstance(name, str):
            self._refuse("", f"spec.rules[{index}]", "a rule must be a map with a name")
        elif name in self.types:
            self._refuse(name, f"spec.rules[{index}].name", "an earlier rule has the same name")
            self.rules = [rule for rule in self.rules if rule.name != name]
        elif not (types := _types(raw)):
            self._refuse(name, "", "it has no generate, mutate, validate or verifyImages")
        else:
            self.types[name] = types[0]
            if len(types) > 1:
                self._refuse(name, "", f"it has both {types[0]} and {types[1]}: make it two rules")
            elif types[0] in ("generate", "mutate"):
                self._compile(name, raw)

    def _compile(self, name: str, raw: dict[str, Any]) -> None:
        try:
            with located(""):
                check_depth(raw)
                raw = clone(raw)  # the caller may go on to change its manifest
                spec = schema.read(raw, schema.RuleSpec)
                survey = Survey(spec)
                checker = Checker(self._policy.namespace, self._given)
                checker.rule(spec, survey, generates=self.types[name] == "generate")
                faults = [*checker.faults, *self._faults_with_spec(spec)]
                if not faults:
                    self.rules.append(self._rule(raw, spec, survey))
        except schema.BadField as error:
            return self._refuse(name, error.field, error.reason)
        except PolicyError as error:
            return self._refuse(name, "", str(error))
        for field, message in faults:
            self._refuse(name, field, message)
        for field in schema.unknown_fields(raw, spec):
            self._warn(name, field, schema.IGNORED)
        return None

    def _faults_with_spec(self, rule: schema.RuleSpec) -> list[tuple[str, str]]:
        mutates = self.types[rule.name] == "mutate"
        if mutates and self._serves_existing(rule) and not rule.mutate.targets:
            return [("mutate.targets", "it is missing, and mutateExistingOnPolicyUpdate needs it")]
        return []

    def _serves_existing(self, rule: schema.RuleSpec) -> bool:
        if self.types[rule.name] == "generate":
            own = rule.generate.generate_existing
            shared = self._spec.generate_existing or self._spec.generate_existing_on_policy_update
        else:
            own = rule.mutate.mutate_existing_on_policy_update
            shared = self._spec.mutate_existing_on_policy_update
        return shared if own is None else own

    def _rule(self, raw: dict[str, Any], spec: schema.RuleSpec, survey: Survey) -> Rule:
        generates, targets = self.types[spec.name] == "generate", spec.mutate.targets
        wanted = [block.resources for block in spec.match.blocks]
        blocks = (*spec.match.blocks, *spec.exclude.blocks)
        forms = tuple(map(_form, spec.generate.patterns.values())) if generates else ()
        return Rule(
            name=spec.name,
            generates=generates,
            mutates_existing=bool(targets),
            kinds=tuple(dict.fromkeys(KindSelector.parse(k) for one in wanted for k in one.kinds)),
            operations=frozenset(operation for one in wanted for operation in one.operations),
            matches_user=any(block.names_user for block in blocks),
            reads_user=survey.reads_user(),
            uses_namespace_selector=any(b.resources.namespace_selector is not None for b in blocks),
            needs_only_metadata=(generates or bool(targets)) and survey.reads_only_metadata(),
            serves_existing=self._serves_existing(spec),
            skip_background_requests=spec.skip_background_requests,
            synchronize=spec.generate.synchronize,
            orphan_on_delete=spec.generate.orphan_downstream_on_policy_delete,
            forms=forms,
            # As in Kyverno, an edit within a `foreach` releases nothing, and is rendered anew.
            identity=_identity(() if spec.generate.foreach else forms),
            target_kinds=tuple(
                dict.fromkeys(
                    KindSelector.join(target.api_version, target.kind)
                    for target in targets
                    if not has_variables(target.api_version + target.kind)
                )
            ),
            manifest=raw,
            spec=spec,
        )

    def _refuse(self, rule: str, field: str, message: str) -> None:
        self.problems.append(Problem(rule, field, message, self._policy.reference))

    def _warn(self, rule: str, field: str, message: str) -> None:
        self.warnings.append(Problem(rule, field, message, self._policy.reference))


def _types(rule: dict[str, Any]) -> list[str]:
    """Go clients write an empty map for each type that a rule is not, and defaults fill it."""
    types = [name for name in ("generate", "mutate") if _says_anything(rule.get(name))]
    validate = rule.get("validate")
    checks = isinstance(validate, dict) and any(map(validate.get, _VALIDATIONS))
    if rule.get("verifyImages"):
        types.append("verifyImages")
    return [*types, "validate"] if checks or (validate and not types) else types


def _says_anything(section: object) -> bool:
    return any(section.values()) if isinstance(section, dict) else bool(section)


def _form(pattern: schema.Pattern) -> Form:
    return Form(
        type=pattern.types[0] if pattern.types else "data",
        api_version=pattern.api_version,
        kind=pattern.kind,
        name=pattern.name,
        namespace=pattern.namespace,
        source_namespace=pattern.clone.namespace or pattern.clone_list.namespace,
        source_name=pattern.clone.name,
        source_kinds=pattern.clone_list.kinds,
        source_selector=pattern.clone_list.selector or None,
    )


def _identity(forms: tuple[Form, ...]) -> str:
    # Clusters store this. Any change to how it is made would release all that was ever generated.
    described = {
        json.dumps(
            [
                [form.api_version, form.kind, form.namespace, form.name],
                [form.source_namespace, form.source_name, sorted(form.source_kinds)],
                form.source_selector,
            ],
            sort_keys=True,
        )
        for form in forms
    }
    return hashlib.sha256("\n".join(sorted(described)).encode()).hexdigest()[:16]
