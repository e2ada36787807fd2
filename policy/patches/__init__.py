"""The two kinds of patch of a mutate rule. Each returns a new object and changes no argument."""

from .json_patches import json_patch, parse_operations
from .merge import strategic_merge
from .merge_keys import MergeKeys, built_in_merge_keys
from .splices import splice

__all__ = [
    "MergeKeys",
    "built_in_merge_keys",
    "json_patch",
    "parse_operations",
    "splice",
    "strategic_merge",
]
