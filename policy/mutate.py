"""Applies a rule's patches to one object, which is left as it is."""

from collections.abc import Iterator

from . import schema
from .errors import OutOfBounds, located
from .loops import Budget, elements, enter
from .manifests import Manifest, key_of, kind_of
from .model import Rule
from .patches import MergeKeys, json_patch, splice, strategic_merge
from .request import with_object
from .scope import Scope
from .substitution import Substitution
from .values import equal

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
        with located("the patch leaves no valid object"):
            schema.read_head(patched)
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
                self._budget.output.add(patch)
                return strategic_merge(obj, patch, merge_keys=self._merge_keys)
        with located(f"{prefix}patchesJson6902"):
            text = splice(fill.pieces(patches.patches_json6902))
            self._budget.output.add(text)
            return json_patch(obj, text)


def each_patch(patches: schema.Patches, field: str) -> Iterator[tuple[str, schema.Patches]]:
    if not patches.foreach:
        yield field, patches
    for number, loop in enumerate(patches.foreach):
        yield from each_patch(loop, f"{field}.foreach[{number}]")
