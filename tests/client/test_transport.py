"""Retries, deadlines, cancellation and pacing."""

import contextlib
import gc
import gzip
import os
import socket
import socketserver
import time
from concurrent.futures import ThreadPoolExecutor
from concurrent.futures import wait as wait_for

import pytest
from prometheus_client import CollectorRegistry

from kubeloop import Client, Kind, Stop
from kubeloop.client import (
    ApiError,
    ConnectionFailed,
    DeadlineExceeded,
    NotFound,
    NotLeader,
    ServerError,
    TooManyRequests,
)
from kubeloop.machinery import Stopped
from kubeloop.machinery.stop import derive
from kubeloop.testing import eventually

CONFIG_MAP = Kind("v1", "ConfigMap")
OBJECT = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"namespace": "ns", "name": "a"}}
WRITES = {
    "create": lambda client: client.create(OBJECT),
    "update": lambda client: client.update(OBJECT),
    "patch": lambda client: client.patch(CONFIG_MAP, "ns/a", {}),
    "delete": lambda client: client.delete(CONFIG_MAP, "ns/a"),
}


def get(client):
    return client.get(CONFIG_MAP, "ns/a")


def assert_stop_interrupts(client, blocked):
    """Begin a request that would take minutes, and stop it once `blocked()`."""
    stop = Stop()
    with ThreadPoolExecutor(1) as pool:
        call = pool.submit(client.bound(stop).request, "GET", "/version")
        try:
            eventually(blocked)
            assert not wait_for([call], timeout=0.1).done
        finally:
            stop.set()
        assert isinstance(call.exception(timeout=5), Stopped)


@pytest.mark.parametrize("status", [429, 503])
@pytest.mark.parametrize("call", [get, *WRITES.values()], ids=["get", *WRITES])
def test_any_verb_is_retried_when_the_server_asks(connect, server, call, status):
    server.script.append((status, b"", {"Retry-After": "0"}))
    call(connect())
    first, second = server.seen
    assert (first.method, first.path, first.body) == (second.method, second.path, second.body)


def test_retry_after_is_waited_out(connect, server):
    server.script.append((429, b"", {"Retry-After": "1"}))
    began = time.monotonic()
    get(connect())
    assert time.monotonic() - began >= 1


@pytest.mark.parametrize(
    ("status", "after", "error", "attempts"),
    [
        (429, "0", TooManyRequests, 11),
        (429, "3600", TooManyRequests, 1),
        (429, "Fri, 31 Dec 2049 23:59:59 GMT", TooManyRequests, 1),
        (500, None, ServerError, 1),
    ],
)
def test_retries_are_bounded(connect, server, status, after, error, attempts):
    server.default = (status, b"", after and {"Retry-After": after})
    with pytest.raises(error) as caught:
        get(connect())
    assert caught.value.transient
    assert len(server.seen) == attempts


def cut_short(handler):
    handler.begin(200, {"Content-Length": 100})
    handler.wfile.write(b"{")
    handler.drop()


BREAKS = pytest.mark.parametrize("step", [lambda h: h.drop(), cut_short], ids=["drop", "cut"])


@BREAKS
def test_a_read_is_retried_when_its_connection_breaks(connect, server, step):
    server.script.append(step)
    assert get(connect()).name == "a"
    assert len(server.seen) == 2


@BREAKS
@pytest.mark.parametrize("verb", WRITES)
def test_a_write_of_unknown_fate_is_never_resent(connect, server, verb, step):
    server.script.append(step)
    with pytest.raises(ConnectionFailed, match="lost the connection") as caught:
        WRITES[verb](connect())
    assert caught.value.sent
    assert len(server.seen) == 1


def test_a_write_does_not_use_a_connection_that_has_died(control_plane, fault_proxy, manifest):
    with Client.connect(control_plane.kubeconfig_for(server=fault_proxy.url)) as client:
        client.create(manifest(CONFIG_MAP, "a"))
        fault_proxy.reset()
        client.create(manifest(CONFIG_MAP, "b"))
    assert fault_proxy.accepted == 2


def test_a_redirect_is_not_followed(connect, server):
    server.script.append((307, b"", {"Location": f"{server.url}/elsewhere"}))
    with pytest.raises(ApiError, match="307"):
        get(connect())
    assert len(server.seen) == 1


def test_a_proxy_page_becomes_one_short_line(connect, server):
    server.script.append((502, b"<h1>Bad\nGateway</h1>" + b"x" * 10_000))
    with pytest.raises(ServerError, match="HTTP 502: <h1>Bad Gateway") as caught:
        get(connect())
    assert caught.value.code == 502 and len(str(caught.value)) < 2100


def test_an_unreachable_server_is_named_with_a_cure(connect):
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        url = f"https://127.0.0.1:{reserved.getsockname()[1]}"
        with pytest.raises(ConnectionFailed, match=rf"{url}.*Check the address") as caught:
            get(connect(cluster={"server": url}, timeout=2))
    assert caught.value.transient and not caught.value.sent


@pytest.mark.parametrize("start", [b"HTTP/1.1 200 OK\r\nX: ", b"HTTP/1.1 200 OK\r\n\r\n"])
def test_the_deadline_holds_against_a_trickle(connect, server, start):
    def trickle(handler):
        handler.wfile.write(start)
        while not handler.server.closing.wait(0.02):
            handler.wfile.write(b" ")

    server.script.append(trickle)
    with pytest.raises(DeadlineExceeded, match="in time") as caught:
        get(connect(timeout=0.5))
    assert caught.value.sent and len(server.seen) == 1


def test_the_deadline_holds_against_a_slow_reader(connect, listen, authority):
    size, received = 64 << 20, []

    class Sipping(socketserver.StreamRequestHandler):
        def handle(self):
            while not self.server.closing.wait(0.02) and (data := self.rfile.read(1 << 18)):
                received.append(len(data))

    slow = listen(Sipping, authority.server_context())
    client = connect(cluster={"server": f"https://127.0.0.1:{slow.port}"}, timeout=0.5)
    with pytest.raises(DeadlineExceeded):
        client.request("POST", "/", body=bytes(size))
    assert sum(received) < size / 2


def test_the_deadline_covers_the_handshake(control_plane, fault_proxy):
    fault_proxy.black_hole(new=True)
    with (
        Client.connect(control_plane.kubeconfig_for(server=fault_proxy.url), timeout=0.2) as client,
        pytest.raises(DeadlineExceeded) as caught,
    ):
        get(client)
    assert not caught.value.sent


def test_stop_interrupts_a_connect(connect):
    # Once a listener's queue is full, the kernel ignores further attempts.
    with socket.create_server(("127.0.0.1", 0), backlog=0) as full, contextlib.ExitStack() as stack:
        for _ in range(4):
            filler = stack.enter_context(socket.socket())
            filler.setblocking(False)
            filler.connect_ex(full.getsockname())
        client = connect(cluster={"server": f"https://127.0.0.1:{full.getsockname()[1]}"})
        assert_stop_interrupts(client, lambda: True)


def test_stop_interrupts_a_handshake(control_plane, fault_proxy):
    fault_proxy.black_hole(new=True)
    with Client.connect(control_plane.kubeconfig_for(server=fault_proxy.url)) as client:
        assert_stop_interrupts(client, lambda: fault_proxy.accepted)


@pytest.mark.parametrize(
    "step",
    [
        lambda h: h.hang(),
        lambda h: (h.begin(200, {"Content-Length": 9}), h.hang()),
        lambda h: (h.begin(200, {"Connection": "close"}), h.hang()),
        (429, b"", {"Retry-After": "200"}),
    ],
    ids=["headers", "body", "body of no length", "pause"],
)
def test_stop_interrupts_a_wait_for_the_server(connect, server, step):
    server.script.append(step)
    client = connect(timeout=300)
    assert_stop_interrupts(client, lambda: server.seen)
    assert get(client).name == "a"


def test_a_stop_that_is_set_sends_nothing(connect, server):
    outer, inner = Stop(), Stop()
    outer.set()
    with pytest.raises(Stopped):
        get(connect().bound(outer).bound(inner))
    assert server.accepted == 0


def test_a_write_is_not_retried_after_its_term_has_lapsed(connect, server):
    class Term:
        def lapsed(self):
            return bool(server.seen)

    client = connect().bound(derive(Stop(), term=Term()))
    server.script.append((429, b"", {"Retry-After": "0"}))
    with pytest.raises(NotLeader):
        client.create(OBJECT)
    get(client)
    assert [request.method for request in server.seen] == ["POST", "GET"]


def test_the_rate_limit_spaces_requests_after_the_burst(connect):
    began = time.monotonic()
    client = connect(qps=20, burst=2)
    for _ in range(8):
        client.request("GET", "/version")
    assert time.monotonic() - began >= 6 / 20


def test_the_rate_limit_holds_neither_watches_nor_forks_nor_past_the_deadline(connect):
    client = connect(qps=0.001, burst=1)
    client.resource(CONFIG_MAP)
    with pytest.raises(DeadlineExceeded, match="Raise qps or timeout") as caught:
        get(client)
    assert not caught.value.sent
    client.watch(CONFIG_MAP).close()
    with client.fork() as fork:
        assert fork.request("GET", "/version")


def test_a_request_stopped_in_the_rate_limit_gives_up_its_turn(connect):
    client = connect(qps=0.01, burst=1, timeout=150)  # time for one turn, and not for two
    client.request("GET", "/version")
    for _ in range(2):
        assert_stop_interrupts(client, lambda: True)


def test_compression_is_asked_for_unless_disabled(connect, server):
    server.script.append((200, gzip.compress(b"text"), {"Content-Encoding": "gzip"}))
    assert connect().request("GET", "/version") == b"text"
    get(connect(cluster={"disable-compression": True}))
    assert [request.headers["Accept-Encoding"] for request in server.seen] == ["gzip", "identity"]


def test_a_list_that_the_real_server_compresses_is_read(kube_client, manifest):
    obj = kube_client.create(manifest(CONFIG_MAP, "a", data={"x": "x" * 300_000}))
    assert kube_client.list(CONFIG_MAP, namespace=obj.namespace) == [obj]


def test_a_path_prefix_is_kept(connect, server):
    client = connect(cluster={"server": f"{server.url}/k8s/clusters/c1/"}, user_agent="mine/1")
    get(client)
    assert server.seen[0].path == "/k8s/clusters/c1/api/v1/namespaces/ns/configmaps/a"
    assert server.seen[0].headers["User-Agent"] == "mine/1"
    assert client.server == f"{server.url}/k8s/clusters/c1"


def test_requests_are_counted_under_client_go_names(connect, server):
    registry = CollectorRegistry()
    client = connect(registry=registry, qps=1000)
    server.script += [(429, b"", {"Retry-After": "0"}), (200, b""), lambda h: h.drop()]
    client.request("GET", "/version")
    with pytest.raises(ConnectionFailed):
        client.request("POST", "/version")

    def sample(name, **labels):
        labels["host"] = f"127.0.0.1:{server.port}"
        return registry.get_sample_value(f"rest_client_{name}", labels)

    for code, method in [("429", "GET"), ("200", "GET"), ("<error>", "POST")]:
        assert sample("requests_total", code=code, method=method) == 1
    assert sample("request_retries_total", code="200", verb="GET") == 1
    assert sample("request_duration_seconds_count", verb="GET") == 2
    assert sample("rate_limiter_duration_seconds_count", verb="GET") == 2


def test_a_traced_request_carries_its_span(connect, server):
    trace = pytest.importorskip("opentelemetry.sdk.trace")
    tracer = trace.TracerProvider(shutdown_on_exit=False).get_tracer("test")
    with tracer.start_as_current_span("work") as span:
        get(connect(tracer=tracer))
    assert f"{span.context.trace_id:032x}" in server.seen[0].headers["traceparent"]


def test_one_connection_serves_successes_and_failures(connect, server):
    client = connect()
    server.script += [(404, b""), (204, b""), lambda h: h.stream(b"a", b"b")]
    with pytest.raises(NotFound):
        client.request("GET", "/a")
    assert [client.request("GET", "/a") for _ in range(2)] == [b"", b"ab"]
    get(client)
    assert server.accepted == 1


def test_no_descriptor_outlives_close(control_plane, fault_proxy, kube_client, kube_namespace):
    version = kube_client.list(CONFIG_MAP, namespace=kube_namespace).resource_version
    quiet = {"namespace": kube_namespace, "resource_version": version}

    def work(_):
        stop = Stop()
        client.watch(CONFIG_MAP, **quiet).close()
        with client.bound(stop).watch(CONFIG_MAP, **quiet) as watch:
            stop.set()
            with pytest.raises(Stopped):
                next(watch)
        with pytest.raises(NotFound):
            get(client)

    gc.collect()
    gc.disable()  # or a collection could close what the client forgot
    try:
        before = len(os.listdir("/dev/fd"))
        client = Client.connect(control_plane.kubeconfig_for(server=fault_proxy.url))
        with client, ThreadPoolExecutor(8) as pool:
            list(pool.map(work, range(24)))
        eventually(lambda: not fault_proxy.connections() and len(os.listdir("/dev/fd")) <= before)
    finally:
        gc.enable()


def test_closing_fails_no_request_of_another_thread(connect):
    client = connect()
    with ThreadPoolExecutor(4) as pool:
        writes = [pool.submit(client.create, OBJECT) for _ in range(100)]
        while wait_for(writes, timeout=0.002).not_done:
            client.close()
    assert [write.result().name for write in writes] == ["a"] * 100


def test_a_404_that_is_not_the_api_servers_does_not_mean_deleted(connect, server):
    server.script += [(404, b"<html>no route</html>")]
    with pytest.raises(ServerError, match=r"something before the API server answered.*no route"):
        get(connect())
