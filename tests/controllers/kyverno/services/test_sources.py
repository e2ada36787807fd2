"""Context entries that read the cluster: ConfigMaps, API calls and global entries."""

import re

import pytest
from background_support import allow, grant

from kubeloop import Key, Kind
from kubeloop.policy import LookupFailed
from kubeloop.testing import eventually

CONFIG_MAP = Kind("v1", "ConfigMap")
ENTRY = Kind("kyverno.io/v2", "GlobalContextEntry")


def fails(read, said):
    """Wait until `read` fails in those words."""

    def check():
        try:
            read()
        except LookupFailed as error:
            assert re.search(said, str(error))
            return True
        return False

    eventually(check)


@pytest.fixture
def entry(start, put):
    """Applies a GlobalContextEntry."""
    return lambda name, **spec: put(ENTRY, name, namespace="", spec=spec)


@pytest.mark.parametrize(("caching", "gets"), [(True, 2), (False, 3)])
def test_only_a_labelled_config_map_comes_from_the_cache(start, put, home, caching, gets):
    put(CONFIG_MAP, "cached", labels={"cache.kyverno.io/enabled": "true"}, data={"n": "1"})
    put(CONFIG_MAP, "plain", data={"n": "2"})
    services = start(cache_config_maps=caching)

    assert services.sources.config_map(Key(home, "cached"))["data"] == {"n": "1"}
    assert services.sources.config_map(Key(home, "plain"))["data"] == {"n": "2"}
    with pytest.raises(LookupFailed, match=f"{home}/absent.*not found"):
        services.sources.config_map(Key(home, "absent"))
    labels = {"operation": "Get", "resource_kind": "ConfigMap", "resource_namespace": home}
    assert services.total("kyverno_client_queries_total", **labels) == gets


def test_an_api_call_gives_the_servers_json_or_its_reason(start, put, home):
    put(CONFIG_MAP, "a", labels={"tier": "web"})
    put(CONFIG_MAP, "b")
    sources, path = start().sources, f"/api/v1/namespaces/{home}/configmaps"

    listed = sources.api_call("GET", f"{path}?labelSelector=tier in (web)", None)
    assert [item["metadata"]["name"] for item in listed["items"]] == ["a"]
    review = {"spec": {"resourceAttributes": {"verb": "get", "resource": "pods"}}}
    answer = sources.api_call(
        "POST", "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews", review
    )
    assert answer["status"]["allowed"] is True
    for method, where, said in [
        ("GET", f"{path}/absent", "not found"),
        ("GET", f"{path}/../secrets", "no '.' or '..'"),
        ("GET", "/healthz", "not JSON"),
        ("DELETE", f"{path}/a", "GET or POST"),
    ]:
        with pytest.raises(LookupFailed, match=said):
            sources.api_call(method, where, None)
    assert sources.addresses("127.0.0.1") == ["127.0.0.1"]
    with pytest.raises(LookupFailed, match="cannot look up"):
        sources.addresses("a..b")


def test_a_watched_entry_follows_its_objects_and_ends_its_watch_when_it_goes(
    start, put, entry, kube_client, home
):
    put(CONFIG_MAP, "b")
    watched = {"version": "v1", "resource": "configmaps", "namespace": home}
    names = [{"name": "names", "jmesPath": "[].metadata.name"}]
    made = entry("maps", kubernetesResource=watched, projections=names)
    services = start()
    read = services.sources.global_entry

    assert [obj["kind"] for obj in read("maps", "")] == ["ConfigMap"]  # with no wait of ours
    put(CONFIG_MAP, "a")
    eventually(lambda: read("maps", "names") == ["a", "b"])
    fails(lambda: read("maps", "sizes"), "no projection 'sizes'")

    informer = {"informer": f"v1 ConfigMap (in {home})"}
    assert services.total("kubeloop_informer_objects", **informer) == 2
    kube_client.delete(ENTRY, made.key)
    fails(lambda: read("maps", ""), "maps: it does not exist")
    eventually(lambda: not services.samples("kubeloop_informer_objects", **informer))


def test_a_polled_entry_outlasts_a_few_failures_and_heals_after_more(start, entry, serve):
    seen_during_failures, server = [], serve({"/": {"n": 1}})
    service = {"url": server.url, "headers": [{"key": "X-Team", "value": "red"}]}
    call = {"service": service, "method": "POST", "data": [{"key": "q", "value": [1]}]}
    entry("polled", apiCall=call | {"refreshInterval": "50ms", "retryLimit": 2})
    read = start().sources.global_entry

    read("polled", "")["n"] = "changed by a reader"
    assert read("polled", "") == {"n": 1}
    assert (server.seen[0].body, server.seen[0].headers["X-Team"]) == (b'{"q":[1]}', "red")

    def broken(request):
        if len(seen_during_failures) < 2:
            seen_during_failures.append(read("polled", ""))
        request.reply(500)

    server.routes["/"] = broken
    fails(lambda: read("polled", ""), "500 Internal Server Error")
    assert seen_during_failures == [{"n": 1}] * 2
    server.routes["/"] = {"n": 2}
    eventually(lambda: read("polled", "") == {"n": 2}, ignore=LookupFailed)


def test_a_broken_entry_says_why_and_spares_the_others(start, entry):
    entry("kind", kubernetesResource={"version": "v1", "resource": "gizmos"})
    entry("neither", apiCall={})
    entry("never", apiCall={"urlPath": "/version", "refreshInterval": "0s"})
    entry("shape", apiCall={"service": {"url": 1}})
    entry(
        "sound", apiCall={"urlPath": "/version"}, projections=[{"name": "p", "jmesPath": "absent"}]
    )
    read = start().sources.global_entry

    assert read("sound", "")["major"] == "1"
    fails(lambda: read("sound", "p"), "sound: Unknown key")
    fails(lambda: read("kind", ""), "no resource gizmos in v1")
    fails(lambda: read("neither", ""), "either urlPath or service")
    fails(lambda: read("never", ""), "refreshInterval '0s'")
    fails(lambda: read("shape", ""), "malformed.*service.url")

    entry("neither", apiCall={"urlPath": "/version"})
    eventually(lambda: read("neither", ""), ignore=LookupFailed)


def test_the_limit_keeps_the_oldest_entries_and_makes_room_when_one_goes(start, entry, kube_client):
    first, _ = (entry(name, apiCall={"urlPath": "/version"}) for name in "ab")
    read = start(max_global_entries=1).sources.global_entry
    assert read("a", "")
    fails(lambda: read("b", ""), "maxGlobalContextEntries allows only 1")
    kube_client.delete(ENTRY, first.key)
    eventually(lambda: read("b", ""), ignore=LookupFailed)


def test_an_entry_that_may_not_be_listed_is_a_failure_until_it_may(
    start, entry, control_plane, kube_client, home
):
    read = "get list watch"
    grant(kube_client, home, [allow(read, "", "configmaps"), allow(read, "kyverno.io", "*")])
    entry("pods", kubernetesResource={"version": "v1", "resource": "pods"})
    services = start(control_plane.kubeconfig_for(user=home))

    eventually(lambda: services.total("kubeloop_informer_errors_total", informer="v1 Pod"))
    fails(lambda: services.sources.global_entry("pods", ""), "cannot list resource")
    assert not any("Pod" in one["name"] for one in services.manager.status()["informers"])
    grant(kube_client, home, [allow(read, "", "pods")])
    eventually(lambda: services.sources.global_entry("pods", "") == [], ignore=LookupFailed)
