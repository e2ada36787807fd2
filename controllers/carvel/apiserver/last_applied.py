"""Lets `kubectl apply` move between client-side and server-side, as it can for any other kind.

kube-apiserver arranges that through kubectl's last-applied annotation. But it does so in storage's
terms, and the annotation is in the served ones.
"""

import msgspec

from ....client import Conflict
from .resources import Json, Resource, at

_ANNOTATION = "kubectl.kubernetes.io/last-applied-configuration"


def only_with_own_past(conflict: Conflict, manager: str, current: Json) -> bool:
    """Whether kubectl's server-side apply clashes with nothing but its client-side one."""
    causes = conflict.details.get("causes") or ()
    return (
        manager == "kubectl"
        and _ANNOTATION in (at(current, "metadata.annotations") or ())
        and bool(causes)
        and all('"kubectl-client-side-apply"' in cause["message"] for cause in causes)
    )


def restore(resource: Resource, obj: Json) -> None:
    """If storage wrote the annotation of this served object, put it back as kubectl sent it."""
    annotations = at(obj, "metadata.annotations") or {}
    if resource.stored_kind.api_version not in annotations.get(_ANNOTATION, ""):
        return
    try:
        applied = msgspec.json.decode(annotations[_ANNOTATION])
    except (ValueError, RecursionError):
        return
    if at(applied, "kind") != resource.stored_kind.kind or not at(applied, "metadata.name"):
        return
    added = ("uid", "resourceVersion")  # as preconditions
    metadata = {field: value for field, value in applied["metadata"].items() if field not in added}
    applied["metadata"] = {**metadata, "name": obj["metadata"]["name"]}
    applied["apiVersion"], applied["kind"] = resource.kind
    annotations[_ANNOTATION] = msgspec.json.encode(applied).decode() + "\n"
