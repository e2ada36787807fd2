"""A control plane with our CRDs, services that run on it, and scripted servers on loopback."""

import contextlib
import json
import ssl
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest
import trustme
from builders import manifest
from prometheus_client import CollectorRegistry

from kubeloop import Client, Key, Manager
from kubeloop.controllers.kyverno import crds
from kubeloop.controllers.kyverno.services import QueryCounter, ServiceOptions, start_services
from kubeloop.testing import ControlPlane, eventually


@pytest.fixture(scope="package")
def control_plane():
    with ControlPlane() as plane:
        plane.install_crds(*crds.load())
        yield plane


@pytest.fixture
def home(kube_namespace):
    """The controller's own namespace."""
    return kube_namespace


@pytest.fixture
def put(kube_client, home):
    """Applies an object, by default at home. Those of Kyverno's kinds go after the test."""
    made = {}

    def put(kind, name, *, namespace=home, labels=None, **fields):
        obj = kube_client.apply(manifest(kind, Key(namespace, name), {"labels": labels}, **fields))
        made[obj.kind, obj.key] = obj.kind.group == "kyverno.io"
        return obj

    yield put
    for (kind, key), disturbs in made.items():
        if disturbs and key in [obj.key for obj in kube_client.list(kind)]:
            kube_client.delete(kind, key)


@pytest.fixture
def options(tmp_path):
    """Options whose tokens are the test's own files."""
    tokens = {"scoped_token": tmp_path / "scoped-token", "api_token": tmp_path / "api-token"}
    return lambda **changes: ServiceOptions(**tokens, **changes)


@pytest.fixture
def start(control_plane, home, options, in_background):
    """Runs the services, and gives them along with `manager` and `samples(name, **labels)`."""

    def start(kubeconfig=control_plane.kubeconfig, events=None, **changes):
        registry, queries = CollectorRegistry(), QueryCounter()
        client = Client.connect(kubeconfig, registry=registry, on_call=queries)
        manager = Manager(client, events=events)
        services = start_services(manager, options(namespace=home, **changes), queries=queries)

        def samples(name, **labels):
            return [
                sample
                for family in registry.collect()
                for sample in family.samples
                if sample.name == name and labels.items() <= sample.labels.items()
            ]

        def total(name, **labels):
            return sum(sample.value for sample in samples(name, **labels))

        run = in_background(manager.run)
        eventually(lambda: run.done() or samples("kyverno_events_dropped_total"), interval=0.01)
        return SimpleNamespace(**vars(services), manager=manager, samples=samples, total=total)

    return start


class Scripted(BaseHTTPRequestHandler):
    """Answers from `server.routes`: by path, a JSON value or a function of the request."""

    def do_GET(self):
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.seen.append(self)
        route = self.server.routes.get(self.path.partition("?")[0], lambda _: self.reply(404))
        with contextlib.suppress(ConnectionError):  # some tests have the client hang up
            route(self) if callable(route) else self.reply(200, route)

    do_POST = do_GET

    def reply(self, status, body=b"", **headers):
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        for name, value in {"Content_Length": len(body), **headers}.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *args):
        pass


@pytest.fixture(scope="package")
def ca():
    return trustme.CA()


@pytest.fixture
def serve(ca):
    """`serve(routes)` gives a server with `url`, `seen`, and `over`, which is set at the end."""
    with contextlib.ExitStack() as stack:

        def serve(routes, *, tls=False):
            server = stack.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), Scripted))
            server.daemon_threads = False
            server.routes, server.seen, server.over = routes, [], threading.Event()
            server.host = f"127.0.0.1:{server.server_port}"
            server.url = f"{'https' if tls else 'http'}://{server.host}"
            if tls:
                context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
                ca.issue_cert("127.0.0.1").configure_cert(context)
                server.socket = context.wrap_socket(server.socket, server_side=True)
            stack.enter_context(ThreadPoolExecutor(1)).submit(server.serve_forever, 0.01)
            stack.callback(server.shutdown)
            stack.callback(server.over.set)
            return server

        yield serve
