"""Loopback servers for what a real API server cannot be made to do, or cannot show.

Host names under `.test`, and addresses reserved for documentation, lead to loopback here.
Any other name fails the test before it is looked up.
"""

import base64
import contextlib
import datetime
import http.server
import ipaddress
import itertools
import json
import socket
import socketserver
import ssl
import threading
import types
from collections import deque

import builders
import pytest
import yaml
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from kubeloop import Client, Key, Kind

DISCOVERY = {"resources": [{"name": "configmaps", "kind": "ConfigMap", "namespaced": True}]}


@pytest.fixture(autouse=True)
def _only_loopback(monkeypatch):
    resolve = socket.getaddrinfo

    def loopback(host, *args, **kwargs):
        assert host in ("127.0.0.1", "localhost") or host.endswith(".test") or "192.0.2." in host
        return resolve("127.0.0.1", *args, **kwargs)

    monkeypatch.setattr(socket, "getaddrinfo", loopback)


class Authority:
    """A CA as old clusters have them: no key identifiers, and no key usages."""

    def __init__(self, folder, name):
        self._folder, self._name = folder, name
        self._key = ec.generate_private_key(ec.SECP256R1())
        self.pem = self._sign(name, self._key, x509.BasicConstraints(ca=True, path_length=None))
        self.data = base64.b64encode(self.pem).decode()

    def issue(self, name, hosts=("127.0.0.1", "api.cluster.test")):
        """A certificate and its key, as PEM."""
        key = ec.generate_private_key(ec.SECP256R1())
        names = [
            x509.IPAddress(ipaddress.ip_address(host)) if host[0].isdigit() else x509.DNSName(host)
            for host in hosts
        ]
        return self._sign(name, key, x509.SubjectAlternativeName(names)), key.private_bytes(
            serialization.Encoding.PEM,
            serialization.PrivateFormat.PKCS8,
            serialization.NoEncryption(),
        )

    def server_context(self, **options):
        path = self._folder / f"{self._name}.pem"
        path.write_bytes(b"".join(self.issue("server", **options)))
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(path)
        context.load_verify_locations(cadata=self.pem.decode())
        context.verify_mode = ssl.CERT_OPTIONAL
        context.sni_callback = lambda sock, name, _: setattr(sock, "sni", name)
        return context

    def _sign(self, name, key, extension):
        now, day = datetime.datetime.now(datetime.UTC), datetime.timedelta(days=1)
        return (
            x509.CertificateBuilder()
            .subject_name(x509.Name.from_rfc4514_string(f"CN={name}"))
            .issuer_name(x509.Name.from_rfc4514_string(f"CN={self._name}"))
            .public_key(key.public_key())
            .serial_number(x509.random_serial_number())
            .not_valid_before(now - day)
            .not_valid_after(now + day)
            .add_extension(extension, critical=False)
            .sign(self._key, hashes.SHA256())
            .public_bytes(serialization.Encoding.PEM)
        )


@pytest.fixture(scope="session")
def authority(tmp_path_factory):
    return Authority(tmp_path_factory.mktemp("pki"), "cluster-ca")


@pytest.fixture(scope="session")
def other_authority(tmp_path_factory):
    return Authority(tmp_path_factory.mktemp("pki"), "other-ca")


class Listener(socketserver.ThreadingTCPServer):
    """A thread for each connection. `close` ends them all."""

    request_queue_size = 128

    def __init__(self, handler, tls):
        super().__init__(("127.0.0.1", 0), handler)
        self.tls, self.port = tls, self.server_address[1]
        self.closing = threading.Event()
        self.accepted = 0
        self.open = set()
        self._thread = threading.Thread(target=self.serve_forever, args=(0.01,), name="listener")
        self._thread.start()

    def get_request(self):
        sock, address = super().get_request()
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if self.tls:
            sock = self.tls.wrap_socket(sock, server_side=True, do_handshake_on_connect=False)
        self.accepted += 1
        self.open.add(sock)
        return sock, address

    def finish_request(self, request, address):
        with contextlib.suppress(OSError):  # clients here hang up all the time
            super().finish_request(request, address)
        self.open.discard(request)

    def close(self):
        self.closing.set()
        self.shutdown()
        self._thread.join()
        for sock in self.open.copy():
            with contextlib.suppress(OSError):
                socket.socket.shutdown(sock, socket.SHUT_RDWR)
        self.server_close()


@pytest.fixture
def listen():
    """`listen(handler_class, tls)` serves until the test ends."""
    with contextlib.ExitStack() as stack:
        yield lambda handler, tls=None: stack.enter_context(
            contextlib.closing(Listener(handler, tls))
        )


class Scripted(http.server.BaseHTTPRequestHandler):
    """Notes each request in `server.seen`, and answers with the next of `server.script`.

    A step is the arguments of `reply`, or a function of this handler. After the last comes
    `server.default`. The discovery of v1 is answered off the record.
    """

    protocol_version = "HTTP/1.1"

    def serve(self):
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if self.path.endswith("/api/v1"):
            return self.reply(200, DISCOVERY)
        peer = self.connection.getpeercert() if self.server.tls else None
        self.server.seen.append(
            types.SimpleNamespace(
                method=self.command,
                path=self.path,
                headers=self.headers,
                body=self.body,
                authorization=self.headers["Authorization"],
                common_name=peer["subject"][0][0][1] if peer else None,
                sni=getattr(self.connection, "sni", None),
            )
        )
        step = self.server.script.popleft() if self.server.script else self.server.default
        return step(self) if callable(step) else self.reply(*step)

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = serve

    def reply(self, status, body=b"", headers=None):
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.begin(status, {"Content-Length": len(body), **(headers or {})})
        self.wfile.write(body)

    def begin(self, status, headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, str(value))
        self.end_headers()

    def stream(self, *chunks, end=True):
        self.begin(200, {"Transfer-Encoding": "chunked"})
        for chunk in [*chunks, b""] if end else chunks:
            self.wfile.write(b"%x\r\n%s\r\n" % (len(chunk), chunk))

    def drop(self):
        self.close_connection = True

    def hang(self):
        self.server.closing.wait()
        self.drop()

    def log_message(self, *_):
        pass


@pytest.fixture
def serve(listen):
    """`serve(tls)` starts a scripted server."""

    def serve(tls=None):
        server = listen(Scripted, tls)
        server.url = f"{'https' if tls else 'http'}://127.0.0.1:{server.port}"
        server.seen, server.script = [], deque()
        server.default = (200, {"metadata": {"namespace": "ns", "name": "a"}})
        return server

    return serve


@pytest.fixture
def server(serve, authority):
    return serve(authority.server_context())


@pytest.fixture
def write_kubeconfig(tmp_path, server, authority):
    """A kubeconfig for `server`, with these fields of the user and cluster. None removes one."""
    numbers = itertools.count(1)

    def write(user=None, cluster=None):
        cluster = {"server": server.url, "certificate-authority-data": authority.data} | (
            cluster or {}
        )
        config = {
            "current-context": "here",
            "contexts": [{"name": "here", "context": {"cluster": "c", "user": "u"}}],
            "clusters": [{"name": "c", "cluster": cluster}],
            "users": [{"name": "u", "user": user or {}}],
        }
        path = tmp_path / f"kubeconfig-{next(numbers)}"
        path.write_text(yaml.safe_dump(config))
        return path

    return write


@pytest.fixture
def connect(write_kubeconfig):
    """`connect(user, cluster, **options)` gives a client of `server`."""
    with contextlib.ExitStack() as stack:
        yield lambda user=None, cluster=None, **options: stack.enter_context(
            Client.connect(write_kubeconfig(user, cluster), **options)
        )


@pytest.fixture(scope="session")
def gadget(control_plane):
    """A custom kind on the real server."""
    kind = Kind("client.kubeloop.test/v1", "Gadget")
    control_plane.install_crds(builders.crd(kind))
    return kind


@pytest.fixture
def manifest(kube_namespace):
    """`manifest(kind, name, **fields)` gives an object for this test's namespace."""

    def manifest(kind, name, metadata=None, **fields):
        return builders.manifest(kind, Key(kube_namespace, name), metadata, **fields)

    return manifest
