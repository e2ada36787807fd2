"""Limits, TLS, the CA bundle, starting and stopping. Each test runs a second replica of its own."""

import base64
import contextlib
import json
import socket
import ssl
import threading

import pytest
from carvel_support import aggregation
from carvel_support.aggregation import AS_ADMIN

from kubeloop import Client, Key, Stop
from kubeloop.controllers.carvel.apiserver import ApiServer, ca_bundle
from kubeloop.controllers.carvel.kinds import API_SERVICE
from kubeloop.informers import InformerFactory
from kubeloop.machinery import KubeloopError, WaitTimeout
from kubeloop.testing import eventually
from kubeloop.testing.processes import free_port

RSA_128, RSA_256 = "TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256", "TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384"


@pytest.fixture(scope="module")
def certificates(tmp_path_factory):
    return tmp_path_factory.mktemp("certificates")


@pytest.fixture
def replica(cluster, direct, certificates):
    """`with replica(**options) as (server, direct)`. The APIService leads to the other one."""

    @contextlib.contextmanager
    def run(kubeconfig=cluster.controller_kubeconfig, **changes):
        changes = {"certificate_folder": certificates, **changes}
        options = aggregation.loopback_options(free_port(), **changes)
        with Client.connect(kubeconfig) as client, aggregation.running(client, options) as server:
            yield server, direct.at(options.port)

    return run


def ask(direct, method, path, **request):
    return direct.request(method, path, certificate=direct.proxy, headers=AS_ADMIN, **request)


def watch(direct, shelf):
    connection = direct.connect(direct.proxy)
    return direct.begin(connection, "GET", f"{shelf.path}?watch=1", AS_ADMIN)


def bundle(client):
    encoded = client.get(API_SERVICE, aggregation.API_SERVICE_KEY)["spec"]["caBundle"]
    return base64.b64decode(encoded).decode()


def served_certificate(port):
    return ssl.get_server_certificate(("127.0.0.1", port))


def test_watches_have_their_own_limit_and_end_when_their_clients_leave(replica, packages):
    with replica(max_watches=30, max_reads=1, max_waiting_connections=4) as (server, direct):
        with contextlib.ExitStack() as stack:
            watches = [stack.enter_context(watch(direct, packages)) for _ in range(30)]
            extra = ask(direct, "GET", f"{packages.path}?watch=1")
            assert (extra.status, extra.headers["Retry-After"]) == (429, "1")

            body = json.dumps(packages.manifest()).encode()
            assert ask(direct, "POST", packages.path, body=body).status == 201
            assert ask(direct, "GET", packages.path).status == 200
            assert {json.loads(each.readline())["type"] for each in watches} == {"ADDED"}

        eventually(lambda: server.status()["connections"] == 0)
        assert server.status()["watches"] == 0


def test_reads_and_writes_in_flight_are_limited_apart(
    replica, packages, control_plane, fault_proxy, in_background
):
    kubeconfig = control_plane.kubeconfig_for(server=fault_proxy.url)
    with replica(kubeconfig, max_reads=1, max_writes=1) as (server, direct):
        fault_proxy.black_hole(new=True)  # so that a request stays in flight
        requests = {"reads": ("GET", packages.path), "writes": ("DELETE", f"{packages.path}/a")}
        stuck = []
        for pool, request in requests.items():
            stuck.append(in_background(lambda _, request=request: ask(direct, *request)))
            eventually(lambda pool=pool: server.status()[pool] == 1)
            assert ask(direct, *request).json()["reason"] == "TooManyRequests"
        assert ask(direct, "GET", "/apis").status == 200

        fault_proxy.partition()
        assert [future.result().status for future in stuck] == [503, 503]
        # With no answer to its review, nobody is let in.
        assert "SubjectAccessReview failed" in direct.request("GET", packages.path).text


def test_a_body_over_the_limit_is_refused_however_it_is_sent(replica, packages):
    body = json.dumps(packages.manifest()).encode()
    with replica(max_body_bytes=len(body)) as (_, direct):

        def in_chunks(*chunks):
            with contextlib.closing(direct.connect(direct.proxy)) as connection:
                connection.request("POST", packages.path, iter(chunks), dict(AS_ADMIN))
                with connection.getresponse() as response:
                    return response.status

        for padding in (b" ", b" " * 8_000_000):
            answer = ask(direct, "POST", packages.path, body=body + padding)
            assert (answer.status, answer.json()["reason"]) == (413, "RequestEntityTooLarge")
            assert in_chunks(body, padding) == 413
        assert in_chunks(body[:10], body[10:]) == 201


def test_silent_and_slow_clients_keep_nobody_out(replica, packages):
    with replica(max_waiting_connections=6, max_writes=1) as (server, direct):
        address, tls = ("127.0.0.1", direct.port), direct.tls(direct.proxy)
        with contextlib.ExitStack() as stack:
            silent = [stack.enter_context(socket.create_connection(address)) for _ in range(20)]
            silent[-1].sendall(b"\x16\x03\x01")  # the start of a handshake
            half = "POST {} HTTP/1.1\r\nX-Remote-User: a\r\nX-Remote-Group: system:masters\r\n"
            for rest in ("", "Content-Length: 9\r\n\r\n{"):
                slow = tls.wrap_socket(
                    socket.create_connection(address), server_hostname=address[0]
                )
                stack.enter_context(slow).sendall((half.format(packages.path) + rest).encode())

            body = json.dumps(packages.manifest()).encode()
            assert ask(direct, "POST", packages.path, body=body).status == 201
            eventually(lambda: server.status()["connections"] <= 6)
            assert silent[0].recv(1) == b""


def test_a_stop_ends_watches_in_good_order_and_leaves_nothing(replica, packages):
    before = set(threading.enumerate())
    with contextlib.ExitStack() as clients:
        with replica() as (server, direct):
            open_watch = clients.enter_context(watch(direct, packages))
            clients.enter_context(socket.create_connection(("127.0.0.1", direct.port)))
            eventually(lambda: server.status()["connections"] == 2)

        assert open_watch.read() == b""  # a cut stream would raise IncompleteRead
        assert set(threading.enumerate()) <= before
        assert not server.wait_until_ready()
        with pytest.raises(ConnectionRefusedError):
            socket.create_connection(("127.0.0.1", direct.port))


@pytest.mark.parametrize(
    ("suites", "offered", "chosen"),
    [
        ((RSA_256,), "ALL", "ECDHE-RSA-AES256-GCM-SHA384"),
        ((RSA_128, "TLS_RSA_WITH_RC4_128_SHA"), "ECDHE-RSA-AES256-GCM-SHA384", None),
        (("TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305",), "ALL", "ECDHE-ECDSA-CHACHA20-POLY1305"),
        (("TLS_AES_128_GCM_SHA256",), "ALL", None),
    ],
)
def test_the_cipher_suites_limit_tls_1_2_only(replica, suites, offered, chosen):
    with replica(cipher_suites=suites) as (_, direct):
        assert direct.request("GET", "/healthz").text == "ok"
        old = direct.tls()
        old.maximum_version = ssl.TLSVersion.TLSv1_2
        old.set_ciphers(offered)
        with contextlib.closing(direct.connect(tls=old)) as connection:
            if chosen is None:
                with pytest.raises(ssl.SSLError):
                    connection.connect()
            else:
                connection.connect()
                assert connection.sock.cipher()[0] == chosen


def test_a_saved_certificate_is_used_again_unless_it_is_damaged(replica, tmp_path):
    def served():
        with replica(certificate_folder=tmp_path / "new") as (_, direct):
            return served_certificate(direct.port)

    first = served()
    (file,) = (tmp_path / "new").iterdir()
    assert file.stat().st_mode & 0o777 == 0o600
    assert served() == first
    file.write_text(first)  # the key is lost
    assert served() != first


def test_replicas_share_the_ca_bundle_and_mend_it(replica, cluster, kube_client):
    def overwrite(text):
        patch = {"spec": {"caBundle": base64.b64encode(text.encode()).decode()}}
        kube_client.patch(API_SERVICE, aggregation.API_SERVICE_KEY, patch)

    other = served_certificate(cluster.port)
    with replica(ca_bundle_period=0.05) as (_, direct):
        own = served_certificate(direct.port)
        assert own in bundle(kube_client)
        assert other in bundle(kube_client)

        overwrite(cluster.plane.ca_file.read_text() + other)
        eventually(lambda: bundle(kube_client) == other + own)
        overwrite("rubbish")
        eventually(lambda: own in bundle(kube_client))
    overwrite(other)  # sooner than its own next check
    eventually(
        lambda: kube_client.request("GET", "/apis/data.packaging.carvel.dev/v1alpha1/packages"),
        ignore=KubeloopError,
    )


def test_a_review_is_remembered(replica, direct, packages, grant):
    certificate = direct.certificate_of("ann")
    with replica(review_ttl=600) as (_, remembering):
        assert remembering.request("GET", packages.path, certificate=certificate).status == 403
        grant({"kind": "User", "name": "ann"}, "list")
        eventually(
            lambda: direct.request("GET", packages.path, certificate=certificate).status == 200
        )
        assert remembering.request("GET", packages.path, certificate=certificate).status == 403


def test_waiting_ends_at_its_timeout_or_its_stop(kube_client):
    stop = Stop()
    stop.set()
    server = ApiServer(kube_client, InformerFactory(kube_client), aggregation.loopback_options(1))
    assert not server.wait_until_ready(stop=stop)
    with pytest.raises(WaitTimeout, match="has not started"):
        server.wait_until_ready(0)


def test_a_start_that_cannot_succeed_says_why(cluster, kube_client, certificates, monkeypatch):
    def failure(client, port, folder=certificates):
        options = aggregation.loopback_options(port, certificate_folder=folder)
        with InformerFactory(kube_client) as informers:
            server = ApiServer(client, informers, options)
            with pytest.raises(KubeloopError) as caught:
                server.run(Stop())
        with pytest.raises(KubeloopError) as waited:
            server.wait_until_ready()
        assert str(waited.value) == str(caught.value)
        return str(caught.value)

    assert "Set KAPPCTRL_API_PORT to a free port" in failure(kube_client, cluster.port)
    not_a_folder = cluster.plane.ca_file / "certificates"
    assert "writable volume" in failure(kube_client, free_port(), not_a_folder)
    with Client.connect(cluster.plane.kubeconfig_for(user="nobody")) as nobody:
        assert 'cannot get resource "apiservices"' in failure(nobody, free_port())
    monkeypatch.setattr(ca_bundle, "API_SERVICE_KEY", Key("", "v1.unregistered.example.com"))
    assert "does not exist. Apply" in failure(kube_client, free_port())
