"""The downward API: facts about an App and its cluster, as template values."""

import re
from dataclasses import dataclass
from typing import Any, Protocol

from ..machinery import Object
from . import specs
from .results import DeliveryError

_NAME_PART = re.compile(r"(?:[^.\\]|\\.)+", re.DOTALL)
_PATH_STEP = re.compile(
    r"""\.?(?: \[\s*'(?P<single>[^']*)'\s*\] | \[\s*"(?P<double>[^"]*)"\s*\] | \[(?P<all>\*)\] )
        | \.(?P<bare>(?:[^.\[\]{}\s\\]|\\.)+)""",
    re.VERBOSE,
)
_ESCAPE = re.compile(r"\\(.)", re.DOTALL)


class Cluster(Protocol):
    def kubernetes_version(self, owner: Object) -> str:
        """That of the cluster which `owner` deploys to, as `X.Y.Z`."""

    def api_versions(self) -> list[str]:
        """Those that the controller's own cluster serves."""


@dataclass(frozen=True)
class Facts:
    """Each fact is what the spec says, or else the live one."""

    owner: Object
    cluster: Cluster
    controller_version: str

    def kubernetes_version(self, given: specs.Version) -> str:
        return given.version or self.cluster.kubernetes_version(self.owner)

    def apis(self, given: specs.Apis) -> list[str]:
        return given.group_versions or self.cluster.api_versions()


def document_for(item: specs.DownwardItem, facts: Facts) -> object:
    """The item's value, nested under the parts of its name."""
    parts = _NAME_PART.findall(item.name)
    if not parts or ".".join(parts) != item.name:
        raise DeliveryError(
            f"Invalid name was provided '{item.name}' "
            "(hint: separate paths should only use a single '.' character)"
        )
    value = _value(item, facts)
    for part in reversed(parts):
        value = {_ESCAPE.sub(r"\1", part): value}
    return value


def _value(item: specs.DownwardItem, facts: Facts) -> object:
    if item.field_path:
        return _field(facts.owner, item.field_path)
    if item.kubernetes_version:
        return facts.kubernetes_version(item.kubernetes_version)
    if item.kapp_controller_version:
        return item.kapp_controller_version.version or facts.controller_version
    if item.kubernetes_apis:
        return facts.apis(item.kubernetes_apis)
    raise DeliveryError("Invalid downward API item given")


def _field(owner: Object, field_path: str) -> object:
    metadata = {
        "name": owner.name,
        "namespace": owner.namespace,
        "uid": owner.uid,
        "labels": dict(owner.labels),
        "annotations": dict(owner.annotations),
    }
    value: Any = {"metadata": metadata}
    for key in _keys(field_path):
        children = value if isinstance(value, dict) else {}
        if key is None:
            if len(children) != 1:
                raise DeliveryError(
                    f"Expected fieldPath '{field_path}' to have exactly one result, "
                    f"but it has {len(children)}"
                )
            (value,) = children.values()
        elif key in children:
            value = children[key]
        else:
            raise DeliveryError(f"Evaluating fieldPath '{field_path}': {key} is not found")
    return value


def _keys(field_path: str) -> list[str | None]:
    """The steps of a JSONPath over maps. None is the wildcard."""
    text = field_path.strip()
    if text.startswith("{") and text.endswith("}"):
        text = text[1:-1].strip()
    text = "." + text.removeprefix("$").removeprefix(".")
    found = list(_PATH_STEP.finditer(text))
    if "".join(step[0] for step in found) != text:
        raise DeliveryError(
            f"Invalid fieldPath '{field_path}': expected one like metadata.labels['key']"
        )
    keys = (step[step.lastgroup or 0] for step in found)
    return [None if key == "*" else _ESCAPE.sub(r"\1", key) for key in keys]
