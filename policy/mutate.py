"""Applies a rule's patches to one object, which is left as it is."""

from collections.abc import Iterator
from typing import Any

from . import schema, templates
from .errors import PolicyError
from .expressions.values import equal
from .failures import located
from .lookups import Manifest
from .loops import Budget, elements, enter
from .model import OutOfBounds, Rule
from .patches import MergeKeys, built_in_merge_keys, json_patch, splice, strategic_merge
from .references import References
from .request import kind_of, with_object
from .scope import Scope, key_of
from .substitution import Substitution

PLACEHOLDER = "placeholderValue"
MERGE_PLACE = ("mutate", "patchStrategicMerge")


class Patcher:
    """One run of a rule on a target or, if the rule has none, on the trigger itself."""

    def __init__(self, rule: Rule, merge_keys: MergeKeys) -> None:
        self._rule = rule
        self._merge_keys = merge_keys
        self._budget = Budget()

    def run(self, scope: Scope, obj: Manifest) -> Manifest | None:
        """None if nothing changes."""
        patched = self._apply(scope, self._rule.spec.mutate, obj, "mutate", 0)
        if not isinstance(patched, dict) or not isinstance(patched.get("metadata", {}), dict):
            raise PolicyError("the patch leaves no object with metadata")
        # The result is written where it says that it lives.
        if self._rule.mutates_existing and (
            (kind_of(patched), key_of(patched)) != (kind_of(obj), key_of(obj))
        ):
            raise OutOfBounds(
                "a patch may not change a target's apiVersion, kind, namespace or name"
            )
        return None if equal(patched, obj) else patched

    def _apply(
        self, scope: Scope, patches: schema.Patches, obj: Manifest, field: str, depth: int
    ) -> Manifest:
        if not patches.foreach:
            return self._patch(scope, patches, obj, f"{field}." if field else "")
        for number, loop in enumerate(patches.foreach):
            with located(f"{field}.foreach[{number}]".removeprefix(".")):
                obj = self._loop(scope, loop, obj, depth)
            if not depth and not self._rule.mutates_existing:
                scope = with_object(scope, obj)
        return obj

    def _loop(self, scope: Scope, loop: schema.MutateLoop, obj: Manifest, depth: int) -> Manifest:
        # A merge puts its items first, so going backwards leaves a list in its order.
        merges = loop.patch_strategic_merge is not None
        descending = loop.order == "Descending" if loop.order else merges
        for index, element in elements(
            scope, loop.list, self._budget, depth=depth, descending=descending
        ):
            with located(f"element {index}"):
                if inner := enter(element, loop):
                    obj = self._apply(inner, loop, obj, "", depth + 1)
        return obj

    def _patch(self, scope: Scope, patches: schema.Patches, obj: Manifest, prefix: str) -> Manifest:
        fill = Substitution(scope, subject=obj)
        if patches.patch_strategic_merge is not None:
            with located(f"{prefix}patchStrategicMerge"):
                patch = fill.fragment(patches.patch_strategic_merge, MERGE_PLACE)
                self._budget.weigh(patch)
                return strategic_merge(obj, patch, merge_keys=self._merge_keys)
        with located(f"{prefix}patchesJson6902"):
            text = splice(fill.pieces(patches.patches_json6902))
            self._budget.weigh(text)
            return json_patch(obj, text)


def dry_patch(
    rule: Rule, skeleton: Manifest, *, merge_keys: MergeKeys = built_in_merge_keys
) -> Manifest:
    """Apply each patch of the rule once, whatever its preconditions. Raises PolicyError.

    `elementIndex` becomes 0, and every other variable PLACEHOLDER. A patch that is a single
    variable is left out, since nothing is known of it.
    """
    obj = skeleton
    for field, patches in each_patch(rule.spec.mutate, "mutate"):
        with located(field):
            if isinstance(patch := patches.patch_strategic_merge, dict):
                filled = _with_placeholders(patch, (), References(patch, MERGE_PLACE))
                obj = strategic_merge(obj, filled, merge_keys=merge_keys)
            elif patch is None and (text := dry_text(patches.patches_json6902)) != PLACEHOLDER:
                obj = json_patch(obj, text)
    return obj


def each_patch(patches: schema.Patches, field: str) -> Iterator[tuple[str, schema.Patches]]:
    if not patches.foreach:
        yield field, patches
    for number, loop in enumerate(patches.foreach):
        yield from each_patch(loop, f"{field}.foreach[{number}]")


def dry_text(text: str) -> str:
    """A JSON patch with placeholders."""
    filled = templates.render(References(text).resolve(text, ()), _placeholder)
    return PLACEHOLDER if filled.strip() == PLACEHOLDER else filled


def _with_placeholders(value: Any, path: templates.Path, references: References) -> Any:
    if isinstance(value, dict):
        return {
            _with_placeholders(name, (*path, name), references): _with_placeholders(
                item, (*path, name), references
            )
            for name, item in value.items()
        }
    if isinstance(value, list):
        return [_with_placeholders(item, (*path, i), references) for i, item in enumerate(value)]
    if isinstance(value, str):
        return templates.render(references.resolve(value, path), _placeholder)
    return value


def _placeholder(variable: templates.Variable) -> str:
    is_index = (variable.expression or "").rstrip("0123456789") == "elementIndex"
    return "0" if is_index else PLACEHOLDER
