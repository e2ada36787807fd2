"""Finds misspelt fields and literals of the wrong type in a policy's patches, before they run.

Each rule is tried on a made-up object of each kind that it patches. A fault is reported only if it
is the patch's own and certain, so silence proves nothing. Mirrors Kyverno's ValidatePolicyMutation.
"""

import logging
import re
from typing import Any

from ...client import ApiError
from ...machinery import Kind
from ...policy import (
    PLACEHOLDER,
    KindSelector,
    Manifest,
    Policy,
    PolicyError,
    Problem,
    Rule,
    dry_patch,
    each_patch,
    globs,
    has_variables,
)
from ..crdsync import FieldError, SchemaRegistry

log = logging.getLogger("kubeloop.kyverno")

_SCALE = Kind("autoscaling/v1", "Scale")
_MOST_PER_RULE = 10

Faults = dict[tuple[str | int, ...], str]
"""By the path in the patched object, what to say."""


def check_mutations(policy: Policy, registry: SchemaRegistry) -> list[Problem]:
    """A kind that is unknown, or whose schema cannot be read, passes."""
    if (policy.manifest.get("spec") or {}).get("schemaValidation") is False:
        return []
    return [
        Problem(rule.name, _field(rule), message, policy.reference)
        for rule in policy.rules
        if not rule.generates
        for message in _check(rule, registry)[:_MOST_PER_RULE]
    ]


def _check(rule: Rule, registry: SchemaRegistry) -> list[str]:
    # What these two operations write comes from the object, and so here from the made-up one.
    if any(re.search(r"\b(copy|move)\b", text) for text in _json_patches(rule)):
        return []
    selectors = rule.target_kinds if rule.mutates_existing else rule.kinds
    found = [_check_selector(rule, selector, registry) for selector in selectors]
    if _may_pass_over_a_kind(rule):
        unknown = any(has_variables(t.kind + t.api_version) for t in rule.spec.mutate.targets)
        found = [] if unknown else [_common(found)]
    return list(dict.fromkeys(message for faults in found for message in faults.values()))


def _may_pass_over_a_kind(rule: Rule) -> bool:
    """If so, a patch that suits one of its kinds may never meet the others."""
    mutate = rule.spec.mutate
    return bool(
        rule.spec.preconditions
        or rule.manifest.get("exclude")
        or rule.spec.match.all
        or mutate.foreach
        or any(target.preconditions for target in mutate.targets)
    )


def _check_selector(rule: Rule, selector: KindSelector, registry: SchemaRegistry) -> Faults:
    """A selector may fit kinds that its author never thought of, so a fault must hold for all."""
    try:
        kinds = _kinds(selector, registry, every_version=not rule.mutates_existing)
        return _common([_check_kind(rule, kind, registry) for kind in kinds])
    except ApiError as error:
        log.debug("the rule %s is not checked against %s: %s", rule.name, selector, error)
        return {}


def _kinds(selector: KindSelector, registry: SchemaRegistry, *, every_version: bool) -> list[Kind]:
    if globs.has_wildcard(selector.kind):
        return []  # it would load the schemas of the whole cluster
    if selector.subresource not in ("", "status", "ephemeralcontainers", "resize"):
        return [_SCALE] if selector.subresource == "scale" else []
    version = "?*" if every_version and selector.version == "*" else selector.version
    return [found.kind for found in registry.resources(selector.group, version, selector.kind)]


def _common(found: list[Faults]) -> Faults:
    first = found[0] if found else {}
    return {path: text for path, text in first.items() if all(path in other for other in found)}


def _check_kind(rule: Rule, kind: Kind, registry: SchemaRegistry) -> Faults:
    if (skeleton := registry.skeleton(kind)) is None:
        return {}
    head = {"apiVersion": kind.api_version, "kind": kind.kind}
    # A condition such as "?*" needs some text, and `+(key)` a gap. But in a gap, a JSON patch
    # would have to guess whether a missing parent is a map or a list.
    bases = [_with_text(skeleton)]
    if not any(_json_patches(rule)):
        bases.append(head)
    faults: Faults = {}
    for base in bases:
        try:
            patched = dry_patch(rule, base, merge_keys=registry.merge_keys)
        except PolicyError:
            continue  # as when it replaces something that only a real object has
        written = _difference(patched, base) | head
        for error in registry.validate(written):
            if _is_the_patchs_own(error, written, rule):
                faults.setdefault(error.path, f"in {kind}, {error}")
    return faults


def _with_text(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _with_text(entry) for name, entry in value.items()}
    if isinstance(value, list):
        return [_with_text(item) for item in value]
    return "text" if value == "" else value


def _difference(patched: Any, base: Any) -> Any:
    """`patched` without the fields that it has from `base`. List items keep their places."""
    if isinstance(patched, dict) and isinstance(base, dict):
        return {
            name: _difference(value, base.get(name))
            for name, value in patched.items()
            # Python takes false for 0.
            if name not in base or value != base[name] or repr(value) != repr(base[name])
        }
    if isinstance(patched, list) and isinstance(base, list) and base:
        return [_difference(item, base[0]) for item in patched]
    return patched


def _is_the_patchs_own(error: FieldError, written: Manifest, rule: Rule) -> bool:
    if error.fault not in ("unknown", "type") or not error.path:
        return False
    if any(PLACEHOLDER in str(step) or str(step).startswith("$") for step in error.path):
        return False
    if error.fault == "unknown":
        return True
    value: Any = written
    for step in error.path:
        value = value[step]
    if isinstance(value, str):
        is_index = value == "0" and "elementIndex" in str(rule.manifest)
        return PLACEHOLDER not in value and not is_index
    return value is not None  # in a list of a built-in kind, the server takes null for a zero


def _json_patches(rule: Rule) -> list[str]:
    return [patch.patches_json6902 for _, patch in each_patch(rule.spec.mutate, "mutate")]


def _field(rule: Rule) -> str:
    mutate = rule.spec.mutate
    if mutate.foreach:
        return "mutate.foreach"
    merges = mutate.patch_strategic_merge is not None
    return "mutate.patchStrategicMerge" if merges else "mutate.patchesJson6902"
