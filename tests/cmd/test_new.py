"""`kubeloop new` and the tutorial, followed as a user follows them."""

import contextlib
import os
import re
import shutil
import subprocess
import sys
import sysconfig
import zipfile
from pathlib import Path

import pytest
import yaml
from http_support import get

from kubeloop import Key, Kind
from kubeloop.client import NotFound
from kubeloop.cmd.kubeloop import main
from kubeloop.controllers import get_condition
from kubeloop.testing import eventually
from kubeloop.testing.processes import free_port

TUTORIAL = (Path(__file__).resolve().parents[2] / "docs" / "tutorial.md").read_text()
APP = "greeter-operator"


def run(folder, *arguments, **environment):
    done = subprocess.run(
        [sys.executable, "-m", *map(str, arguments)],
        cwd=folder,
        env=os.environ | {name: str(value) for name, value in environment.items()},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def new(folder, *arguments):
    with contextlib.chdir(folder):
        try:
            return main(["new", *arguments])
        except SystemExit as exit:
            return exit.code


def manifests(project):
    files = sorted(project.glob("deploy/*"))  # kubectl's order
    return [manifest for path in files for manifest in yaml.safe_load_all(path.read_text())]


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    folder = tmp_path_factory.mktemp("new")
    assert new(folder, *re.search(r"^kubeloop new (.+)$", TUTORIAL, re.MULTILINE)[1].split()) == 0
    return folder / "greeter"


@pytest.fixture(scope="module")
def site(project, tmp_path_factory):
    """The project's requirements, installed with no index. Their own come from this environment."""
    folder = tmp_path_factory.mktemp("site")
    options = ["--no-index", "--no-deps", "--no-compile", "--target", folder]
    run(project, "pip", "install", *options, "-r", "requirements.txt")
    return folder


@pytest.fixture(scope="module")
def changed(project, tmp_path_factory):
    """The project after the tutorial. Each block belongs to the file last named before it."""
    folder = shutil.copytree(project, tmp_path_factory.mktemp("tutorial") / "greeter")
    for block in re.finditer(r"```(python|diff)\n(.*?)```", TUTORIAL, re.DOTALL):
        path = folder / re.findall(r"`(\w+/[\w-]+\.\w+)`", TUTORIAL[: block.start()])[-1]
        text = block[2]
        if block[1] == "diff":
            lines = text.splitlines(keepends=True)
            old, edited = ("".join(s[1:] for s in lines if s[0] != sign) for sign in "+-")
            assert path.read_text().count(old) == 1, old
            text = path.read_text().replace(old, edited)
        path.write_text(text)
    return folder


def test_the_generated_tests_pass_as_generated(project, site):
    assert "3 passed" in run(project, "pytest", PYTHONPATH=site)


def test_the_tutorial_ends_with_passing_tests(changed, site):
    assert "4 passed" in run(changed, "pytest", PYTHONPATH=site)


def test_the_code_passes_ruff_whatever_the_names(project, changed, tmp_path):
    names = ["n" * 40, "--kind", "K" * 40, "--group", "g" * 59 + ".com"]
    assert new(tmp_path, *names) == new(tmp_path, "z") == 0
    for folder in (project, changed, *tmp_path.iterdir()):
        assert "All checks passed" in run(folder, "ruff", "check")
        run(folder, "ruff", "format", "--check")


def test_the_code_passes_strict_mypy_before_and_after_the_tutorial(
    project, changed, site, tmp_path
):
    # The generated code does not use this package, whose models take most of mypy's time.
    skip = '[[tool.mypy.overrides]]\nmodule = "kubernetes.*"\nfollow_imports = "skip"\n'
    (settings := tmp_path / "mypy.toml").write_text((project / "pyproject.toml").read_text() + skip)
    options = ["--config-file", settings, "--cache-dir", tmp_path / "cache"]
    for folder, files in ((project, 5), (changed, 6)):
        assert f"no issues found in {files} " in run(folder, "mypy", *options, PYTHONPATH=site)


def test_the_deployments_command_leads_and_works_under_its_service_account(
    control_plane, kube_namespace, project, site, tmp_path
):
    warnings = []  # Pod security admission only warns about a Deployment
    control_plane.install_crds(project / "deploy")
    with control_plane.client(on_warning=warnings.append) as admin:
        applied = [admin.apply(each, field_validation="Strict") for each in manifests(project)]
        pod = applied[-1]["spec"]["template"]["spec"]
        account = Key(applied[-1].namespace, pod["serviceAccountName"])
        kubeconfig = control_plane.kubeconfig_for(service_account=account)
        assert warnings == []

        (container,) = pod["containers"]
        entrypoint = re.search(r"ENTRYPOINT (.+)", (project / "Dockerfile").read_text())[1]
        addresses = {port["name"]: f"127.0.0.1:{free_port()}" for port in container["ports"]}
        command = [sys.executable, *yaml.safe_load(entrypoint)[1:], *container["args"]]
        for port in container["ports"]:
            listen = f"=:{port['containerPort']}"
            command = [word.replace(listen, f"={addresses[port['name']]}") for word in command]
        env = control_plane.environment() | {"KUBECONFIG": str(kubeconfig), "PYTHONPATH": str(site)}

        example = yaml.safe_load((project / "example.yaml").read_text())
        example["metadata"]["namespace"] = kube_namespace
        obj, log = admin.create(example), tmp_path / "log"
        with (
            log.open("w") as stream,
            subprocess.Popen(command, cwd=project, env=env, stderr=stream) as process,
        ):
            try:
                eventually(lambda: get_condition(admin.get(obj.kind, obj.key), "Ready"), timeout=60)
                for probe in (container["livenessProbe"], container["readinessProbe"]):
                    asked = probe["httpGet"]
                    assert get(addresses[asked["port"]], asked["path"]).status == 200
                metrics = get(addresses["metrics"], "/metrics").text
                assert "controller_runtime_reconcile_total" in metrics
                lease = Kind("coordination.k8s.io/v1", "Lease"), Key(account.namespace, APP)
                assert admin.get(*lease)["spec"]["holderIdentity"]
                process.terminate()
                assert process.wait(20) == 0
            finally:
                process.kill()
        assert not admin.get(*lease)["spec"].get("holderIdentity")
        for namespace, reason in ((obj.namespace, "Applied"), (APP, "LeaderElection")):
            events = admin.list(Kind("v1", "Event"), namespace=namespace)
            assert reason in [event["reason"] for event in events]
        admin.delete(applied[0].kind, applied[0].key)
    assert not re.search('"(WARNING|ERROR)"', log.read_text()), log.read_text()


@pytest.mark.parametrize(
    ("arguments", "crd", "kind", "package"),
    [
        ("web-backup", "webbackups.example.com", "WebBackup", "web_backup_operator"),
        ("proxy-controller", "proxies.example.com", "Proxy", "proxy_controller"),
        ("class --group a.io", "classes.a.io", "Class", "class_operator"),
        ("--kind=Mouse x --plural mice", "mice.example.com", "Mouse", "x_operator"),
        ("no --plural on --group 1.5", "on.1.5", "No", "no_operator"),  # YAML's false, true and 1.5
    ],
)
def test_the_names_follow_the_arguments_and_the_server_accepts_them(
    kube_client, tmp_path, arguments, crd, kind, package
):
    assert new(tmp_path, *arguments.split()) == 0
    (folder,) = tmp_path.iterdir()
    assert (folder / package / "controller.py").exists()
    for manifest in manifests(folder):
        with contextlib.suppress(NotFound):  # a dry run makes no namespace for the others
            kube_client.create(manifest, dry_run=True, field_validation="Strict")
    definition = manifests(folder)[0]
    assert (definition["metadata"]["name"], definition["spec"]["names"]["kind"]) == (crd, kind)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "no NAME given"),
        (["a", "b"], "one NAME is enough"),
        *(
            ([name], "cannot be NAME")
            for name in ["", ".", "../up", "a/b", "Big", "a_b", "1a", "a-", "é", "a\n", "a" * 41]
        ),
        (["a", "--kind", "lower"], "cannot be --kind"),
        (["a", "--plural", "Upper"], "cannot be --plural"),
        (["list"], "give another with --kind"),
        (["status-operator"], "give another with --kind"),
        (["a", "--plural", "status"], "a path under every Namespace"),
        (["a", "--group", "nodot"], "cannot be --group"),
        (["a", "--group", "a..b"], "cannot be --group"),
        (["a", "--group", "apps.k8s.io"], "reserved for Kubernetes"),
    ],
)
def test_a_bad_name_is_refused_and_nothing_is_written(tmp_path, capsys, arguments, message):
    (inner := tmp_path / "inner").mkdir()
    assert new(inner, *arguments) == 2
    assert message in capsys.readouterr().err
    assert list(tmp_path.rglob("*")) == [inner]


def test_nothing_that_exists_is_touched(tmp_path, capsys):
    (tmp_path / "folder").mkdir()
    (tmp_path / "folder" / "README.md").write_text("mine")
    (tmp_path / "file").write_text("mine")
    (tmp_path / "link").symlink_to("nowhere")
    before = sorted(tmp_path.rglob("*"))
    for name in ("folder", "file", "link"):
        assert new(tmp_path, name) == 1
        assert f"{name} exists already" in capsys.readouterr().err
    assert sorted(tmp_path.rglob("*")) == before
    assert (tmp_path / "folder" / "README.md").read_text() == "mine"


def test_a_failed_write_leaves_no_half_project(tmp_path, monkeypatch, capsys):
    def full(path, data):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(Path, "write_bytes", full)
    assert new(tmp_path, "a") == 1
    assert "No space left" in capsys.readouterr().err
    assert list(tmp_path.iterdir()) == []


def test_the_wheel_holds_the_library_alone_and_an_install_of_it_can_scaffold_again(
    project, site, tmp_path
):
    def contents(folder):
        (wheel,) = folder.glob("vendor/*.whl")
        with zipfile.ZipFile(wheel) as archive:
            return {name: archive.read(name) for name in archive.namelist()}

    files = contents(project)
    assert {"kubeloop/py.typed", "kubeloop/testing/plugin.py"} <= files.keys()
    assert not [name for name in files if re.search(r"/(tests|bench|setup\.py|\.|__pyc)", name)]

    # With -S, or an editable install would supply whatever the wheel lacks.
    path = os.pathsep.join([str(site), *map(sysconfig.get_path, ("purelib", "platlib"))])
    again = [sys.executable, "-S", "-m", "kubeloop.cmd.kubeloop", "new", "again"]
    subprocess.run(again, cwd=tmp_path, env=os.environ | {"PYTHONPATH": path}, check=True)
    assert contents(tmp_path / "again") == files
