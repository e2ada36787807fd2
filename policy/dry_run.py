"""A rule's patches with placeholders for their variables, to check them before any trigger."""

from typing import Any

from . import templates
from .errors import located
from .manifests import Manifest
from .model import Rule
from .mutate import MERGE_PLACE, each_patch
from .patches import MergeKeys, built_in_merge_keys, json_patch, strategic_merge
from .paths import Path, map_strings
from .references import References

PLACEHOLDER = "placeholderValue"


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
                obj = strategic_merge(obj, _filled(patch, MERGE_PLACE), merge_keys=merge_keys)
            elif patch is None and (text := dry_text(patches.patches_json6902)) != PLACEHOLDER:
                obj = json_patch(obj, text)
    return obj


def dry_text(text: str) -> str:
    """A JSON patch with placeholders."""
    filled: str = _filled(text)
    return PLACEHOLDER if filled.strip() == PLACEHOLDER else filled


def _filled(fragment: Any, place: Path = ()) -> Any:
    resolve = References(fragment, place).resolve
    return map_strings(fragment, lambda text, at: templates.render(resolve(text, at), _placeholder))


def _placeholder(variable: templates.Variable) -> str:
    is_index = (variable.expression or "").rstrip("0123456789") == "elementIndex"
    return "0" if is_index else PLACEHOLDER
