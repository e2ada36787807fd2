"""Each kind of credential, as the server sees it, and its rotation."""

import base64
import json
import logging
import time
import traceback
from urllib.parse import parse_qsl

import pytest
import yaml

from kubeloop import Client
from kubeloop.client import CertificateError, ConfigError, CredentialsError, Unauthorized


def b64(data):
    return base64.b64encode(data).decode()


@pytest.fixture
def sent(server):
    """`sent(client)` makes a request, and gives what the server saw of its last attempt."""

    def sent(client):
        client.request("GET", "/version")
        return server.seen[-1]

    return sent


@pytest.fixture
def always_reread(monkeypatch):
    monkeypatch.setattr("kubeloop.client.credentials.REREAD_FILES_AFTER", 0)


@pytest.mark.parametrize(
    ("user", "header"),
    [
        ({}, None),
        ({"token": "abc\n"}, "Bearer abc"),
        ({"token": 12345}, "Bearer 12345"),
        ({"token": "abc", "tokenFile": "token"}, "Bearer from-file"),
        ({"token": "abc", "tokenFile": "absent"}, "Bearer abc"),
        ({"token": "abc", "exec": {"command": "./absent"}}, "Bearer abc"),
        ({"username": "jö", "password": "a:b"}, "Basic " + b64("jö:a:b".encode())),
    ],
)
def test_the_header_on_the_wire(connect, sent, tmp_path, user, header):
    (tmp_path / "token").write_bytes(b"\xef\xbb\xbffrom-file\r\n")
    assert sent(connect(user)).authorization == header


def test_a_token_file_is_reread_and_outlives_a_failed_read(connect, sent, tmp_path, always_reread):
    file = tmp_path / "token"
    file.write_text("one")
    client = connect({"tokenFile": "token"})
    for content, token in [("one", "one"), ("two", "two"), ("", "two"), ("three", "three")]:
        file.write_text(content)
        assert sent(client).authorization == f"Bearer {token}"


def test_a_401_rereads_the_token_and_retries_once(connect, server, tmp_path):
    (tmp_path / "token").write_text("old")
    client = connect({"tokenFile": "token"})
    (tmp_path / "token").write_text("new")
    server.default = (401, b"")
    with pytest.raises(Unauthorized):
        client.request("POST", "/a")
    assert [request.authorization for request in server.seen] == ["Bearer old", "Bearer new"]


def test_a_client_certificate_may_be_inline(connect, sent, authority):
    certificate, key = authority.issue("alice")
    user = {"client-certificate-data": b64(certificate), "client-key-data": b64(key), "token": "t"}
    request = sent(connect(user))
    assert (request.common_name, request.authorization) == ("alice", "Bearer t")


@pytest.fixture
def key_files(tmp_path):
    def write(certificate, key):
        (tmp_path / "tls.crt").write_bytes(certificate)
        (tmp_path / "tls.key").write_bytes(key)
        return {"client-certificate": "tls.crt", "client-key": "tls.key"}

    return write


def test_a_rotated_certificate_replaces_open_connections(
    connect, sent, authority, key_files, always_reread
):
    client = connect(key_files(*authority.issue("alice")))
    assert sent(client).common_name == "alice"
    key_files(*authority.issue("bob"))
    assert sent(client).common_name == "bob"


def test_a_pair_read_in_mid_rotation_is_not_kept(connect, sent, authority, key_files):
    old, new = authority.issue("alice"), authority.issue("bob")
    client = connect(key_files(new[0], old[1]))
    with pytest.raises(CredentialsError, match="belong together"):
        sent(client)
    key_files(*new)
    assert sent(client).common_name == "bob"


def test_a_rotated_ca_file_is_picked_up_at_once(
    connect, sent, tmp_path, authority, other_authority
):
    (tmp_path / "ca").write_bytes(other_authority.pem)
    client = connect({}, {"certificate-authority": "ca", "certificate-authority-data": None})
    with pytest.raises(CertificateError):
        sent(client)
    (tmp_path / "ca").write_bytes(other_authority.pem + authority.pem)
    assert sent(client).path == "/version"


def test_the_real_server_honours_impersonation(control_plane, tmp_path):
    config = yaml.safe_load(control_plane.kubeconfig.read_text())
    extra = {"example.com/team": ["a", "b"]}
    config["users"][0]["user"] |= {
        "as": "zoë",
        "as-uid": "7",
        "as-groups": ["x", "y"],
        "as-user-extra": extra,
    }
    (tmp_path / "config").write_text(yaml.safe_dump(config))
    with Client.connect(tmp_path / "config") as client:
        review = {"apiVersion": "authentication.k8s.io/v1", "kind": "SelfSubjectReview"}
        who = client.create(review)["status"]["userInfo"]
    groups = ["x", "y", "system:authenticated"]
    assert who == {"username": "zoë", "uid": "7", "groups": groups, "extra": extra}


@pytest.fixture
def pod(tmp_path, monkeypatch, server, authority):
    """A service account's folder, and the variables that lead to `server`."""
    for name, content in {"token": b"one\n", "ca.crt": authority.pem, "namespace": b"ns\n"}.items():
        (tmp_path / name).write_bytes(content)
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", str(server.port))
    monkeypatch.delenv("POD_NAMESPACE", raising=False)
    return tmp_path


def test_a_pod_uses_its_rotating_token(pod, sent, always_reread):
    with Client.in_cluster(directory=pod) as client:
        assert (client.namespace, sent(client).authorization) == ("ns", "Bearer one")
        (pod / "token").write_text("two")
        assert sent(client).authorization == "Bearer two"


def test_a_pod_may_have_ipv6_and_name_its_namespace(pod, monkeypatch, server):
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "::1")
    monkeypatch.setenv("POD_NAMESPACE", "mine")
    client = Client.in_cluster(directory=pod)
    assert (client.server, client.namespace) == (f"https://[::1]:{server.port}", "mine")


def test_what_a_pod_lacks_is_named(pod, monkeypatch):
    (pod / "token").unlink()
    with pytest.raises(ConfigError, match=r"token.*automountServiceAccountToken"):
        Client.in_cluster(directory=pod)
    monkeypatch.delenv("KUBERNETES_SERVICE_HOST")
    with pytest.raises(ConfigError, match=r"not running in a cluster.*name a kubeconfig"):
        Client.in_cluster(directory=pod)


def test_a_pod_comes_after_the_variable_and_before_home(pod, monkeypatch, write_kubeconfig):
    for module in ("settings", "kubeconfig"):
        monkeypatch.setattr(f"kubeloop.client.{module}.SERVICE_ACCOUNT", pod)
    monkeypatch.setenv("HOME", str(pod))
    (pod / ".kube").mkdir()
    write_kubeconfig().rename(pod / ".kube/config")
    assert Client.connect().namespace == "ns"
    monkeypatch.setenv("KUBECONFIG", str(pod / ".kube/config"))
    assert Client.connect().namespace == "default"


def jwt(lifetime):
    claims = json.dumps({"exp": int(time.time() + lifetime)}).encode()
    return f"e30.{base64.urlsafe_b64encode(claims).decode().rstrip('=')}.c2ln"


@pytest.fixture
def issuer(serve, authority):
    issuer = serve(authority.server_context())
    issuer.config = {
        "idp-issuer-url": issuer.url,
        "idp-certificate-authority-data": authority.data,
        "client-id": "kubectl",
        "client-secret": "s3cret-client",
        "refresh-token": "s3cret-first",
    }
    return issuer


def oidc(config):
    return {"auth-provider": {"name": "oidc", "config": config}}


@pytest.mark.parametrize("endpoint", ["/token", "/o/token/", "/token?p=sign_in"])
def test_an_expired_oidc_token_is_renewed(write_kubeconfig, sent, issuer, endpoint):
    fresh = jwt(3600)
    issuer.script += [
        (200, {"token_endpoint": issuer.url + endpoint}),
        (200, {"id_token": fresh, "refresh_token": "s3cret-second"}),
    ]
    path = write_kubeconfig(oidc({**issuer.config, "id-token": jwt(-60)}))
    before = path.read_text()
    with Client.connect(path) as client:
        assert sent(client).authorization == sent(client).authorization == f"Bearer {fresh}"
    assert [r.path for r in issuer.seen] == ["/.well-known/openid-configuration", endpoint]
    assert dict(parse_qsl(issuer.seen[1].body))[b"refresh_token"] == b"s3cret-first"
    assert path.read_text() == before.replace("s3cret-first", "s3cret-second")


def test_an_oidc_token_that_cannot_be_renewed_survives_a_stray_401(connect, sent, server):
    token = jwt(3600)
    server.script.append((401, b""))
    assert sent(connect(oidc({"id-token": token}))).authorization == f"Bearer {token}"


def test_a_wrong_ca_costs_no_renewal(connect, sent, issuer, other_authority):
    user = oidc({**issuer.config, "id-token": jwt(3600)})
    with pytest.raises(CertificateError, match="cannot verify"):
        sent(connect(user, {"certificate-authority-data": other_authority.data}))
    assert issuer.seen == []


def test_a_failed_oidc_renewal_is_never_anonymous(connect, sent, server, issuer, other_authority):
    issuer.default = (400, b"")
    untrusted = {**issuer.config, "idp-certificate-authority-data": other_authority.data}
    for config, message in [
        (issuer.config, "HTTP 400; log in again"),
        (untrusted, "cannot verify the certificate"),
        ({"id-token": jwt(-60)}, "no refresh-token.*log in again"),
    ]:
        with pytest.raises(CredentialsError, match=message):
            sent(connect(oidc(config)))
    assert server.seen == []


@pytest.mark.parametrize(
    ("user", "cluster"),
    [
        ({"token": "s3cret"}, {}),
        ({"token": "s3cret\nmore"}, {}),
        ({"token": ["s3cret"]}, {}),
        ({"username": "u", "password": "s3cret"}, {}),
        ({"client-certificate-data": "s3cret!", "client-key-data": "s3cret!"}, {}),
        ({"client-certificate-data": b64(b"s3cret"), "client-key-data": b64(b"s3cret")}, {}),
        (oidc({"id-token": "s3cret"}), {}),
        ({}, {"proxy-url": "http://u:s3cret@127.0.0.1:port"}),
        ({}, {"proxy-url": "socks5://u:s3cret@127.0.0.1:port"}),
        ({}, {"server": "https://u:s3cret@127.0.0.1:port"}),
    ],
)
def test_no_secret_reaches_a_message_or_a_log(connect, server, caplog, user, cluster):
    caplog.set_level(logging.DEBUG)
    server.default, shown = (401, b""), []
    with pytest.raises((ConfigError, CredentialsError, Unauthorized)) as caught:
        client = connect(user, cluster)
        shown += [repr(client), repr(vars(client)), repr(vars(client._transport))]
        client.request("GET", "/version")
    shown += [repr(caught.value), *traceback.format_exception(caught.value), caplog.text]
    assert "s3cret" not in "".join(shown)
