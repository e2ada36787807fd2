"""From a kind to its place in the API."""

import pytest
from builders import crd

from kubeloop import Kind
from kubeloop.client import DiscoveryFailed, Forbidden, NotFound, UnknownKind
from kubeloop.testing import eventually

CONFIG_MAP, DEPLOYMENT = Kind("v1", "ConfigMap"), Kind("apps/v1", "Deployment")
CRD = Kind("apiextensions.k8s.io/v1", "CustomResourceDefinition")


def test_plurals_and_scopes_come_from_the_server(kube_client):
    policies = kube_client.resource(Kind("networking.k8s.io/v1", "NetworkPolicy"))
    assert (policies.plural, policies.namespaced) == ("networkpolicies", True)
    assert not kube_client.resource(Kind("v1", "Node")).namespaced
    assert kube_client.resource(DEPLOYMENT).subresources == {"scale", "status"}


def test_the_catalog_agrees_with_single_lookups(kube_client, gadget):
    catalog = {resource.kind: resource for resource in kube_client.discover().resources}
    for kind in (CONFIG_MAP, DEPLOYMENT, CRD, gadget, Kind("v1", "Pod")):
        assert catalog[kind] == kube_client.resource(kind)
    scalers = [kind.version for kind in catalog if kind.kind == "HorizontalPodAutoscaler"]
    assert scalers == ["v2", "v1"]


@pytest.mark.parametrize(
    ("kind", "message"),
    [
        (Kind("v1", "configmaps"), "no kind configmaps in v1. Did you mean ConfigMap"),
        (Kind("apps/v1", "Scale"), "no kind Scale in apps/v1"),
        (Kind("absent.test/v1", "Thing"), "no kind Thing in absent.test/v1.*install its CRD"),
    ],
)
def test_an_unknown_kind_is_named_with_a_cure(kube_client, kind, message):
    with pytest.raises(UnknownKind, match=message):
        kube_client.list(kind)


def test_a_crd_may_come_and_go(control_plane, kube_client, manifest):
    kind = Kind("fleeting.kubeloop.test/v1", "Mayfly")
    definition = crd(kind)

    def unknown():
        try:
            kube_client.get(kind, "default/a")
        except UnknownKind:
            return True

    assert unknown()
    control_plane.install_crds(definition)
    assert kube_client.list(kind) == []
    kube_client.delete(CRD, definition["metadata"]["name"])
    eventually(unknown, ignore=NotFound)


def test_a_broken_api_affects_only_its_own_kinds(kube_client):
    service = kube_client.create(
        {
            "apiVersion": "apiregistration.k8s.io/v1",
            "kind": "APIService",
            "metadata": {"name": "v1.broken.kubeloop.test"},
            "spec": {
                "group": "broken.kubeloop.test",
                "version": "v1",
                "groupPriorityMinimum": 1,
                "versionPriority": 1,
                "service": {"namespace": "default", "name": "absent"},
            },
        }
    )
    try:
        eventually(lambda: "broken.kubeloop.test/v1" in kube_client.discover().failed)
        with pytest.raises(DiscoveryFailed, match=r"broken\.kubeloop\.test/v1") as caught:
            kube_client.list(Kind("broken.kubeloop.test/v1", "Thing"))
        assert caught.value.transient
        assert kube_client.resource(DEPLOYMENT) in kube_client.discover().resources
    finally:
        kube_client.delete(service.kind, service.key)
        eventually(lambda: not kube_client.discover().failed)


def serving(kind):
    entries = [{"name": "things", "kind": kind}, {"name": "things/scale", "kind": "Scale"}]
    return 200, {"resources": entries}


def test_legacy_discovery_returns_what_it_can_read(connect, server):
    def group(name, *versions):
        listed = [{"groupVersion": f"{name}/{version}"} for version in versions]
        return {"name": name, "versions": listed, "preferredVersion": listed[-1]}

    groups = [group("a", "v1", "v2"), group("down", "v1"), group("closed", "v1")]
    answers = {
        "/api": (200, {"versions": ["v1"]}),
        "/apis": (200, {"groups": groups}),
        "/apis/a/v1": serving("Thing"),
        "/apis/a/v2": serving("Thing"),
        "/apis/down/v1": (503, b"service unavailable"),
        "/apis/closed/v1": (403, b""),
    }
    server.default = lambda h: h.reply(*answers[h.path])
    catalog = connect().discover()
    kinds = [resource.kind for resource in catalog.resources]
    assert kinds == [CONFIG_MAP, Kind("a/v2", "Thing"), Kind("a/v1", "Thing")]
    failed = {version: type(error) for version, error in catalog.failed.items()}
    assert failed == {"down/v1": DiscoveryFailed, "closed/v1": Forbidden}


@pytest.mark.parametrize("body", [b"<html>", b"[]", b"null"])
def test_a_catalog_that_cannot_be_read_is_a_failure(connect, server, body):
    server.default = (200, body)
    with pytest.raises(DiscoveryFailed, match="/api"):
        connect().discover()


def test_only_success_is_cached(connect, server):
    client, kind = connect(), Kind("a/v1", "Thing")
    server.script += [(503, b""), (200, b"<html>"), (404, b""), serving("Thing")]
    for error in (DiscoveryFailed, DiscoveryFailed, UnknownKind):
        with pytest.raises(error):
            client.resource(kind)
    assert client.resource(kind) == client.resource(kind)
    assert len(server.seen) == 4
