"""The registry client, against the real docker-registry, and scripted ones that misbehave."""

import base64
import contextlib
import hashlib
import json
import re
import shutil
import ssl
import subprocess
import time
import urllib.request
from urllib.parse import parse_qs, urlsplit

import pytest
import yaml
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, utils

from kubeloop import Key, Kind
from kubeloop.policy import LookupFailed
from kubeloop.testing import eventually

SECRET = Kind("v1", "Secret")
OCI = "application/vnd.oci.image.%s.v1+json"
BASIC = "Basic " + base64.b64encode(b"reader:open-sesame").decode()
LOGIN = {"username": "reader", "password": "open-sesame"}
HTPASSWD = "reader:$2b$04$kC6JyUJe1U0bpJPKnT2y0.z0KNeEkhurhS9m03CIAD2QqO6R6PDGS"  # by bcrypt


def digest(content):
    return f"sha256:{hashlib.sha256(content).hexdigest()}"


def describe(kind, content, **more):
    return {"mediaType": OCI % kind, "digest": digest(content), "size": len(content), **more}


def config_for(architecture):
    return json.dumps({"os": "linux", "architecture": architecture}).encode()


def manifest_for(architecture):
    config = describe("config", config_for(architecture))
    head = {"schemaVersion": 2, "mediaType": OCI % "manifest"}
    return json.dumps(head | {"config": config, "layers": []}).encode()


def index_of(*architectures):
    variants = [
        describe("manifest", manifest_for(one), platform={"os": "linux", "architecture": one})
        for one in architectures
    ]
    head = {"schemaVersion": 2, "mediaType": OCI % "index"}
    return json.dumps(head | {"manifests": variants}).encode()


@contextlib.contextmanager
def docker_registry(folder, name, tls=None, **settings):
    """Yields its host:port. All in one folder share their images."""
    config, log = folder / f"{name}.yaml", folder / f"{name}.log"
    storage = {"filesystem": {"rootdirectory": str(folder / "images")}}
    http = {"addr": "127.0.0.1:0", **({"tls": tls} if tls else {})}
    config.write_text(
        yaml.safe_dump({"version": 0.1, "storage": storage, "http": http, **settings})
    )
    command = ["docker-registry", "serve", config]
    with log.open("w") as out, subprocess.Popen(command, stdout=out, stderr=out) as process:
        try:
            yield eventually(lambda: re.search(r"listening on ([\d.:]+)", log.read_text()))[1]
        finally:
            process.kill()


@pytest.fixture(scope="module")
def folder(require, tmp_path_factory):
    require(shutil.which("docker-registry"), "docker-registry is not installed")
    return tmp_path_factory.mktemp("registry")


@pytest.fixture(scope="module")
def public(folder):
    """Plain HTTP, no login. It has team/app with the tags single, multi and exotic."""

    def send(method, url, body, kind="application/octet-stream"):
        request = urllib.request.Request(url, body, {"Content-Type": kind}, method=method)
        with urllib.request.urlopen(request) as response:
            return response.headers["Location"]

    with docker_registry(folder, "public") as host:
        base = f"http://{host}/v2/team/app"
        for architecture in ("arm64", "amd64"):
            config, manifest = config_for(architecture), manifest_for(architecture)
            upload = send("POST", f"{base}/blobs/uploads/", b"")
            send("PUT", f"{upload}&digest={digest(config)}", config)
            send("PUT", f"{base}/manifests/single", manifest, OCI % "manifest")
        send("PUT", f"{base}/manifests/multi", index_of("arm64", "amd64"), OCI % "index")
        send("PUT", f"{base}/manifests/exotic", index_of("arm64"), OCI % "index")
        yield host


@pytest.fixture(scope="module")
def private(folder, public, ca):
    """HTTPS, with a password."""
    pem, passwords = folder / "server.pem", folder / "htpasswd"
    ca.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(pem)
    passwords.write_text(HTPASSWD)
    auth = {"htpasswd": {"realm": "test", "path": str(passwords)}}
    tls = {"certificate": str(pem), "key": str(pem)}
    with docker_registry(folder, "private", tls, auth=auth) as host:
        yield host


@pytest.fixture
def pull_secret(put):
    def pull_secret(name, auths, key=".dockerconfigjson", **where):
        content = auths if key == ".dockercfg" else {"auths": auths}
        return put(SECRET, name, stringData={key: json.dumps(content)}, **where).key

    return pull_secret


def test_an_image_and_a_list_of_them_are_read_by_tag_or_digest(start, public):
    image, index = start(insecure_registry=True).sources.image, index_of("arm64", "amd64")
    assert image(f"{public}/team/app:single", None) == {
        "image": f"{public}/team/app:single",
        "resolvedImage": f"{public}/team/app@{digest(manifest_for('amd64'))}",
        "registry": public,
        "repository": "team/app",
        "identifier": "single",
        "manifest": json.loads(manifest_for("amd64")),
        "manifestList": None,
        "configData": {"os": "linux", "architecture": "amd64"},
    }
    for suffix in (":multi", f":ignored@{digest(index)}"):
        found = image(f"{public}/team/app{suffix}", None)
        assert found["resolvedImage"] == f"{public}/team/app@{digest(index)}"
        assert found["manifestList"] == json.loads(index)
        assert found["configData"]["architecture"] == "amd64"
    for suffix, said in [
        (":exotic", "no variant for linux/amd64"),
        ("", "404"),
        (":", "malformed"),
    ]:
        with pytest.raises(LookupFailed, match=said):
            image(f"{public}/team/app{suffix}", None)


def test_a_short_name_is_looked_for_in_the_default_registry(start, put, public):
    put(Kind("v1", "ConfigMap"), "kyverno", data={"defaultRegistry": public})
    services = start(insecure_registry=True)
    assert services.settings().default_registry == public
    assert services.sources.image("team/app:single", None)["registry"] == public


def test_plain_http_and_an_unknown_certificate_need_permission(start, public, private):
    image = start().sources.image
    for host in (public, private):
        with pytest.raises(LookupFailed, match="needs allowInsecureRegistry"):
            image(f"{host}/team/app:single", None)
    assert image(f"{public}/team/app:single", {"allowInsecureRegistry": True})


def test_the_named_secrets_alone_are_cached_and_follow_a_rotation(
    start, pull_secret, private, home
):
    pull_secret("bystander", {private: LOGIN})
    key = pull_secret("pull", {private: LOGIN | {"password": "stale-word"}})
    services = start(insecure_registry=True, pull_secrets=(Key(home, "absent"), key))
    reference = f"{private}/team/app:single"

    with pytest.raises(LookupFailed, match="refused the login") as failure:
        services.sources.image(reference, None)
    assert "stale-word" not in str(failure.value)
    pull_secret("pull", {f"https://{private}/v1/": {"auth": BASIC.split()[1]}})
    eventually(lambda: services.sources.image(reference, None), ignore=LookupFailed)
    caches = [one for one in services.manager.status()["informers"] if "Secret" in one["name"]]
    assert sum(one["objects"] for one in caches) == 1


def test_a_rules_own_secret_serves_the_registry_and_path_that_it_names(start, pull_secret, private):
    def read(auths, **how):
        secret = pull_secret("own", auths, **how)
        return image(f"{private}/team/app:single", {"secrets": [secret.name]})

    image, wrong = start(insecure_registry=True).sources.image, LOGIN | {"password": "wrong"}
    assert read({private: wrong, f"{private}/team": LOGIN, f"{private}/team/other": wrong})
    for name in ("127.0.0.1", "127.0.0.1.*", f"{private}/tea", f"*.{private}", "*"):
        with pytest.raises(LookupFailed, match="no pull Secret has one"):
            read({name: LOGIN})
    assert read({private.replace("127", "*"): LOGIN}, key=".dockercfg")


def test_the_default_helper_reads_dockers_file_and_runs_its_programs(
    start, private, tmp_path, monkeypatch
):
    def read(config):
        (tmp_path / "config.json").write_text(json.dumps(config))
        return image(f"{private}/team/app:single", {"providers": ["amazon", "github", "default"]})

    helper = tmp_path / "docker-credential-test"
    answer = json.dumps({"Username": "reader", "Secret": "open-sesame"})
    helper.write_text(f"#!/bin/sh\nread host; [ $1/$host = get/{private} ] && echo '{answer}'")
    helper.chmod(0o700)
    monkeypatch.setenv("DOCKER_CONFIG", str(tmp_path))
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("GITHUB_TOKEN", "for-another-registry")
    image = start(insecure_registry=True).sources.image

    assert read({"auths": {private: LOGIN}})
    assert read({"auths": {private: {}}, "credHelpers": {private: "test"}})
    with pytest.raises(LookupFailed, match="wants a login"):
        read({"credsStore": "absent"})


def signed_token(certificate, scope):
    """A JWT as docker-registry wants it."""

    def part(content):
        content = content if isinstance(content, bytes) else json.dumps(content).encode()
        return base64.urlsafe_b64encode(content).decode().rstrip("=")

    leaf = x509.load_pem_x509_certificate(certificate.cert_chain_pems[0].bytes())
    chain = [base64.b64encode(leaf.public_bytes(serialization.Encoding.DER)).decode()]
    kind, name, action = scope.split(":")
    claims = {"iss": "test", "aud": "shop", "exp": int(time.time()) + 600}
    claims["access"] = [{"type": kind, "name": name, "actions": [action]}]
    text = f"{part({'alg': 'ES256', 'x5c': chain})}.{part(claims)}"
    key = serialization.load_pem_private_key(certificate.private_key_pem.bytes(), None)
    numbers = utils.decode_dss_signature(key.sign(text.encode(), ec.ECDSA(hashes.SHA256())))
    return f"{text}.{part(b''.join(number.to_bytes(32) for number in numbers))}"


def test_a_password_or_a_refresh_token_is_traded_for_a_bearer_token(
    start, serve, pull_secret, folder, public, ca
):
    def grant(request):
        asked = parse_qs(request.body.decode() or urlsplit(request.path).query)
        known = request.headers["Authorization"] == BASIC or asked.get("refresh_token") == ["again"]
        if not known or asked["service"] != ["shop"]:
            return request.reply(401)
        field = "access_token" if request.body else "token"
        return request.reply(200, {field: signed_token(ca.issue_cert("issuer"), asked["scope"][0])})

    def read(login):
        secret = pull_secret("own", {host: login})
        return image(f"{host}/team/app:multi", {"secrets": [str(secret)]})

    issuer, image = serve({"/token": grant}), start(insecure_registry=True).sources.image
    ca.cert_pem.write_to_path(bundle := folder / "ca.pem")
    token = {"realm": f"{issuer.url}/token", "service": "shop", "issuer": "test"}
    with docker_registry(
        folder, "token", auth={"token": token | {"rootcertbundle": str(bundle)}}
    ) as host:
        assert read(LOGIN) == read({"identitytoken": "again"})
        assert len(issuer.seen) == 2  # one token for each image, not for each request
        with pytest.raises(LookupFailed, match="refused the login"):
            read({"username": "stranger", "password": "x"})


def test_a_blob_store_gets_no_login_and_its_content_is_checked(start, serve, pull_secret):
    def guarded(route):
        return lambda request: (
            route(request)
            if request.headers["Authorization"] == BASIC
            else request.reply(401, WWW_Authenticate="Basic")
        )

    config = config_for("amd64")
    store = serve({"/blob": lambda request: request.reply(200, config)})
    registry = serve(
        {
            "/v2/a/manifests/latest": guarded(lambda r: r.reply(200, manifest_for("amd64"))),
            f"/v2/a/blobs/{digest(config)}": guarded(
                lambda request: request.reply(307, Location=f"{store.url}/blob")
            ),
        }
    )
    key = pull_secret("pull", {registry.host: LOGIN})
    image = start(insecure_registry=True, pull_secrets=(key,)).sources.image
    assert image(f"{registry.host}/a", None)["configData"] == json.loads(config)

    store.routes["/blob"] = {"architecture": "forged"}
    with pytest.raises(LookupFailed, match="another digest"):
        image(f"{registry.host}/a", None)
    challenge = f'Bearer realm="{store.url}/token"'
    store.routes["/blob"] = lambda request: request.reply(401, WWW_Authenticate=challenge)
    with pytest.raises(LookupFailed, match="refused"):
        image(f"{registry.host}/a", None)
    assert {(seen.path, seen.headers["Authorization"]) for seen in store.seen} == {("/blob", None)}


def test_a_trusted_registry_cannot_have_a_password_sent_in_the_clear(
    start, serve, pull_secret, ca, monkeypatch
):
    issuer = serve({})
    challenge = f'Bearer realm="{issuer.url}/token"'
    routes = {"/v2/a/manifests/latest": lambda r: r.reply(401, WWW_Authenticate=challenge)}
    registry = serve(routes, tls=True)
    image = start(pull_secrets=(pull_secret("pull", {registry.host: LOGIN}),)).sources.image
    trusting = ssl.create_default_context(cadata=ca.cert_pem.bytes().decode())
    monkeypatch.setattr("kubeloop.controllers.kyverno.services.web._tls", lambda *_: trusting)

    with pytest.raises(LookupFailed, match="token server that does not use HTTPS"):
        image(f"{registry.host}/a", None)
    assert issuer.seen == []
