"""kapp-controller's five CRDs, with the same fields as upstream's.

A CRD cannot refer to another schema, so `load` puts the entry of schemas.yaml in the place of
each `$ref`. `python -m kubeloop.controllers.carvel.crds` prints the result.
"""

from importlib import resources
from typing import Any

import yaml

NAMES = (
    "apps",
    "packageinstalls",
    "packagerepositories",
    "internalpackages",
    "internalpackagemetadatas",
)


def load(*names: str) -> list[dict[str, Any]]:
    """Return the CRDs with these plural names, or all five, ready to apply."""
    if unknown := [name for name in names if name not in NAMES]:
        raise ValueError(f"there is no CRD {unknown[0]!r}; there are {', '.join(NAMES)}")
    schemas = _read("schemas")
    return [_resolve(_read(name), schemas) for name in names or NAMES]


def _read(name: str) -> Any:
    return yaml.safe_load(resources.files(__name__).joinpath(f"{name}.yaml").read_text())


def _resolve(node: Any, schemas: dict[str, Any]) -> Any:
    if isinstance(node, list):
        return [_resolve(item, schemas) for item in node]
    if not isinstance(node, dict):
        return node
    own = {key: _resolve(value, schemas) for key, value in node.items() if key != "$ref"}
    return _resolve(schemas[node["$ref"]], schemas) | own if "$ref" in node else own
