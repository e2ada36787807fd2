"""`Client.can`, held against what the server then does."""

import builders
import pytest

from kubeloop import Client, Kind
from kubeloop.client import Forbidden, UnknownKind
from kubeloop.testing import eventually

CONFIG_MAP, NAMESPACE, NODE = Kind("v1", "ConfigMap"), Kind("v1", "Namespace"), Kind("v1", "Node")
RBAC = "rbac.authorization.k8s.io/v1"


@pytest.fixture
def tenant(control_plane, kube_client, kube_namespace, manifest):
    rules = [
        {"verbs": ["list"], "resources": ["configmaps", "nodes"]},
        {"verbs": ["delete"], "resources": ["configmaps"], "resourceNames": ["mine"]},
        {"verbs": ["get"], "resources": ["namespaces", "pods/log"]},
    ]
    rules = [{"apiGroups": [""], **rule} for rule in rules]
    kube_client.create(manifest(Kind(RBAC, "Role"), "tenant", rules=rules))
    kube_client.create(
        manifest(
            Kind(RBAC, "RoleBinding"),
            "tenant",
            roleRef={"kind": "Role", "name": "tenant"},
            subjects=[{"kind": "User", "name": kube_namespace}],
        )
    )
    with Client.connect(control_plane.kubeconfig_for(user=kube_namespace)) as client:
        eventually(lambda: client.can("list", CONFIG_MAP, namespace=kube_namespace))
        yield client


def test_the_answer_depends_on_verb_namespace_name_and_subresource(tenant, kube_namespace):
    here, pod = {"namespace": kube_namespace}, Kind("v1", "Pod")
    assert tenant.can("list", CONFIG_MAP) is False
    assert tenant.can("watch", CONFIG_MAP, **here) is False
    assert tenant.can("delete", CONFIG_MAP, **here) is False
    assert tenant.can("delete", CONFIG_MAP, name="mine", **here) is True
    assert tenant.can("get", pod, **here) is False
    assert tenant.can("get", pod, subresource="log", **here) is True


def test_a_cluster_scoped_kind_is_judged_as_its_request_would_be(tenant, kube_namespace):
    assert tenant.can("list", NODE, namespace=kube_namespace) is False
    with pytest.raises(Forbidden):
        tenant.list(NODE, namespace=kube_namespace)

    assert tenant.can("get", NAMESPACE, name=kube_namespace) is True
    assert tenant.get(NAMESPACE, kube_namespace).name == kube_namespace


def test_a_cluster_that_forbids_the_question_gives_none(control_plane, kube_client):
    # Only the group system:authenticated may ask, and a member of this one is kept out of it.
    kubeconfig = control_plane.kubeconfig_for(user="outsider", groups=["system:unauthenticated"])
    binding = kube_client.create(
        builders.manifest(
            Kind(RBAC, "ClusterRoleBinding"),
            "outsider-discovers",
            roleRef={"kind": "ClusterRole", "name": "system:discovery"},
            subjects=[{"kind": "User", "name": "outsider"}],
        )
    )
    try:
        with Client.connect(kubeconfig) as client:
            eventually(lambda: client.resource(CONFIG_MAP), ignore=Forbidden)
            assert client.can("get", CONFIG_MAP) is None
    finally:
        kube_client.delete(binding.kind, binding.key)


def test_an_unknown_kind_is_an_error_and_no_refusal(kube_client):
    with pytest.raises(UnknownKind):
        kube_client.can("get", Kind("v1", "ConfigMapp"))
