"""The variables that every rule starts with: `request`, `images` and the service account."""

from collections.abc import Mapping
from typing import Any

from ..machinery import Kind
from .images import parse_image
from .manifests import Manifest, key_of, kind_of
from .model import Settings, Trigger
from .scope import FOREIGN, Scope, Value, World

NAMES = frozenset({"request", "images", "serviceAccountName", "serviceAccountNamespace"})
NAMESPACE = Kind("v1", "Namespace")

# Where each workload keeps the Pod that it makes.
POD_TEMPLATES = {
    "DaemonSet": ("spec", "template"),
    "Deployment": ("spec", "template"),
    "Job": ("spec", "template"),
    "ReplicaSet": ("spec", "template"),
    "ReplicationController": ("spec", "template"),
    "StatefulSet": ("spec", "template"),
    "CronJob": ("spec", "jobTemplate", "spec", "template"),
}


def user_of(trigger: Trigger) -> Mapping[str, Any]:
    return (trigger.requester or {}).get("userInfo") or trigger.request.get("userInfo") or {}


def trigger_scope(world: World, trigger: Trigger) -> Scope:
    match (user_of(trigger).get("username") or "").split(":"):
        case ["system", "serviceaccount", namespace, name, *_]:
            pass
        case _:
            namespace = name = ""
    scope = Scope(world).bind(
        request=Value(_request(trigger), FOREIGN),
        serviceAccountName=Value(name, FOREIGN),
        serviceAccountNamespace=Value(namespace, FOREIGN),
        images=lambda: Value(_images(trigger.unpatched or trigger.object, world.settings), FOREIGN),
    )
    return scope.distrusting(trigger.object).overlay(world.presets.values)


def with_object(scope: Scope, obj: Manifest) -> Scope:
    """`request.object` after a patch to the trigger itself."""
    return scope.overlay({"request.object": obj}, merging=False)


def _request(trigger: Trigger) -> Manifest:
    key, kind = key_of(trigger.object), kind_of(trigger.object)
    requester = trigger.requester or {}
    request: Manifest = {"namespace": key.namespace}
    if trigger.operation:
        request["name"] = key.name
        request["kind"] = {"group": kind.group, "version": kind.version, "kind": kind.kind}
        if kind == NAMESPACE:
            request["namespace"] = key.name
    if trigger.subresource:
        request["subResource"] = trigger.subresource
    request.update((name, value) for name, value in trigger.request.items() if value != "")
    return {
        **request,
        "operation": trigger.operation,
        "object": trigger.object,
        "oldObject": trigger.object if trigger.operation == "DELETE" else trigger.old_object,
        "userInfo": dict(user_of(trigger)),
        "roles": list(requester.get("roles") or ()),
        "clusterRoles": list(requester.get("clusterRoles") or ()),
    }


def _images(obj: Manifest, settings: Settings) -> Manifest:
    if obj.get("kind") not in ("Pod", *POD_TEMPLATES):
        return {}
    spec: Any = obj
    steps = (*POD_TEMPLATES.get(obj["kind"], ()), "spec")
    for step in steps:
        spec = spec.get(step) if isinstance(spec, dict) else None
    images: Manifest = {}
    for group in ("containers", "initContainers", "ephemeralContainers"):
        containers = spec.get(group) if isinstance(spec, dict) else None
        for index, container in enumerate(containers if isinstance(containers, list) else ()):
            match container:
                case {"name": str(name), "image": str(image)} if image.strip():
                    where = {"jsonPointer": f"/{'/'.join(steps)}/{group}/{index}/image"}
                    images.setdefault(group, {})[name] = _describe(image, settings) | where
    return images


def _describe(reference: str, settings: Settings) -> Manifest:
    image = parse_image(
        reference,
        default_registry=settings.default_registry,
        write_registry=settings.write_default_registry,
    )
    return {
        "registry": image.registry,
        "path": image.path,
        "name": image.name,
        "tag": image.tag,
        "digest": image.digest,
        "reference": image.reference,
        "referenceWithTag": image.reference_with_tag,
    }
