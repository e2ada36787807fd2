"""What a running control plane offers, seen through kubectl and plain HTTPS."""

import json
import socket
import ssl
import subprocess
import uuid

import builders
import pytest
import urllib3
import yaml

from kubeloop import Kind
from kubeloop.testing import ControlPlane, ControlPlaneError, FaultProxy, eventually


@pytest.fixture(scope="module")
def own_control_plane():
    """For tests that would disturb the session's."""
    with ControlPlane(apiserver_flags=["--service-cluster-ip-range=10.77.0.0/24"]) as plane:
        yield plane


@pytest.fixture
def kubectl(require, tmp_path):
    def run(plane, *arguments, kubeconfig=None, input=None, check=True):
        require(plane.kubectl, "kubectl is not installed")
        flags = [f"--cache-dir={tmp_path}", *([f"--kubeconfig={kubeconfig}"] if kubeconfig else [])]
        done = subprocess.run(
            [plane.kubectl, *flags, *arguments],
            env=plane.environment(),
            input=input,
            capture_output=True,
            text=True,
        )
        assert (done.returncode == 0) == check, done.stdout + done.stderr
        return (done.stdout if check else done.stderr).strip()

    return run


def unique(prefix):
    return f"{prefix}-{uuid.uuid4().hex[:8]}"


def crd(group, plural="gadgets", kind="Gadget"):
    return builders.crd(Kind(f"{group}/v1", kind), plural=plural, subresources={})


def whoami(kubectl, plane, kubeconfig):
    reply = kubectl(plane, "auth", "whoami", "-ojson", kubeconfig=kubeconfig)
    return json.loads(reply)["status"]["userInfo"]


def test_the_server_passes_strict_verification_and_refuses_strangers(control_plane):
    tls = ssl.create_default_context(cafile=control_plane.ca_file)
    tls.verify_flags |= ssl.VERIFY_X509_STRICT
    with urllib3.PoolManager(ssl_context=tls) as http:
        assert http.request("GET", f"{control_plane.url}/api/v1/secrets").status == 403
    assert control_plane.url == f"https://127.0.0.1:{control_plane.port}"


def test_only_the_owner_can_read_the_credentials(control_plane):
    assert control_plane.kubeconfig.stat().st_mode & 0o077 == 0
    assert control_plane.kubeconfig.parent.stat().st_mode & 0o077 == 0


def test_a_user_has_the_given_groups_and_no_rights(control_plane, kubectl):
    kubeconfig = control_plane.kubeconfig_for(user="reader", groups=["red", "blue"])
    who = whoami(kubectl, control_plane, kubeconfig)
    assert who["username"] == "reader"
    assert {"red", "blue"} <= set(who["groups"])
    assert "Forbidden" in kubectl(control_plane, "get", "pods", kubeconfig=kubeconfig, check=False)


def test_a_requested_token_authenticates_its_service_account(control_plane, kubectl):
    name = unique("robot")
    kubectl(control_plane, "create", "serviceaccount", name)
    token = kubectl(control_plane, "create", "token", name)
    who = whoami(kubectl, control_plane, control_plane.kubeconfig_for(token=token))
    assert who["username"] == f"system:serviceaccount:default:{name}"


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ({"user": "a", "token": "t"}, ValueError, "not both"),
        ({"groups": ["g"]}, ValueError, "pass user"),
        ({"user": "a", "groups": "admins"}, TypeError, "list of names"),
    ],
)
def test_contradictory_credentials_are_refused(control_plane, options, error, words):
    with pytest.raises(error, match=words):
        control_plane.kubeconfig_for(**options)


def test_a_kubeconfig_can_lead_through_a_fault_proxy(control_plane, kubectl):
    with FaultProxy(control_plane.port) as proxy:
        kubeconfig = control_plane.kubeconfig_for(server=proxy.url)
        assert "system:masters" in whoami(kubectl, control_plane, kubeconfig)["groups"]
        assert proxy.accepted > 0


def test_a_pod_needs_no_controller_manager(control_plane, kubectl):
    name = unique("pod")
    assert kubectl(control_plane, "run", name, "--image=none") == f"pod/{name} created"
    kubectl(control_plane, "delete", "pod", name)


def test_the_environment_names_this_cluster_only(control_plane, monkeypatch):
    monkeypatch.setenv("KUBECONFIG", "/elsewhere")
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    monkeypatch.setenv("UNRELATED", "kept")
    environment = control_plane.environment()
    assert environment["KUBECONFIG"] == str(control_plane.kubeconfig)
    assert "KUBERNETES_SERVICE_HOST" not in environment
    assert environment["UNRELATED"] == "kept"


def test_crds_come_from_mappings_files_and_folders_and_may_come_twice(
    control_plane, kubectl, tmp_path_factory
):
    group, folder = unique("g") + ".example.com", tmp_path_factory.mktemp("crds")
    other = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "ignored"}}
    (folder / "a.yaml").write_text(yaml.safe_dump_all([crd(group, "aces", "Ace"), None, other]))
    (folder / "b.json").write_text(json.dumps(crd(group, "bees", "Bee")))
    control_plane.install_crds(crd(group), folder / "a.yaml")
    control_plane.install_crds(crd(group), str(folder))

    served = json.loads(kubectl(control_plane, "get", "--raw", f"/apis/{group}/v1"))
    assert {r["name"] for r in served["resources"]} == {"gadgets", "aces", "bees"}


def test_installing_a_changed_crd_serves_its_new_version(control_plane, kubectl):
    group = unique("g") + ".example.com"
    manifest = crd(group)
    control_plane.install_crds(manifest)
    versions = manifest["spec"]["versions"]
    versions.append({**versions[0], "name": "v2", "storage": False})
    control_plane.install_crds(manifest)
    assert "gadgets" in kubectl(control_plane, "get", "--raw", f"/apis/{group}/v2")


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (None, "No such file"),
        ("a: [", "Cannot read"),
        ("", "holds no object"),
        ("kind: CustomResourceDefinition", "no metadata.name"),
        (yaml.safe_dump(crd("nodots")), "at least one dot"),
    ],
)
def test_a_bad_crd_file_is_one_line_that_says_why(control_plane, tmp_path, content, words):
    if content is not None:
        (tmp_path / "crd.yaml").write_text(content)
    with pytest.raises(ControlPlaneError, match=words) as caught:
        control_plane.install_crds(tmp_path / "crd.yaml")
    assert "\n" not in str(caught.value)


def test_a_crd_whose_kind_is_taken_fails_without_waiting(own_control_plane):
    own_control_plane.install_crds(crd("clash.example.com"))
    with pytest.raises(ControlPlaneError, match="already in use"):
        own_control_plane.install_crds(crd("clash.example.com", plural="others"))


def test_given_flags_override_the_defaults(own_control_plane, kubectl):
    created = kubectl(
        own_control_plane, "create", "service", "clusterip", "a", "--tcp=80", "-ojson"
    )
    assert json.loads(created)["spec"]["clusterIP"].startswith("10.77.0.")


def test_compaction_expires_a_continue_token(own_control_plane, kubectl):
    first = "/api/v1/namespaces?limit=1"
    page = json.loads(kubectl(own_control_plane, "get", "--raw", first))
    second = f"{first}&continue={page['metadata']['continue']}"
    kubectl(own_control_plane, "get", "--raw", second)

    own_control_plane.compact()
    assert "Expired" in kubectl(own_control_plane, "get", "--raw", second, check=False)


def test_a_restart_keeps_the_port_and_the_data_and_expires_watches(own_control_plane, kubectl):
    plane = own_control_plane
    version = kubectl(
        plane, "create", "configmap", "kept", "-ojsonpath={.metadata.resourceVersion}"
    )
    port, pids = plane.port, plane.pids
    plane.compact()

    plane.kill_apiserver()
    assert plane.pids == {"etcd": pids["etcd"]}
    with pytest.raises(ControlPlaneError, match="kube-apiserver was killed by signal 9"):
        plane.check()
    with (
        socket.create_server(("127.0.0.1", port)),
        pytest.raises(ControlPlaneError, match="address already in use"),
    ):
        plane.start_apiserver()

    plane.start_apiserver()
    plane.check()
    assert plane.port == port
    assert kubectl(plane, "get", "configmap", "kept", "-oname") == "configmap/kept"
    watch = f"/api/v1/configmaps?watch=true&timeoutSeconds=5&resourceVersion={version}"
    assert json.loads(kubectl(plane, "get", "--raw", watch))["object"]["code"] == 410

    running = plane.pids
    plane.start_apiserver()
    assert plane.pids == running


def test_the_controller_manager_collects_garbage(full_control_plane, kubectl):
    plane, owner, child = full_control_plane, unique("owner"), unique("child")
    uid = kubectl(plane, "create", "configmap", owner, "-ojsonpath={.metadata.uid}")
    reference = {"apiVersion": "v1", "kind": "ConfigMap", "name": owner, "uid": uid}
    metadata = {"name": child, "ownerReferences": [reference]}
    manifest = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata}
    kubectl(plane, "create", "-f-", input=json.dumps(manifest))

    kubectl(plane, "delete", "configmap", owner)
    eventually(lambda: not kubectl(plane, "get", "configmap", child, "--ignore-not-found"))


def test_only_the_front_proxys_certificate_may_name_another_user(control_plane):
    folder = control_plane.kubeconfig.parent

    def named(*certificate):
        context = ssl.create_default_context(cafile=control_plane.ca_file)
        context.load_cert_chain(*certificate)
        with urllib3.PoolManager(ssl_context=context) as pool:
            reply = pool.request(
                "POST",
                f"{control_plane.url}/apis/authentication.k8s.io/v1/selfsubjectreviews",
                json={"apiVersion": "authentication.k8s.io/v1", "kind": "SelfSubjectReview"},
                headers={"X-Remote-User": "ann"},
            )
        return reply.json()["status"]["userInfo"]["username"]

    assert named(folder / "front-proxy.crt", folder / "front-proxy.key") == "ann"
    assert named(folder / "admin.pem") == "kubeloop-admin"
