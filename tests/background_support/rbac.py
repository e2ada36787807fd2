"""Roles for the users that Kyverno's programs run as."""

import uuid

from builders import manifest

from kubeloop import Key, Kind

_RBAC = "rbac.authorization.k8s.io/v1"


def allow(verbs, group, resources):
    return {"verbs": verbs.split(), "apiGroups": [group], "resources": resources.split()}


def grant(client, user, rules, namespace=""):
    role, key = "Role" if namespace else "ClusterRole", Key(namespace, uuid.uuid4().hex)
    client.create(manifest(Kind(_RBAC, role), key, rules=rules))
    binding = {
        "roleRef": {"kind": role, "name": key.name},
        "subjects": [{"kind": "User", "name": user}],
    }
    client.create(manifest(Kind(_RBAC, f"{role}Binding"), key, **binding))
