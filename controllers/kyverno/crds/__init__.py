"""Compact CRDs for a cluster that has no Kyverno. Where Kyverno's own are installed, keep those.

They have Kyverno's names and versions, and check only the outline of an object. No field is
pruned, so whatever was stored under them is still whole after a move to Kyverno's.
"""

from importlib.resources import files
from typing import Any

import yaml


def load(*names: str) -> list[dict[str, Any]]:
    """The CRDs with these plural names, such as `clusterpolicies`. With no name, all of them."""
    found = {
        file.name.removesuffix(".yaml"): file
        for file in files(__name__).iterdir()
        if file.name.endswith(".yaml")
    }
    if unknown := [name for name in names if name not in found]:
        raise ValueError(f"there is no CRD {unknown[0]!r}: choose from {', '.join(sorted(found))}")
    return [yaml.safe_load(found[name].read_bytes()) for name in names or sorted(found)]
