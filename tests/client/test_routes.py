"""TLS and proxies."""

import base64
import select
import socket
import socketserver

import pytest

from kubeloop.client import CertificateError, ConnectionFailed, CredentialsError


def call(client):
    return client.request("GET", "/version")


def test_a_ca_without_key_identifiers_is_accepted_and_the_host_still_checked(connect, server):
    assert call(connect())  # every certificate of this suite is of that kind
    with pytest.raises(CertificateError, match=r"other\.test.*tls-server-name"):
        call(connect(cluster={"server": f"https://other.test:{server.port}"}))


def test_a_wrong_ca_is_named_with_a_cure(connect, server, other_authority):
    for data in (other_authority.data, None):
        with pytest.raises(CertificateError, match=rf"{server.url}.*certificate-authority"):
            call(connect({"token": "t"}, {"certificate-authority-data": data}))
    with pytest.raises(CredentialsError, match="holds no PEM certificate"):
        call(connect(cluster={"certificate-authority-data": "anVuaw=="}))
    assert server.seen == []


def test_tls_server_name_is_both_sent_and_verified(connect, server):
    url = f"https://other.test:{server.port}"
    call(connect(cluster={"server": url, "tls-server-name": "api.cluster.test"}))
    assert server.seen[0].sni == "api.cluster.test"
    with pytest.raises(CertificateError):
        call(connect(cluster={"tls-server-name": "other.test"}))


@pytest.mark.filterwarnings("ignore::urllib3.exceptions.InsecureRequestWarning")
def test_verification_can_be_turned_off(connect):
    cluster = {"insecure-skip-tls-verify": True, "certificate-authority-data": None}
    assert call(connect(cluster=cluster))


def test_the_cluster_entry_reaches_the_server_and_has_no_credentials(connect, server, authority):
    url = f"https://other.test:{server.port}"
    route = {"server": f"{url}/prefix", "tls-server-name": "api.cluster.test"}
    entry = connect({"token": "mine"}, route).kubeconfig_cluster()
    assert entry == route | {"certificate-authority-data": authority.data}
    assert server.seen == []
    assert call(connect({"token": "another's"}, entry))


def test_the_cluster_entry_keeps_the_proxy_and_the_lack_of_verification(connect, server):
    route = {"insecure-skip-tls-verify": True, "proxy-url": "http://127.0.0.1:1"}
    client = connect(cluster=route | {"certificate-authority-data": None})
    assert client.kubeconfig_cluster() == route | {"server": server.url}


def test_the_cluster_entry_holds_the_ca_file_and_not_its_path(connect, authority, tmp_path):
    (ca := tmp_path / "elsewhere.crt").write_bytes(base64.b64decode(authority.data))
    client = connect(cluster={"certificate-authority": str(ca), "certificate-authority-data": None})
    assert client.kubeconfig_cluster()["certificate-authority-data"] == authority.data


class Tunnel(socketserver.StreamRequestHandler):
    """Notes the destination and login, and always joins the client to `server.upstream`."""

    rbufsize = 0

    def handle(self):
        first = self.rfile.read(1)
        self.server.seen.append(self.socks() if first == b"\x05" else self.http())
        if self.server.upstream is None:
            return
        with socket.create_connection(("127.0.0.1", self.server.upstream)) as upstream:
            ends = {self.connection: upstream, upstream: self.connection}
            while True:
                source = select.select(list(ends), [], [])[0][0]
                if not (data := source.recv(1 << 16)):
                    return
                ends[source].sendall(data)

    def http(self):
        lines = [line.decode().split() for line in iter(self.rfile.readline, b"\r\n")]
        login = next((line[2] for line in lines if line[0].lower() == "proxy-authorization:"), "")
        self.wfile.write(b"HTTP/1.1 %d -\r\n\r\n" % (200 if self.server.upstream else 407))
        return lines[0][1].rpartition(":")[0], base64.b64decode(login).decode()

    def socks(self):
        def counted():
            return self.rfile.read(self.rfile.read(1)[0]).decode()

        counted()
        self.wfile.write(b"\x05\x02")
        self.rfile.read(1)
        login = f"{counted()}:{counted()}"
        self.wfile.write(b"\x01\x00")
        self.rfile.read(4)
        host = counted()
        self.rfile.read(2)
        self.wfile.write(b"\x05\x00\x00\x01" + bytes(6))
        return host, login


@pytest.fixture
def start_proxy(listen, server):
    def start(tls=None):
        proxy = listen(Tunnel, tls)
        proxy.seen, proxy.upstream = [], server.port
        return proxy

    return start


@pytest.mark.parametrize("scheme", ["http", "https", "socks5"])
def test_a_proxy_carries_the_connection(connect, server, start_proxy, authority, scheme):
    proxy = start_proxy(authority.server_context() if scheme == "https" else None)
    cluster = {
        "server": f"https://api.cluster.test:{server.port}",
        "proxy-url": f"{scheme}://me:p%40ss@127.0.0.1:{proxy.port}",
    }
    client = connect({"token": "t"}, cluster)
    assert call(client) == call(client)
    assert proxy.seen == [("api.cluster.test", "me:p@ss")]
    assert server.seen[0].authorization == "Bearer t"
    assert "Proxy-Authorization" not in server.seen[0].headers
    server.script.append(lambda h: h.hang())
    with client.fork(timeout=0.3) as hasty, pytest.raises(TimeoutError):
        call(hasty)


def test_a_refusing_proxy_is_blamed_without_its_password(connect, start_proxy):
    proxy = start_proxy()
    proxy.upstream = None
    with pytest.raises(ConnectionFailed, match=r"through a proxy.*407") as caught:
        call(connect(cluster={"proxy-url": f"http://me:s3cret@127.0.0.1:{proxy.port}"}))
    assert not caught.value.sent and "s3cret" not in str(caught.value)


@pytest.mark.parametrize(
    ("host", "no_proxy", "proxied"),
    [
        ("api.cluster.test", "", True),
        ("api.cluster.test", "other.test, cluster.test", False),
        ("api.cluster.test", ".cluster.test", False),
        ("api.cluster.test", "luster.test", True),
        ("api.cluster.test", "api.cluster.test:1", True),
        ("api.cluster.test", "*", False),
        ("192.0.2.1", "192.0.2.0/24", False),
        ("192.0.2.1", "192.0.2.128/25", True),
        ("127.0.0.1", "", False),
    ],
)
def test_the_environment_chooses_the_proxy(
    connect, server, start_proxy, monkeypatch, host, no_proxy, proxied
):
    proxy = start_proxy()
    monkeypatch.setenv("HTTPS_PROXY", f"127.0.0.1:{proxy.port}")
    monkeypatch.setenv("NO_PROXY", no_proxy)
    cluster = {"server": f"https://{host}:{server.port}", "tls-server-name": "api.cluster.test"}
    call(connect(cluster=cluster))
    assert bool(proxy.seen) == proxied
