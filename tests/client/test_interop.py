"""Sharing with the `kubernetes` package."""

import kubernetes
import pytest
from kubernetes.client import Configuration, CoreV1Api, V1ConfigMap, V1ObjectMeta

from kubeloop import Client, Kind, Stop
from kubeloop.client import CredentialsError, DeadlineExceeded
from kubeloop.machinery import Stopped

CONFIG_MAP = Kind("v1", "ConfigMap")


def test_models_are_written_and_read_back(kube_client, kube_namespace):
    metadata = V1ObjectMeta(namespace=kube_namespace, name="a")
    model = V1ConfigMap(api_version="v1", kind="ConfigMap", metadata=metadata, data={"x": "1"})
    stored = kube_client.create(model).to(V1ConfigMap)
    stored.data["x"] = "2"
    key = kube_client.update(stored).key
    patched = kube_client.patch(CONFIG_MAP, key, V1ConfigMap(binary_data={"y": "YQ=="}))
    assert (patched["data"], patched["binaryData"]) == ({"x": "2"}, {"y": "YQ=="})


def test_typed_calls_and_watches_go_through_the_client(kube_client, kube_namespace):
    core = CoreV1Api(kube_client.api_client())
    version = core.list_namespaced_config_map(kube_namespace).metadata.resource_version
    events = kubernetes.watch.Watch().stream(
        core.list_namespaced_config_map, kube_namespace, resource_version=version
    )
    core.create_namespaced_config_map(kube_namespace, V1ConfigMap(metadata=V1ObjectMeta(name="a")))
    assert next(events)["type"] == "ADDED"
    core.patch_namespaced_config_map("a", kube_namespace, {"data": {"x": "x" * 300_000}})
    assert len(next(events)["object"].data["x"]) == 300_000
    events.close()
    assert len(core.list_namespaced_config_map(kube_namespace).items[0].data["x"]) == 300_000
    with pytest.raises(kubernetes.client.ApiException) as caught:
        core.read_namespaced_config_map("absent", kube_namespace)
    assert caught.value.status == 404


def test_typed_calls_share_credentials_prefix_and_stop(connect, server):
    stop = Stop()
    client = connect({"token": "t"}, {"server": f"{server.url}/prefix"})
    core = CoreV1Api(client.bound(stop).api_client())
    core.read_namespace("a")
    assert server.seen[0].path == "/prefix/api/v1/namespaces/a"
    assert server.seen[0].authorization == "Bearer t"
    stop.set()
    with pytest.raises(Stopped):
        core.read_namespace("a")


@pytest.mark.parametrize("timeout", [0.2, (0.2, 0.2)])
def test_a_typed_call_keeps_its_own_timeout(connect, server, timeout):
    server.script.append(lambda h: h.hang())
    with pytest.raises(DeadlineExceeded):
        CoreV1Api(connect(timeout=600).api_client()).read_namespace("a", _request_timeout=timeout)


def test_a_followed_log_is_read_whole_or_line_by_line(connect, server):
    core = CoreV1Api(connect().api_client())
    server.script += [lambda h: h.stream(b"a\n", b"b\n"), lambda h: h.stream(b"a\n", end=False)]
    assert core.read_namespaced_pod_log("p", "ns", follow=True) == "a\nb\n"
    with core.read_namespaced_pod_log("p", "ns", follow=True, _preload_content=False) as log:
        assert next(iter(log)) == b"a\n"


def test_stop_ends_a_typed_watch(connect, server):
    stop = Stop()
    core = CoreV1Api(connect().bound(stop).api_client())
    server.script.append(lambda h: h.stream(b'{"type": "BOOKMARK", "object": {}}\n', end=False))
    events = kubernetes.watch.Watch().stream(core.list_namespace)
    next(events)
    stop.set()
    with pytest.raises(Stopped):
        next(events)


def test_a_loaded_configuration_reaches_the_real_server(control_plane):
    configuration = Configuration()
    kubernetes.config.load_kube_config(
        str(control_plane.kubeconfig), client_configuration=configuration
    )
    with Client(configuration) as client:
        assert client.get(Kind("v1", "Namespace"), "default").name == "default"


@pytest.fixture
def configuration(server, authority):
    return Configuration(host=server.url, ca_cert_data=authority.pem.decode())


@pytest.mark.parametrize("slot", ["BearerToken", "authorization"])
def test_a_configurations_token_is_sent_from_either_slot(server, configuration, slot):
    with Client(configuration) as client:
        for token in ("Bearer one", "Bearer two"):
            configuration.api_key[slot] = f"{token}\n"
            client.request("GET", "/version")
            assert server.seen[-1].authorization == token


def test_a_401_calls_the_refresh_hook(server, configuration):
    tokens = iter(["Bearer one", "Bearer two"])
    configuration.api_key["BearerToken"] = "Bearer stale"
    configuration.refresh_api_key_hook = lambda c: c.api_key.update(BearerToken=next(tokens))
    server.script.append((401, b""))
    with Client(configuration) as client:
        client.request("GET", "/version")
    assert [request.authorization for request in server.seen] == ["Bearer one", "Bearer two"]


def test_a_token_in_an_unknown_slot_is_never_anonymous(server, configuration):
    configuration.api_key["token"] = "s3cret"
    with pytest.raises(CredentialsError, match="BearerToken"):
        Client(configuration).request("GET", "/version")
    assert server.seen == []


def test_a_path_is_no_configuration():
    with pytest.raises(TypeError, match=r"Client\.connect\(path\)"):
        Client("kubeconfig")
