import time
from dataclasses import replace

import pytest
from background_support import allow, break_api, grant

from kubeloop import Kind
from kubeloop.client import DiscoveryFailed
from kubeloop.controllers.crdsync import CrdSync, SchemaRegistry
from kubeloop.testing import ControlPlane, eventually

LEASE = Kind("coordination.k8s.io/v1", "Lease")


@pytest.fixture(scope="module")
def control_plane():
    """Its own, since one test breaks an aggregated API and another needs a cluster at rest."""
    with ControlPlane() as plane:
        yield plane


@pytest.fixture(scope="module")
def watching(control_plane, synced):
    with synced(control_plane.kubeconfig, resync=1) as running:
        eventually(running.sync.sees_changes)
        yield running


def having(*names):
    return {"type": "object", "properties": {name: {"type": "string"} for name in names}}


def fields_of(registry, kind):
    skeleton = registry.skeleton(kind)
    return skeleton and list(skeleton["spec"])


def settle(running):
    def is_idle():
        status = running.sync.status()
        return not (status["awaited"] or status["depth"] or status["running"])

    eventually(is_idle, timeout=90)


def test_a_crd_is_followed_through_its_life_with_no_gap_and_then_nothing_is_asked(
    watching, crds, in_background
):
    registry, kind, seen = watching.registry, crds.new_kind(), [None]

    def read(stop):
        while not stop.wait(0.002):
            assert registry.schema(LEASE) and registry.resources("", "v1", "Pod")
            if (fields := fields_of(registry, kind)) != seen[-1]:
                seen.append(fields)

    in_background(read)
    for fields in (["old"], ["new"], None):
        watching.changed.clear()
        crds.apply(kind, having(*fields)) if fields else crds.delete(kind)
        eventually(lambda: seen[-1] == fields)  # noqa: B023
        assert watching.changed.wait(30)
    assert seen == [None, ["old"], ["new"], None]
    assert kind.api_version not in watching.sync.status()["schemas"]

    settle(watching)
    watching.client.calls.clear()
    watching.changed.clear()
    # Longer than a miss is rate-limited for. The reader still asks for the deleted kind.
    assert not watching.changed.wait(2.2)
    assert watching.client.calls == []


def test_a_swap_is_noticed_and_equal_names_in_two_groups_stay_apart(watching, crds):
    registry = watching.registry
    first, second = crds.new_kind("Twin"), crds.new_kind("Twin")
    crds.apply(first, having("a"))
    crds.apply(second, having("b"), also=["v1alpha1"])
    eventually(lambda: [fields_of(registry, kind) for kind in (first, second)] == [["a"], ["b"]])
    served = registry.resources(second.group, "v*", "Twin")
    assert [found.kind.version for found in served] == ["v1", "v1alpha1"]

    crds.delete(first)
    crds.apply(third := Kind(first.api_version, "Other"), having("c"))
    eventually(lambda: fields_of(registry, third) == ["c"] and not registry.schema(first))
    assert [found.kind for found in registry.resources("*", "*", "Twin")] == [second]


def test_an_edit_that_the_server_is_slow_to_publish_is_waited_for(watching, crds, monkeypatch):
    crds.apply(kind := crds.new_kind(), having("old"))
    eventually(lambda: fields_of(watching.registry, kind))
    ask = watching.client.request
    stale, until = ask("GET", f"/openapi/v3/apis/{kind.api_version}"), time.monotonic() + 1.8

    def lagging(method, path, **options):
        lags = kind.group in path and time.monotonic() < until
        return stale if lags else ask(method, path, **options)

    monkeypatch.setattr(watching.client, "request", lagging)
    crds.apply(kind, having("new"))
    eventually(lambda: fields_of(watching.registry, kind) == ["new"])


def test_a_deleted_crd_goes_while_discovery_still_lists_it(watching, crds, monkeypatch):
    crds.apply(kind := crds.new_kind(), having("a"))
    eventually(lambda: fields_of(watching.registry, kind))
    stale = watching.client.discover()
    monkeypatch.setattr(watching.client, "discover", lambda: stale)
    crds.delete(kind)
    eventually(lambda: not watching.registry.schema(kind))
    assert not watching.registry.refresh_kinds().of_group(kind.group)

    monkeypatch.undo()
    crds.apply(kind, having("b"))
    eventually(lambda: fields_of(watching.registry, kind) == ["b"])


def test_without_the_right_to_watch_a_miss_brings_a_refresh(control_plane, synced, crds):
    with synced(control_plane.kubeconfig_for(user="nobody")) as running:
        registry, kind = running.registry, crds.new_kind()
        eventually(lambda: "list APIService" in running.client.calls)
        registry.refresh_kinds()  # so that the miss below comes too soon for one of its own
        running.changed.clear()
        crds.apply(kind, having("old"))
        eventually(lambda: SchemaRegistry(crds.client).schema(kind))
        assert registry.resources(kind.group, "*", "Typo") == []
        assert running.changed.wait(30)

        assert fields_of(registry, kind) == ["old"]
        crds.apply(kind, having("new"))
        obj = {"apiVersion": kind.api_version, "kind": kind.kind, "spec": {"new": ""}}
        eventually(lambda: registry.validate(obj) == [])
        assert running.manager.informers.status() == []
        assert running.manager.status()["state"] == "running"


def test_each_resync_refreshes_everything_and_tries_the_watches_again(control_plane, synced, crds):
    grant(crds.client, "late", [allow("list", "*", "*")])
    crds.apply(kind := crds.new_kind(), having("old"))
    with synced(control_plane.kubeconfig_for(user="late"), resync=0.2) as running:
        eventually(lambda: fields_of(running.registry, kind))
        crds.apply(kind, having("new"))
        eventually(lambda: fields_of(running.registry, kind) == ["new"])
        assert running.manager.informers.status() == []

        grant(crds.client, "late", [allow("watch", "*", "*")])
        eventually(running.sync.sees_changes)
    assert running.manager.informers.status() == []


def test_a_broken_aggregated_api_hurts_only_itself(watching, crds):
    def is_refused():
        try:
            registry.resources("broken.*", "*", "Thing")
        except DiscoveryFailed as error:
            return "kubectl get apiservice v1.broken.test" in str(error)
        return False

    registry = watching.registry
    service = break_api(crds.client, "broken.test")
    eventually(is_refused)
    assert registry.resources("*", "*", "Pod")
    assert registry.resources("*", "*", "Typo") == registry.resources("apps", "*", "Typo") == []
    crds.apply(kind := crds.new_kind("Late"), having("a"))
    eventually(lambda: fields_of(registry, kind))
    assert registry.resources("*.test", "*", "Late")

    crds.client.delete(service.kind, service.key)
    eventually(lambda: not is_refused())


def test_an_api_that_breaks_keeps_the_kinds_that_it_had(spy, monkeypatch):
    registry, catalog = SchemaRegistry(spy), spy.discover()
    before = registry.resources("autoscaling", "*", "*")
    rest = tuple(r for r in catalog.resources if r.kind.api_version != "autoscaling/v2")
    broken = replace(catalog, resources=rest, failed={"autoscaling/v2": DiscoveryFailed("no")})
    monkeypatch.setattr(spy, "discover", lambda: broken)
    registry.refresh_kinds()
    assert registry.resources("autoscaling", "*", "*") == before


@pytest.mark.parametrize("resync", [0, -1, float("inf"), float("nan")])
def test_resync_must_be_a_period(resync):
    with pytest.raises(ValueError, match="resync must be a positive number"):
        CrdSync(None, None, None, resync=resync)
