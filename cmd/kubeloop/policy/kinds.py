"""Which kinds exist, and which have namespaces, where there is no server to ask."""

import re
from collections.abc import Iterable

from ....machinery import Kind
from ....policy import KindSelector, Manifest, Policy, PolicyError, Resource, globs
from ....policy.manifests import kind_of

# By API version: the namespaced kinds, and the cluster-scoped ones.
_BUILT_IN = {
    "v1": (
        "Binding ConfigMap Endpoints Event LimitRange PersistentVolumeClaim Pod PodTemplate "
        "ReplicationController ResourceQuota Secret Service ServiceAccount",
        "ComponentStatus Namespace Node PersistentVolume",
    ),
    "admissionregistration.k8s.io/v1": (
        "",
        "MutatingAdmissionPolicy MutatingAdmissionPolicyBinding MutatingWebhookConfiguration "
        "ValidatingAdmissionPolicy ValidatingAdmissionPolicyBinding ValidatingWebhookConfiguration",
    ),
    "apiextensions.k8s.io/v1": ("", "CustomResourceDefinition"),
    "apiregistration.k8s.io/v1": ("", "APIService"),
    "apps/v1": ("ControllerRevision DaemonSet Deployment ReplicaSet StatefulSet", ""),
    "autoscaling/v2": ("HorizontalPodAutoscaler", ""),
    "batch/v1": ("CronJob Job", ""),
    "certificates.k8s.io/v1": ("", "CertificateSigningRequest"),
    "coordination.k8s.io/v1": ("Lease", ""),
    "discovery.k8s.io/v1": ("EndpointSlice", ""),
    "flowcontrol.apiserver.k8s.io/v1": ("", "FlowSchema PriorityLevelConfiguration"),
    "kyverno.io/v1": ("Policy", "ClusterPolicy"),
    "networking.k8s.io/v1": ("Ingress NetworkPolicy", "IPAddress IngressClass ServiceCIDR"),
    "node.k8s.io/v1": ("", "RuntimeClass"),
    "policy/v1": ("PodDisruptionBudget", ""),
    "rbac.authorization.k8s.io/v1": ("Role RoleBinding", "ClusterRole ClusterRoleBinding"),
    "resource.k8s.io/v1": ("ResourceClaim ResourceClaimTemplate", "DeviceClass ResourceSlice"),
    "scheduling.k8s.io/v1": ("", "PriorityClass"),
    "storage.k8s.io/v1": (
        "CSIStorageCapacity",
        "CSIDriver CSINode StorageClass VolumeAttachment VolumeAttributesClass",
    ),
}


def check_spelling(kind: Kind) -> None:
    """A mistyped kind would pass for a custom one, and match no rule. Raises PolicyError."""
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9-]*", kind.kind):
        raise PolicyError(f"{kind.kind!r} is not a kind: use only ASCII letters and digits")
    for name in " ".join(_BUILT_IN.get(kind.api_version, ())).split():
        if name != kind.kind and name.lower() == kind.kind.lower():
            raise PolicyError(f"the kind is spelt {name}")


class Kinds:
    """The built-in kinds and those of some objects. Any other is taken to exist when it is named.

    A custom kind has namespaces, unless its CRD is among the objects and says otherwise, or a rule
    generates it with no namespace.
    """

    def __init__(self, objects: Iterable[Manifest] = (), policies: Iterable[Policy] = ()) -> None:
        self._known: dict[tuple[str, str], Resource] = {}
        for api_version, (namespaced, cluster_scoped) in _BUILT_IN.items():
            for name in (*namespaced.split(), *cluster_scoped.split()):
                self._learn(Kind(api_version, name), name in namespaced.split())
        objects = list(objects)
        for obj in objects:
            match obj:
                case {
                    "kind": "CustomResourceDefinition",
                    "spec": {
                        "group": str(group),
                        "scope": scope,
                        "names": {"kind": str(name)},
                        "versions": [{"name": str(version)}, *_],
                    },
                }:
                    self._learn(Kind(f"{group}/{version}", name), scope != "Cluster")
        for form in (form for policy in policies for rule in policy.rules for form in rule.forms):
            if form.api_version and form.kind and not form.namespace:
                self._learn(Kind(form.api_version, form.kind), False)
        for obj in objects:
            self._learn(kind_of(obj), True)

    def is_namespaced(self, kind: Kind) -> bool:
        known = self._known.get((kind.group, kind.kind))
        return known.namespaced if known else True

    def select(self, selector: KindSelector) -> list[Resource]:
        named_version = not globs.has_wildcard(selector.version)
        kinds = [resource.kind for resource in self._known.values()]
        found = [kind for kind in kinds if selector.matches(kind, selector.subresource)]
        if not found and named_version and not globs.has_wildcard(selector.kind):
            # A version other than the known one, or a kind of which nothing is known.
            groups = [selector.group] if not globs.has_wildcard(selector.group) else []
            groups = groups or [kind.group for kind in kinds if kind.kind == selector.kind] or [""]
            found = [Kind(f"{g}/{selector.version}".lstrip("/"), selector.kind) for g in groups]
        subresource = "" if globs.has_wildcard(selector.subresource) else selector.subresource
        return [Resource(kind, self.is_namespaced(kind), subresource) for kind in found]

    def placed(self, obj: Manifest) -> Manifest:
        """With the namespace that kubectl would give it: `default`, or none at cluster scope."""
        metadata = dict(obj.get("metadata") or {})
        if self.is_namespaced(kind_of(obj)):
            metadata["namespace"] = metadata.get("namespace") or "default"
        else:
            metadata.pop("namespace", None)
        return {**obj, "metadata": metadata}

    def _learn(self, kind: Kind, namespaced: bool) -> None:
        self._known.setdefault((kind.group, kind.kind), Resource(kind, namespaced))
