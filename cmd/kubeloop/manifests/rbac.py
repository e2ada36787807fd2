"""Roles, and their bindings to a program's service account."""

from collections.abc import Iterable
from dataclasses import replace

from .bundle import Install, Json

READ = "get list watch"
WATCH = "list watch"

_GROUP = "rbac.authorization.k8s.io"
_V1 = f"{_GROUP}/v1"


def allow(verbs: str, group: str, resources: str, *, names: Iterable[str] = ()) -> Json:
    """`verbs` and `resources` are words between spaces."""
    rule = {"apiGroups": [group], "resources": resources.split(), "verbs": verbs.split()}
    return rule | ({"resourceNames": listed} if (listed := list(names)) else {})


EVENTS = allow("create patch", "events.k8s.io", "events")


def election(lease: str) -> list[Json]:
    # RBAC cannot tie a create to a name.
    return [
        allow("create", "coordination.k8s.io", "leases"),
        allow("get update", "coordination.k8s.io", "leases", names=[lease]),
    ]


class Account:
    """Each method returns the objects that grant something to it."""

    def __init__(self, install: Install, name: str = "") -> None:
        self._install, self._name = install, name or install.name

    def itself(self) -> Json:
        return self._install.object("v1", "ServiceAccount", self._name)

    def everywhere(self, *rules: Json) -> list[Json]:
        role = self._install.cluster_object(_V1, "ClusterRole", rules=list(rules))
        return [role, self.bound_to(self._install.name)]

    def at_home(self, *rules: Json) -> list[Json]:
        role = self._install.object(_V1, "Role", rules=list(rules))
        return [role, self.bound_to(self._install.name, namespace=self._install.namespace)]

    def extensible(self, label: str, *rules: Json) -> list[Json]:
        """All that ClusterRoles with the `label` grant, and one such with these rules."""
        name, labels = f"{self._install.name}:kinds", {label: "true"}
        # No `rules`, or each apply would empty them until the cluster has gathered them again.
        gathering = {"clusterRoleSelectors": [{"matchLabels": labels}]}
        whole = self._install.cluster_object(_V1, "ClusterRole", name, aggregationRule=gathering)
        part = self._install.cluster_object(
            _V1, "ClusterRole", f"{self._install.name}:default-kinds", rules=list(rules)
        )
        part["metadata"]["labels"] |= labels
        return [part, whole, self.bound_to(name)]

    def bound_to(self, role: str, *, namespace: str = "") -> Json:
        """To that Role of the `namespace`, or without one to that ClusterRole."""
        install, kind = self._install, "Role" if namespace else "ClusterRole"
        ours = role.startswith(install.name)
        name = role if ours else f"{install.name}:{role.removeprefix('system:')}"
        make = replace(install, namespace=namespace).object if namespace else install.cluster_object
        subject = {"kind": "ServiceAccount", "namespace": install.namespace, "name": self._name}
        reference = {"apiGroup": _GROUP, "kind": kind, "name": role}
        return make(_V1, f"{kind}Binding", name, roleRef=reference, subjects=[subject])
