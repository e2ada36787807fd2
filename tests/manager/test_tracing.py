"""Spans, as an OTLP collector receives them."""

import json
import os
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from prometheus_client import CollectorRegistry

from kubeloop import Client, Controller, Key, Kind, Manager
from kubeloop.client import ConnectionFailed
from kubeloop.manager import LeaderElection, otlp_tracer
from kubeloop.testing import eventually

SECRET = Kind("v1", "Secret")


@pytest.fixture
def collector(require, monkeypatch):
    try:
        from opentelemetry.proto.collector.trace.v1 import trace_service_pb2
    except ImportError:
        require(False, "the otel extra is not installed")
    for name in [name for name in os.environ if name.startswith("OTEL_")]:
        monkeypatch.delenv(name)

    class Receiver(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            server.raw += body
            server.paths.add(self.path)
            for batch in trace_service_pb2.ExportTraceServiceRequest.FromString(
                body
            ).resource_spans:
                server.services.add(attributes(batch.resource)["service.name"])
                server.spans += [span for scope in batch.scope_spans for span in scope.spans]
            self.send_response(200)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Receiver) as server, ThreadPoolExecutor(1) as pool:
        server.url = f"http://127.0.0.1:{server.server_port}"
        server.raw, server.spans, server.paths, server.services = b"", [], set(), set()
        pool.submit(server.serve_forever, 0.02)
        yield server
        server.shutdown()


def attributes(span):
    return {a.key: getattr(a.value, a.value.WhichOneof("value")) for a in span.attributes}


def failed(span):
    return span.status.code == span.status.STATUS_CODE_ERROR


@pytest.fixture
def trace(running, control_plane, collector):
    """Reconciles one key under a traced manager, until `work` has not raised."""

    def trace(work, key, kubeconfig=control_plane.kubeconfig, **options):
        done = threading.Event()

        class Sites(Controller):
            def reconcile(self, request):
                work(client, request)
                done.set()

        client = Client.connect(kubeconfig, registry=CollectorRegistry())
        client.resource(SECRET)
        with otlp_tracer("shop", endpoint=collector.url) as tracer:
            manager, sites = Manager(client, tracer=tracer, **options), Sites("sites")
            sites.enqueue(key)
            manager.add(sites)
            with running(manager):
                eventually(done.is_set)
        return sorted(collector.spans, key=lambda span: span.start_time_unix_nano)

    return trace


def secret(key, **more):
    return {"apiVersion": "v1", "kind": "Secret", "metadata": key._asdict(), **more}


def test_each_attempt_is_a_trace_with_its_requests_inside(trace, collector, kube_namespace):
    def work(client, request):
        if request.attempt == 1:
            client.get(SECRET, request.key)
        client.create(secret(request.key))

    key = Key(kube_namespace, "web")
    election = LeaderElection("sites", namespace=kube_namespace)  # whose requests are not traced
    first, get, second, post = spans = trace(work, key, leader_election=election)

    assert (collector.services, collector.paths) == ({"shop"}, {"/v1/traces"})
    assert [span.name for span in spans] == ["reconcile sites", "GET", "reconcile sites", "POST"]
    assert [span.parent_span_id for span in spans] == [b"", first.span_id, b"", second.span_id]
    assert first.trace_id == get.trace_id != second.trace_id == post.trace_id
    assert list(map(failed, spans)) == [True, True, False, False]
    assert 'secrets "web" not found' in first.status.message
    said = attributes(second)
    assert [cause.string_value for cause in said.pop("kubeloop.causes").values] == ["retry"]
    assert said == {"kubeloop.controller": "sites", "kubeloop.key": str(key), "kubeloop.attempt": 2}
    assert attributes(get) == {
        "http.request.method": "GET",
        "server.address": "127.0.0.1",
        "url.path": f"/api/v1/namespaces/{kube_namespace}/secrets/web",
        "http.response.status_code": 404,
        "http.request.resend_count": 0,
    }


def test_no_token_body_or_query_reaches_the_collector(
    trace, collector, control_plane, kube_client, kube_namespace
):
    metadata = {"namespace": kube_namespace, "name": "tracer"}
    kube_client.create({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata})
    path = f"/api/v1/namespaces/{kube_namespace}/serviceaccounts/tracer/token"
    token = json.loads(kube_client.request("POST", path, body={"spec": {}}))["status"]["token"]
    password = "hunter" + "2"  # so that no line of a traceback spells it

    def work(client, request):
        client.request("GET", "/version", query={"password": password})
        if request.attempt == 1:
            client.create(secret(request.key, stringData={"password": password}))

    spans = trace(work, Key(kube_namespace, "web"), control_plane.kubeconfig_for(token=token))

    assert "forbidden" in spans[0].status.message
    assert token.encode() not in collector.raw and password.encode() not in collector.raw


def test_a_request_that_gets_no_answer_is_a_failed_span(collector, control_plane, fault_proxy):
    fault_proxy.partition()
    with (
        otlp_tracer("shop", endpoint=f"{collector.url}/v1/traces") as tracer,
        Client.connect(control_plane.kubeconfig_for(server=fault_proxy.url), tracer=tracer) as c,
        pytest.raises(ConnectionFailed),
    ):
        c.request("POST", "/api/v1/namespaces", body={})

    (span,) = collector.spans
    assert failed(span) and "http.response.status_code" not in attributes(span)
    assert collector.paths == {"/v1/traces"}


def test_the_standard_variable_names_the_collector(collector, monkeypatch):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", collector.url)
    with otlp_tracer("shop") as tracer:
        tracer.start_span("mine").end()
    assert [span.name for span in collector.spans] == ["mine"]


def test_a_silent_collector_does_not_hold_up_the_exit(collector):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        with otlp_tracer("shop", endpoint=f"http://127.0.0.1:{silent.getsockname()[1]}") as tracer:
            for _ in range(2500):  # several batches, each with a timeout of its own
                tracer.start_span("mine").end()
            began = time.monotonic()
        assert time.monotonic() - began < 9


@pytest.mark.parametrize("endpoint", ["", "collector:4318", "grpc://collector:4317"])
def test_an_endpoint_that_is_no_http_url_is_refused(collector, endpoint):
    with pytest.raises(ValueError, match="is not a URL like"), otlp_tracer("a", endpoint=endpoint):
        pass


WITHOUT_THE_EXTRA = """
import sys
sys.modules["opentelemetry"] = None
from kubeloop import Controller, Manager, Stop
from kubeloop.manager import otlp_tracer

class Sites(Controller):
    def reconcile(self, request):
        print(b"major" in manager.client.request("GET", "/version"))
        stop.set()

manager, sites, stop = Manager(), Sites("sites"), Stop()
sites.enqueue("web")
manager.add(sites)
manager.run(stop)
try:
    otlp_tracer("shop").__enter__()
except Exception as error:
    print(error)
"""


def test_only_the_tracer_needs_the_extra(control_plane):
    output = subprocess.check_output(
        [sys.executable, "-c", WITHOUT_THE_EXTRA], env=control_plane.environment(), timeout=60
    )
    assert output == b"True\ntracing needs OpenTelemetry: install kubeloop's `otel` extra\n"
