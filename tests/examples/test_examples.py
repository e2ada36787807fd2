"""The examples, run as a user runs them."""

import base64
import contextlib
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from builders import manifest

from kubeloop import Kind
from kubeloop.client import NotFound
from kubeloop.controllers import controller_of, get_condition
from kubeloop.testing import ControlPlane, eventually

ROOT = Path(__file__).resolve().parents[2]
EXAMPLES = ROOT / "examples"
WIDGET, MIRROR = Kind("example.com/v1", "Widget"), Kind("example.com/v1", "Mirror")
CONFIG_MAP, SECRET, NAMESPACE = (Kind("v1", k) for k in ("ConfigMap", "Secret", "Namespace"))


def make(client, kind, key, *, metadata=(), **fields):
    return client.create(manifest(kind, key, metadata, **fields))


@pytest.fixture(scope="module")
def control_plane():
    """Its own, since the examples watch every namespace."""
    with ControlPlane() as plane, plane.client() as client:
        plane.install_crds(EXAMPLES)
        _, role = yaml.safe_load_all((EXAMPLES / "mirror.yaml").read_text())
        make(
            client,
            Kind(role["apiVersion"], "ClusterRoleBinding"),
            "mirror",
            roleRef={"kind": "ClusterRole", "name": client.create(role).name},
            subjects=[{"kind": "User", "name": "mirror"}],
        )
        yield plane


@contextlib.contextmanager
def running(plane, script, kubeconfig, log):
    env = plane.environment() | {"KUBECONFIG": str(kubeconfig)}
    command = [sys.executable, EXAMPLES / script]
    with log.open("w") as stream, subprocess.Popen(command, env=env, stderr=stream) as process:
        try:
            yield
            process.terminate()
            assert process.wait(20) == 0  # less than the grace period
        finally:
            process.kill()
    assert "Traceback" not in log.read_text()


def test_a_widget_has_a_config_map_and_sigterm_ends_the_idle_controller_with_0(
    control_plane, kube_client, tmp_path
):
    def has_size(size):
        return kube_client.get(CONFIG_MAP, "default/gear")["data"] == {"size": size}

    with running(control_plane, "widgets.py", control_plane.kubeconfig, tmp_path / "log"):
        widget = kube_client.create(yaml.safe_load((EXAMPLES / "gear.yaml").read_text()))
        eventually(lambda: has_size("3"), ignore=NotFound)
        assert controller_of(kube_client.get(CONFIG_MAP, widget.key))["uid"] == widget.uid
        kube_client.patch(WIDGET, widget.key, {"spec": {"size": 4}})
        eventually(lambda: has_size("4"))
        kube_client.delete(CONFIG_MAP, widget.key)
        eventually(lambda: has_size("4"), ignore=NotFound)


def test_the_examples_pass_strict_mypy(tmp_path):
    (tmp_path / "kubeloop").symlink_to(ROOT)  # mypy cannot follow an editable install
    # The examples use none of these, and reading them would take most of the time.
    skipped = "kubernetes.*,opentelemetry.*,urllib3.*"
    (tmp_path / "mypy.ini").write_text(f"[mypy]\n[mypy-{skipped}]\nfollow_imports = skip\n")
    for example in EXAMPLES.glob("*.py"):
        (tmp_path / example.name).write_text(example.read_text())
    scripts = [path.name for path in tmp_path.glob("*.py")]
    options = ["--strict", "--follow-imports=silent", "--cache-dir=/dev/null"]
    done = subprocess.run(
        [sys.executable, "-m", "mypy", *options, *scripts],
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert done.stdout == f"Success: no issues found in {len(scripts)} source files\n", done.stderr


@pytest.fixture(scope="module")
def operator(control_plane, tmp_path_factory):
    """The Mirror operator, with no more rights than its own ClusterRole gives."""
    log = tmp_path_factory.mktemp("mirror") / "log"
    with running(control_plane, "mirror.py", control_plane.kubeconfig_for(user="mirror"), log):
        yield
    assert "triggered itself" not in log.read_text()
    assert encoded("one") not in log.read_text()


def encoded(text):
    return base64.b64encode(f"password-{text}".encode()).decode()


class Scene:
    """A Secret, and namespaces `a` and `b` that a Mirror of it selects. So is the Secret's own."""

    def __init__(self, client, name):
        self.client, self.name = client, name
        self.source = f"{name}/{name}"
        self.selected = {"labels": {"scene": name}}
        client.patch(NAMESPACE, name, {"metadata": self.selected})
        self.a, self.b = self.namespace("a"), self.namespace("b")
        make(client, SECRET, self.source, data={"p": encoded("one")})

    def namespace(self, suffix):
        make(self.client, NAMESPACE, f"{self.name}-{suffix}", metadata=self.selected)
        return f"{self.name}-{suffix}/{self.name}"

    def mirror(self, name=None):
        spec = {
            "source": {"namespace": self.name, "name": self.name},
            "namespaceSelector": {"matchLabels": {"scene": self.name}},
        }
        return make(self.client, MIRROR, name or self.name, spec=spec)

    def has(self, expected):
        """Wait until these, with these passwords, are all the Secrets of that name."""

        def check():
            found = self.client.list(SECRET, field_selector={"metadata.name": self.name})
            assert {str(secret.key): secret["data"] for secret in found} == {
                key: {"p": encoded(text)} for key, text in expected.items()
            }
            return True

        eventually(check)

    def reports(self, reason, name=None):
        def check():
            mirror = self.client.get(MIRROR, name or self.name)
            ready = get_condition(mirror, "Ready") or {}
            assert ready.get("reason") == reason
            assert ready["observedGeneration"] == mirror.generation
            assert ready["status"] == str(reason == "Mirrored")
            return ready["message"]

        return eventually(check)

    def delete_mirror(self, name=None):
        name = name or self.name
        assert self.client.delete(MIRROR, name), "it had no finalizer"
        eventually(lambda: not self.client.list(MIRROR, field_selector={"metadata.name": name}))


@pytest.fixture
def scene(operator, kube_client, kube_namespace):
    return Scene(kube_client, kube_namespace)


def test_copies_follow_the_source_and_the_namespaces_and_go_with_the_mirror(scene, kube_client):
    scene.mirror()
    assert scene.reports("Mirrored") == "copies: 2"
    scene.has({scene.source: "one", scene.a: "one", scene.b: "one"})

    late = scene.namespace("late")
    kube_client.patch(SECRET, scene.source, {"data": {"p": encoded("two")}})
    kube_client.patch(NAMESPACE, f"{scene.name}-b", {"metadata": {"labels": {"scene": None}}})
    scene.has({scene.source: "two", scene.a: "two", late: "two"})

    scene.delete_mirror()
    scene.has({scene.source: "two"})


@pytest.mark.parametrize(
    "drift",
    [{"data": {"extra": "eA=="}}, {"data": {"p": "eA=="}, "immutable": True}, None],
    ids=["edited", "frozen", "deleted"],
)
def test_drift_is_repaired(scene, kube_client, drift):
    scene.mirror()
    scene.reports("Mirrored")
    if drift:
        kube_client.patch(SECRET, scene.a, drift)
    else:
        kube_client.delete(SECRET, scene.a)
    scene.has({scene.source: "one", scene.a: "one", scene.b: "one"})


def test_a_secret_that_it_did_not_make_is_never_changed_or_deleted(scene, kube_client):
    theirs = make(kube_client, SECRET, scene.a, data={"p": encoded("theirs")})
    scene.mirror()
    assert scene.a in scene.reports("NameTaken")
    marks = {f: kube_client.get(SECRET, scene.b)["metadata"][f] for f in ("labels", "annotations")}
    clone = make(kube_client, SECRET, f"default/{scene.name}-clone", metadata=marks)

    scene.delete_mirror()
    scene.has({scene.source: "one", scene.a: "theirs"})
    for secret in (theirs, clone):
        assert kube_client.get(SECRET, secret.key).resource_version == secret.resource_version


def test_a_second_mirror_waits_for_the_names_of_the_first(scene):
    second = f"{scene.name}-second"
    scene.mirror()
    scene.reports("Mirrored")
    scene.mirror(second)
    scene.reports("NameTaken", second)
    scene.delete_mirror()
    scene.reports("Mirrored", second)


def test_copies_outlast_a_missing_source_and_follow_its_new_type(scene, kube_client):
    scene.mirror()
    scene.reports("Mirrored")
    kube_client.delete(SECRET, scene.source)
    scene.reports("SourceMissing")
    scene.has({scene.a: "one", scene.b: "one"})
    make(kube_client, SECRET, scene.source, type="a.test/b", data={"p": encoded("two")})
    scene.has({scene.source: "two", scene.a: "two", scene.b: "two"})
    assert kube_client.get(SECRET, scene.a)["type"] == "a.test/b"


@pytest.mark.parametrize(
    "selector",
    [{"matchLabels": {"not a key": "x"}}, {"matchLabels": None, "matchLabel": {"a": "b"}}],
    ids=["malformed", "misspelt"],
)
def test_a_bad_selector_is_reported_and_changes_nothing(scene, kube_client, selector):
    scene.mirror()
    scene.reports("Mirrored")
    kube_client.patch(MIRROR, scene.name, {"spec": {"namespaceSelector": selector}})
    scene.reports("InvalidSelector")
    scene.has({scene.source: "one", scene.a: "one", scene.b: "one"})


def test_a_refusal_in_one_namespace_is_retried_and_holds_up_no_other(scene, kube_client):
    limit = {"hard": {"secrets": "0"}}
    quota = make(kube_client, Kind("v1", "ResourceQuota"), scene.a, spec=limit)
    kube_client.update_status({**quota, "status": limit | {"used": {"secrets": "0"}}})
    scene.mirror()
    assert scene.a in scene.reports("CopyFailed")
    scene.has({scene.source: "one", scene.b: "one"})
    kube_client.delete(quota.kind, quota.key)
    scene.reports("Mirrored")
