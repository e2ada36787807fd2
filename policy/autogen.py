"""Copies of a policy's Pod rules for the workloads that make Pods, as admission would run them."""

import contextlib
import re
from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import Any

from . import schema
from .compiler import compile_policy
from .model import Policy, Rule
from .mutate import each_patch
from .paths import map_strings
from .request import POD_TEMPLATES

ANNOTATION = "pod-policies.kyverno.io/autogen-controllers"
PREFIX = "autogen-"

_OF_THE_POD = re.compile(r"\b(request\.(?:object|oldObject))\.(?=(?:spec|metadata)\b)")


def with_autogen(policy: Policy, *, given: Collection[str] = ()) -> Policy:
    """Add the `autogen-` and `autogen-cronjob-` rules. `given` is as for `compile_policy`."""
    if not policy.rules:
        return policy
    if not all(map(_can_be_moved, policy.rules)) or any(map(_is_particular, _filters(policy))):
        return policy
    kinds = _wanted_kinds(policy)
    groups = [k for k in kinds if k != "CronJob"], [k for k in kinds if k == "CronJob"]
    copies = {
        name: _copy(rule, group)
        for rule in policy.rules
        if _matches_pods(rule) and not rule.mutates_existing
        for name, group in zip(copy_names(rule.name), groups, strict=True)
        if group
    }
    rules = [
        copy | {"name": name} for name, copy in copies.items() if name not in policy.rule_types
    ]
    if not rules:
        return policy
    spec = {**policy.manifest["spec"], "rules": rules}
    added = compile_policy({**policy.manifest, "spec": spec}, given=given)
    return replace(
        policy,
        rules=policy.rules + added.rules,
        problems=policy.problems + added.problems,
        rule_types={**policy.rule_types, **added.rule_types},
    )


def copy_names(rule: str) -> tuple[str, str]:
    """The name of a rule's copy for most workloads, and of that for CronJobs."""
    return f"{PREFIX}{rule}"[:63], f"{PREFIX}cronjob-{rule}"[:63]


def _wanted_kinds(policy: Policy) -> list[str]:
    annotations = (policy.manifest.get("metadata") or {}).get("annotations") or {}
    named = {kind.strip() for kind in str(annotations.get(ANNOTATION) or "all").split(",")}
    return [kind for kind in POD_TEMPLATES if named & {kind, "all"}]


def _filters(policy: Policy) -> Iterator[schema.ResourceFilter]:
    """Of the rules of every type."""
    for rule in policy.manifest["spec"]["rules"]:
        with contextlib.suppress(schema.BadField):
            spec = schema.read(rule, schema.RuleSpec)
            yield from (block.resources for block in (*spec.match.blocks, *spec.exclude.blocks))


def _is_pod(kind: str) -> bool:
    return kind.rpartition("/")[2] == "Pod"


def _matches_pods(rule: Rule) -> bool:
    return any(_is_pod(kind) for block in rule.spec.match.blocks for kind in block.resources.kinds)


def _can_be_moved(rule: Rule) -> bool:
    patches = each_patch(rule.spec.mutate, "")
    return not rule.generates and not any(patch.patches_json6902 for _, patch in patches)


def _is_particular(wanted: schema.ResourceFilter) -> bool:
    """A Pod's name and labels are not those of its workload."""
    return bool(
        wanted.name
        or wanted.names
        or wanted.annotations
        or wanted.selector is not None
        or (len(wanted.kinds) > 1 and any(map(_is_pod, wanted.kinds)))
    )


def _copy(rule: Rule, kinds: list[str]) -> dict[str, Any]:
    template = POD_TEMPLATES[kinds[0]]
    inside = rf"\1.{'.'.join(template)}."
    copy: dict[str, Any] = map_strings(
        schema.as_json(rule.spec), lambda text, _: _OF_THE_POD.sub(inside, text)
    )
    for section in (copy["match"], copy.get("exclude", {})):
        for block in section.get("any") or section.get("all") or [section]:
            if any(map(_is_pod, block.get("resources", {}).get("kinds", ()))):
                block["resources"]["kinds"] = kinds
    _move_patches(copy["mutate"], template)
    return copy


def _move_patches(patches: dict[str, Any], template: tuple[str, ...]) -> None:
    for loop in patches.get("foreach", ()):
        _move_patches(loop, template)
    if "patchStrategicMerge" in patches:
        for step in reversed(template):
            patches["patchStrategicMerge"] = {step: patches["patchStrategicMerge"]}
