import logging

import pytest

from kubeloop import Kind
from kubeloop.informers import NamespaceSet, StaleCache
from kubeloop.testing import eventually

CRD = Kind("apiextensions.k8s.io/v1", "CustomResourceDefinition")


@pytest.fixture
def elsewhere(config_maps):
    def make(suffix):
        name = f"{config_maps.namespace}-{suffix}"
        config_maps.client.create(
            {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}
        )
        return config_maps.through(config_maps.client, namespace=name)

    return make


def test_an_optional_watch_follows_its_crd_as_it_comes_and_goes(
    config_maps, control_plane, factory, listen, caplog
):
    caplog.set_level(logging.INFO, "kubeloop")
    comets = config_maps.through(config_maps.client, kind=Kind("sky.kubeloop.test/v1", "Comet"))
    informer = factory.get(comets.kind, optional=True)
    heard = listen(informer)
    assert factory.wait_for_sync(30)
    assert (informer.status().state, informer.lister.list()) == ("absent", [])

    for visit in ("first", "second"):
        control_plane.install_crds(comets.crd())
        comets.create(visit)
        eventually(lambda visit=visit: ("add", visit) in heard)
        comets.client.delete(CRD, "comets.sky.kubeloop.test")
        eventually(lambda: informer.status().state == "absent")
        eventually(
            lambda: (
                not comets.client.list(CRD, field_selector="metadata.name=comets.sky.kubeloop.test")
            )
        )
    heard.becomes(("add", "first"), ("delete", "first"), ("add", "second"), ("delete", "second"))
    assert informer.status().failing_seconds is None
    assert caplog.text.count("is not served") == 3


def test_several_namespaces_make_one_cache(config_maps, elsewhere, watching):
    other, ignored = elsewhere("b"), elsewhere("c")
    for things in (config_maps, other, ignored):
        things.create("a")
    lister = watching(config_maps, namespace=[config_maps.namespace, other.namespace]).lister
    assert sorted(lister.keys()) == [config_maps.key("a"), other.key("a")]
    assert [obj.key for obj in lister.list(namespace=other.namespace)] == [other.key("a")]
    assert lister.get(ignored.key("a")) is None


def test_namespaces_join_and_leave_without_disturbing_the_others(
    config_maps, elsewhere, watching, listen
):
    tenant = elsewhere("b")
    config_maps.create("resident"), tenant.create("guest")
    namespaces = NamespaceSet()
    informer = watching(config_maps, namespace=namespaces)
    heard = listen(informer)

    namespaces.add(config_maps.namespace)
    assert informer.lister.get(config_maps.key("resident")) is not None
    namespaces.add(tenant.namespace)
    assert len(informer.lister.list(namespace=tenant.namespace)) == 1
    namespaces.discard(tenant.namespace)
    assert informer.lister.keys() == [config_maps.key("resident")]

    tenant.create("unseen"), config_maps.create("later")
    heard.becomes(("add", "resident"), ("add", "guest"), ("delete", "guest"), ("add", "later"))
    assert heard.objects[2].final_state_unknown
    assert informer.status().lists == 2


def test_a_forbidden_namespace_holds_up_only_the_reads_that_name_it(
    config_maps, control_plane, factory_on, watching
):
    user, rbac = config_maps.namespace, "rbac.authorization.k8s.io"
    config_maps.through(config_maps.client, kind=Kind(f"{rbac}/v1", "RoleBinding")).create(
        "allow",
        subjects=[{"kind": "User", "name": user}],
        roleRef={"apiGroup": rbac, "kind": "ClusterRole", "name": "cluster-admin"},
    )
    config_maps.create("a")
    namespaces = NamespaceSet([config_maps.namespace])
    factory = factory_on(
        control_plane.kubeconfig_for(user=user), read_timeout=0.05, max_backoff=0.2
    )
    informer = watching(config_maps, on=factory, namespace=namespaces)

    namespaces.add("kube-system")
    eventually(lambda: informer.status().state == "failing")
    assert informer.lister.keys() == [config_maps.key("a")]
    with pytest.raises(StaleCache, match=r'cannot list resource.*"kube-system"'):
        informer.lister.get("kube-system/anything")
    namespaces.discard("kube-system")
    assert informer.status().state == "watching"
