import base64
import json

import pytest
import yaml

from kubeloop import Client, Kind
from kubeloop.client import ServerError
from kubeloop.delivery.access import ClusterAccess
from kubeloop.delivery.results import DeliveryError
from kubeloop.testing import FakeClock

ACCOUNT = Kind("v1", "ServiceAccount")
REVIEW = {"apiVersion": "authentication.k8s.io/v1", "kind": "SelfSubjectReview"}


@pytest.fixture
def accounts(config_maps, kube_client):
    accounts = config_maps.through(kube_client, kind=ACCOUNT)
    accounts.create("deployer")
    return accounts


@pytest.fixture
def app(accounts, make_app):
    return make_app(serviceAccountName="deployer")


@pytest.fixture
def with_kubeconfig(secret, make_app):
    def with_kubeconfig(config, cluster=(), **spec):
        text = config if isinstance(config, str) else yaml.safe_dump(config)
        ref = {**secret({"config": text}), "key": "config"}
        return make_app(cluster={"kubeconfigSecretRef": ref, **dict(cluster)}, **spec)

    return with_kubeconfig


def kubeconfig(cluster=(), user=(), context=()):
    return {
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": "c", "cluster": {"server": "https://127.0.0.1:1", **dict(cluster)}}],
        "users": [{"name": "u", "user": {"token": "12345", **dict(user)}}],
        "contexts": [{"name": "x", "context": {"cluster": "c", "user": "u", **dict(context)}}],
        "current-context": "x",
    }


def token(access, app):
    return json.loads(access.target(app).kubeconfig)["users"][0]["user"]["token"]


def test_a_service_account_wins_over_a_cluster_and_is_all_that_kapp_gets(access, app, tmp_path):
    app["spec"]["cluster"] = {"namespace": "ignored"}
    target = access.target(app)
    assert (target.record_namespace, target.default_namespace) == (app.namespace, app.namespace)
    assert token(access, app) not in repr(target)

    (tmp_path / "config").write_bytes(target.kubeconfig)
    with Client.connect(tmp_path / "config") as client:
        user = client.create(REVIEW)["status"]["userInfo"]["username"]
    assert user == f"system:serviceaccount:{app.namespace}:deployer"


def test_a_given_ca_replaces_the_clients(kube_client, app):
    config = json.loads(ClusterAccess(kube_client, ca_data="PEM").target(app).kubeconfig)
    assert (
        base64.b64decode(config["clusters"][0]["cluster"]["certificate-authority-data"]) == b"PEM"
    )


def test_a_token_is_renewed_at_half_its_life_and_serves_out_a_failure(
    kube_client, app, monkeypatch
):
    clock = FakeClock()
    access = ClusterAccess(kube_client, clock=clock)
    first = token(access, app)
    clock.advance(3589)
    assert token(access, app) == first
    clock.advance(11)
    second = token(access, app)
    assert second != first

    def fail(*args):
        raise ServerError("no tokens today")

    monkeypatch.setattr(kube_client, "create_subresource", fail)
    clock.advance(7199)
    assert token(access, app) == second
    clock.advance(1)
    with pytest.raises(DeliveryError, match="no tokens today"):
        token(access, app)


def test_a_token_does_not_outlast_its_account(access, app, accounts):
    first = token(access, app)
    accounts.delete("deployer")
    with pytest.raises(DeliveryError, match=r'^Getting service account: .*"deployer" not found'):
        access.target(app)
    accounts.create("deployer")
    assert token(access, app) != first


@pytest.mark.parametrize(
    ("context", "cluster", "default", "expected"),
    [
        (None, "", "", ("default", "default")),
        ("x", "", "", ("x", "x")),
        ("x", "c", "", ("c", "c")),
        ("x", "", "d", ("x", "d")),
        ("x", "c", "d", ("c", "d")),
    ],
)
def test_the_most_specific_namespace_wins(
    access, with_kubeconfig, context, cluster, default, expected
):
    config = kubeconfig(context={"namespace": context})
    target = access.target(
        with_kubeconfig(config, {"namespace": cluster}, defaultNamespace=default)
    )
    assert (target.record_namespace, target.default_namespace) == expected


def test_a_kubeconfig_loses_whatever_names_a_local_file(access, with_kubeconfig):
    cluster = {"insecure-skip-tls-verify": True, "tls-server-name": "n", "proxy-url": "http://p"}
    user = {"as": "a", "as-groups": ["g"], "username": "u", "client-key-data": "AAAA"}
    provider = {"name": "oidc", "config": {"id-token": "t"}}
    risky = {"name": "oidc", "config": {"id-token": "t", "idp-certificate-authority": "/ca"}}
    files = {"tokenFile": "/token", "client-key": "/key", "client-certificate": "/crt"}
    given = kubeconfig(
        {**cluster, "certificate-authority": "/ca"}, {**user, **files, "auth-provider": risky}
    )
    kept = kubeconfig(cluster, {**user, "auth-provider": provider})
    for text in (yaml.safe_dump(given), json.dumps(given, indent="\t")):
        assert json.loads(access.target(with_kubeconfig(text)).kubeconfig) == kept


@pytest.mark.parametrize(
    ("config", "error"),
    [
        (kubeconfig(user={"exec": {"command": "true"}}), "user 'u' has 'exec', which is not"),
        ("", "Expected to find at least one cluster in kubeconfig"),
        (kubeconfig(context={"cluster": "other"}), "current-context to lead to a server"),
        ("a: b\ntoken: [12345", "Parsing kubeconfig: line . is not valid YAML"),
        pytest.param("- " * 200_000, "too much nesting", id="deep"),
        ("a: &a 12345\nb: [" + "*a, " * 11 + "]", "too many aliases"),
        ("12345", "Parsing kubeconfig: Expected `object`"),
    ],
)
def test_a_bad_kubeconfig_is_refused_without_being_quoted(access, with_kubeconfig, config, error):
    with pytest.raises(DeliveryError, match=error) as caught:
        access.target(with_kubeconfig(config))
    assert "12345" not in str(caught.value)


def test_a_missing_kubeconfig_is_named(access, make_app, secret):
    errors = {
        "Expected kubeconfig secret reference to be specified": None,
        'Getting kubeconfig secret: secrets "gone" not found': {"name": "gone"},
        "Expected to find key 'value' in secret (keys: a, b)": secret({"b": "", "a": ""}),
    }
    for error, ref in errors.items():
        with pytest.raises(DeliveryError) as caught:
            access.target(make_app(cluster={"kubeconfigSecretRef": ref}))
        assert str(caught.value).startswith(error)


def test_the_version_is_that_of_the_target_cluster(access, with_kubeconfig, web):
    url = web.put("version", '{"gitVersion": "v1.22.3-gke.100"}').removesuffix("/version")
    assert access.kubernetes_version(with_kubeconfig(kubeconfig({"server": url}))) == "1.22.3"

    url = web.put("version", "<html>").removesuffix("/version")
    with pytest.raises(DeliveryError, match=r"^Getting Kubernetes version: "):
        access.kubernetes_version(with_kubeconfig(kubeconfig({"server": url})))
