"""Who gets in: requests made straight to our own server, past kube-apiserver's checks."""

import json
import ssl

import pytest
import trustme
from builders import manifest
from carvel_support.aggregation import AS_ADMIN
from carvel_support.tenant import token_of
from cryptography import x509

from kubeloop import Client, Key
from kubeloop.client import Forbidden
from kubeloop.controllers.carvel.apiserver.authentication import Authenticator, User
from kubeloop.controllers.carvel.apiserver.trust import SETTINGS, TrustSource
from kubeloop.controllers.carvel.kinds import CONFIG_MAP, PACKAGE, SERVICE_ACCOUNT
from kubeloop.informers import InformerFactory
from kubeloop.testing import eventually

NAME = "app.example.com.1.0.0"
AS_ANN = [("X-Remote-User", "ann")]
ANN = {"kind": "User", "name": "ann"}


@pytest.fixture(autouse=True)
def stocked(packages):
    return packages.create(releaseNotes="confidential")


def refused(answer):
    assert "confidential" not in answer.text
    assert answer.json()["code"] == answer.status
    return answer.status


def test_with_no_credentials_only_the_health_checks_answer(direct, packages, stocked):
    body = json.dumps(packages.manifest(version="2.0.0")).encode()
    for method, path, data in (
        ("GET", packages.path, None),
        ("GET", f"{packages.path}?watch=1", None),
        ("GET", f"{packages.path}/{NAME}", None),
        ("GET", f"/apis/{PACKAGE.api_version}", None),
        ("GET", "/openapi/v3", None),
        ("GET", f"/healthz/..{packages.path}", None),
        ("POST", packages.path, body),
        ("PUT", f"{packages.path}/{NAME}", body),
        ("PATCH", f"{packages.path}/{NAME}", b"{}"),
        ("DELETE", f"{packages.path}/{NAME}", None),
        ("DELETE", packages.path, None),
    ):
        answer = direct.request(method, path, body=data)
        assert refused(answer) == 403
        assert 'User "system:anonymous"' in answer.json()["message"]
    assert packages.list() == [stocked]
    assert {direct.request("GET", f"/{p}").text for p in ("healthz", "livez", "readyz")} == {"ok"}


def test_identity_headers_count_only_with_the_front_proxys_certificate(direct, packages):
    def ask(certificate):
        return direct.request("GET", packages.path, certificate=certificate, headers=AS_ADMIN)

    assert "confidential" in ask(direct.proxy).text
    assert refused(ask(None)) == 403
    # The proxy's name, from the authority that signs users.
    answer = ask(direct.certificate_of("front-proxy-client"))
    assert refused(answer) == 403
    assert 'User "front-proxy-client"' in answer.json()["message"]


def test_a_certificate_from_an_unknown_authority_gets_no_connection(direct, packages):
    forged = trustme.CA().issue_cert("a.example.com", common_name="front-proxy-client")
    certificate = direct.pem(forged.private_key_and_cert_chain_pem.bytes())
    with pytest.raises((ssl.SSLError, ConnectionError)):
        direct.request("GET", packages.path, certificate=certificate, headers=AS_ADMIN)


def test_the_front_proxy_itself_is_nobody(direct, packages):
    assert refused(direct.request("GET", packages.path, certificate=direct.proxy)) == 403


def test_every_group_that_the_proxy_names_counts(direct, packages, grant):
    grant({"kind": "Group", "name": "readers, écrivains"}, "list")
    groups = [("X-Remote-Group", group.encode()) for group in ("a", "readers, écrivains", "z")]

    def status(headers):
        return direct.request(
            "GET", packages.path, certificate=direct.proxy, headers=headers
        ).status

    eventually(lambda: status(AS_ANN + groups) == 200)
    assert status(AS_ANN + groups[::2]) == 403


def test_the_proxys_extra_headers_are_part_of_the_identity(direct, kube_client):
    chain = x509.load_pem_x509_certificates(direct.proxy.read_bytes())
    headers = {"x-remote-user": ["ann"], "x-remote-extra-example.com%2fscopes": ["a", "b"]}
    with InformerFactory(kube_client) as informers:
        trust = TrustSource(informers)
        informers.wait_for_sync(60)
        user = Authenticator(trust, 0).identify(kube_client, headers, chain)
    assert user == User("ann", ["system:authenticated"], extra={"example.com/scopes": ["a", "b"]})


def test_whoever_is_authenticated_may_read_discovery(direct):
    headers = [("X-Remote-User", "system:kube-aggregator")]
    for path, kind in (
        ("/apis", "APIGroupList"),
        (f"/apis/{PACKAGE.group}", "APIGroup"),
        (f"/apis/{PACKAGE.api_version}", "APIResourceList"),
    ):
        answer = direct.request("GET", path, certificate=direct.proxy, headers=headers)
        assert answer.json()["kind"] == kind


def test_a_permission_covers_only_its_verb_resource_namespace_and_name(direct, packages, grant):
    grant(ANN, "get", "list", names=[NAME])
    certificate = direct.certificate_of("ann")

    def ask(method, path):
        return direct.request(method, path, certificate=certificate)

    eventually(lambda: ask("GET", f"{packages.path}/{NAME}").status == 200)
    by_name = f"fieldSelector=metadata.name={NAME}"
    assert "confidential" in ask("GET", f"{packages.path}?{by_name}").text
    for method, path in (
        ("GET", packages.path),
        ("GET", f"{packages.path}/other"),
        ("GET", f"{packages.path}?{by_name}&watch=true"),
        ("GET", f"{packages.path}?fieldSelector=&{by_name}"),
        ("GET", f"{packages.through(namespace='default').path}/{NAME}"),
        ("GET", f"/apis/{PACKAGE.api_version}/packages?{by_name}"),
        ("GET", f"{packages.path.removesuffix('s')}metadatas/{NAME}"),
        ("DELETE", f"{packages.path}/{NAME}"),
    ):
        assert refused(ask(method, path)) == 403


def test_a_path_cannot_lead_to_another_namespace(direct, packages):
    path = packages.through(namespace=f"default%2F..%2F{packages.namespace}").path
    assert refused(direct.request("GET", path, certificate=direct.proxy, headers=AS_ADMIN)) == 400


def test_a_bearer_token_is_reviewed(direct, packages, grant, kube_client):
    account = {"namespace": packages.namespace, "name": "reader"}
    kube_client.create(manifest(SERVICE_ACCOUNT, Key(**account)))

    def ask(token, *headers):
        headers = [("Authorization", f"Bearer {token}"), *headers]
        return direct.request("GET", packages.path, headers=headers)

    token = token_of(kube_client, Key(**account))
    assert refused(ask("not-a-token", *AS_ADMIN)) == 401
    assert refused(ask(token, *AS_ADMIN)) == 403
    grant({"kind": "ServiceAccount", **account}, "list")
    eventually(lambda: "confidential" in ask(token).text)
    assert refused(ask(token, ("Impersonate-User", "ann"))) == 403


def test_making_an_object_needs_create_whatever_the_verb(packages, shared, grant, control_plane):
    shared.create("global.example.com")
    grant(ANN, "get", "update", "patch")
    with Client.connect(control_plane.kubeconfig_for(user="ann")) as client:
        hers = packages.through(client=client)
        # A right in her own namespace is enough to see a global object.
        seen = eventually(lambda: hers.get("global.example.com.1.0.0"), ignore=Forbidden)
        hers.patch(NAME, {"spec": {"releaseNotes": "hers"}})
        for write in (
            lambda: client.update(hers.manifest(version="2.0.0")),
            lambda: client.apply(hers.manifest(version="2.0.0")),
            lambda: hers.patch(seen.name, {"spec": {"releaseNotes": "hers"}}),
        ):
            with pytest.raises(Forbidden, match='"ann" cannot create'):
                write()


def test_a_change_of_authorities_applies_at_once(direct, packages, kube_client):
    root = trustme.CA()
    authority = root.create_child_ca()  # the client has to present this one

    def certificate(name):
        issued = authority.issue_cert("a.example.com", common_name=name)
        return direct.pem(issued.private_key_and_cert_chain_pem.bytes())

    def trust(bundle):
        kube_client.patch(CONFIG_MAP, SETTINGS, {"data": {"requestheader-client-ca-file": bundle}})

    def status(connection):
        with direct.begin(connection, "GET", packages.path, AS_ADMIN) as response:
            response.read()
            return response.status

    def ask(certificate):
        return direct.request("GET", packages.path, certificate=certificate, headers=AS_ADMIN)

    before = kube_client.get(CONFIG_MAP, SETTINGS)["data"]["requestheader-client-ca-file"]
    proxy = certificate("front-proxy-client")
    connection = direct.connect(proxy)
    try:
        trust(before + root.cert_pem.bytes().decode())
        eventually(lambda: ask(proxy).status == 200, ignore=OSError)
        assert refused(ask(certificate("another-name"))) == 401
        assert status(connection) == 200
    finally:
        trust(before)
    eventually(lambda: status(connection) == 401)
    connection.close()
