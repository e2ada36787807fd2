"""kubeloop-kapp-controller as a process: its start, its stop, its death and its lease."""

import contextlib
import json
import re
import shutil
import tempfile
import time
from datetime import UTC, datetime

import pytest
from carvel_support import find
from carvel_support.controller import Process
from carvel_support.fixtures import carvel_path, require_programs  # noqa: F401
from carvel_support.programs import PATIENCE, is_running
from carvel_support.samples import config_map, inline
from carvel_support.tenant import Tenant

from kubeloop import Key, Kind
from kubeloop.controllers.carvel import crds
from kubeloop.controllers.carvel.config import NAME
from kubeloop.controllers.carvel.kinds import APP, CONFIG_MAP, NAMESPACE
from kubeloop.controllers.carvel.status import condition_of
from kubeloop.testing import eventually
from kubeloop.testing.processes import free_port

LEASE = Kind("coordination.k8s.io/v1", "Lease")
KAPP = "--app=app.app"


def annotated(name, annotations):
    prefixed = {f"kapp.k14s.io/{key}": value for key, value in annotations.items()}
    return config_map(name, {"annotations": prefixed})


# kapp makes `early`, waits until somebody else has made `gate`, and then makes `late`.
EARLY = config_map("early")
GATE = annotated("gate", {"exists": "", "change-group": "example.com/gate"})
LATE = annotated("late", {"change-rule": "upsert after upserting example.com/gate"})


@pytest.fixture(scope="module")
def plane(control_plane):
    """It has the CRDs, and no package API."""
    control_plane.install_crds(*crds.load())
    return control_plane


@pytest.fixture
def tenant(plane, kube_client):
    return Tenant(kube_client)


@pytest.fixture
def launch():
    with contextlib.ExitStack() as stack:

        def launch(*flags, **variables):
            process = stack.enter_context(Process(*flags, **variables))
            stack.callback(lambda: print(process.log))
            return process

        yield launch


@pytest.fixture
def start(launch, plane, tenant, carvel_path, require_programs):  # noqa: F811
    """Starts a controller for the tenant's namespace alone, which also has its config."""
    require_programs("ps")

    def start(*flags, **variables):
        own = [f"--kubeconfig={plane.kubeconfig}", f"--namespace={tenant.namespace}"]
        given = {"KAPPCTRL_SYSTEM_NAMESPACE": tenant.namespace, "PATH": carvel_path, **variables}
        return launch(*own, "--start-api-server=false", *flags, **given)

    return start


def stuck_at_the_gate(tenant, process):
    """Deploy an App halfway. Returns it, and the id of its kapp."""
    app = tenant.app(EARLY, GATE, LATE)
    eventually(lambda: tenant.find(CONFIG_MAP, "early"), timeout=PATIENCE)
    (pid,) = process.descendants(KAPP)
    return app, pid


HOME = {"KAPPCTRL_SYSTEM_NAMESPACE": "home"}
BAD_STARTS = {
    "Cannot get kapp-controller namespace": ([], {}),
    "Expected to find KAPPCTRL_API_PORT env var": ([], HOME),
    "Reading KAPPCTRL_API_PORT env var (must be int)": ([], {**HOME, "KAPPCTRL_API_PORT": "x"}),
    "must be from 1024 to 65535": ([], {**HOME, "KAPPCTRL_API_PORT": 443}),
    "Cipher suite ROT13 not supported": (
        ["-tls-cipher-suites", "ROT13"],
        {**HOME, "KAPPCTRL_API_PORT": 10350},
    ),
    "--sidecarexec needs KAPPCTRL_SIDECAREXEC_SOCK": (["--sidecarexec"], {}),
}


def test_a_bad_start_is_one_json_line_and_exit_code_one(launch, tmp_path):
    processes = {
        words: launch(f"--kubeconfig={tmp_path}/absent", *flags, **variables)
        for words, (flags, variables) in BAD_STARTS.items()
    }
    for words, process in processes.items():
        line = json.loads(process.ends_with(1))
        assert line["level"] == "ERROR" and words in line["message"]


def test_a_bad_config_is_fatal_at_the_start(tenant, start):
    tenant.secret(NAME, {"appDefaultSyncPeriod": "soon"})
    assert f"{tenant.namespace}/{NAME}: appDefaultSyncPeriod" in start().ends_with(1)


def test_an_api_server_that_nothing_leads_to_is_fatal_at_the_start(start):
    process = start("--start-api-server=true", KAPPCTRL_API_PORT=free_port())
    assert "APIService v1alpha1.data.packaging.carvel.dev does not exist" in process.ends_with(1)


def test_an_account_without_rights_is_told_which_it_lacks(plane, start):
    said = start(
        f"--kubeconfig={plane.kubeconfig_for(user='nobody')}",
        "--start-api-server=true",
        "--packaging-global-namespace=everybody",
        KAPPCTRL_API_PORT=free_port(),
    ).ends_with(1)
    for lacking in (
        "may not get, list, watch, patch apps.kappctrl.k14s.io",
        "internalpackages.internal.packaging.carvel.dev in the namespace everybody",
        "list, watch namespaces (tenant-",
        "configmaps in the namespace kube-system (extension-apiserver-authentication)",
    ):
        assert lacking in said


def test_the_sidecar_loads_neither_the_client_nor_the_manager(launch):
    with tempfile.TemporaryDirectory() as folder:  # short, for the socket's sake
        variables = {"KAPPCTRL_SIDECAREXEC_SOCK": f"{folder}/sock", "PYTHONVERBOSE": 1}
        said = launch("--sidecarexec", **variables).logs("the sidecar is serving").log
    loaded = set(re.findall(r"^import '(\S+)'", said, re.MULTILINE))
    assert "kubeloop.delivery.sidecar_server" in loaded
    assert not loaded & {"kubeloop.client", "kubeloop.manager.manager", "prometheus_client"}


def test_a_work_directory_that_cannot_be_made_is_a_status(tenant, start):
    process = start().started()
    shutil.rmtree(process.work)
    assert tenant.fails(tenant.app())["usefulErrorMessage"].startswith("Using the work directory")


def test_apps_need_no_packaging_api_and_a_stop_leaves_nothing_behind(tenant, start, kube_client):
    process = start(
        "-concurrency=3",
        "-api-request-timeout=1m30s",
        "-enable-api-priority-and-fairness=false",
        "-dangerous-enable-pprof",
        "-health-probe-bind-address=127.0.0.1:0",
    )
    stranger = Tenant(kube_client).app()
    tenant.succeeds(tenant.app())

    said = "\n".join(process.started().messages())
    for words in ("running Apps only", "That isolates less", "profiling is on", "have no effect"):
        assert words in said
    assert "ok" in process.get("health", "/readyz")
    runnables = json.loads(process.get("debug", "/debug/status.json"))["runnables"]
    assert [it["status"]["workers"] for it in runnables if it["name"] == "app"] == [3]
    assert "status" not in kube_client.get(APP, stranger.key)

    (sidecar,) = process.descendants("--sidecarexec")
    process.stops_cleanly()
    assert not is_running(sidecar)
    assert not list(process.work.iterdir())


def test_templates_run_in_a_sidecar_that_is_a_process_of_its_own(tenant, start, launch, tmp_path):
    (tmp_path / "kapp").symlink_to(find("kapp"))
    with tempfile.TemporaryDirectory() as folder:  # short, for the socket's sake
        socket = {"KAPPCTRL_SIDECAREXEC_SOCK": f"{folder}/sock"}
        process, sidecar = start(PATH=tmp_path, **socket), launch("-sidecarexec", **socket)
        app = tenant.app()
        tenant.succeeds(app)
        assert "Clearing http_proxy" in sidecar.messages()
        assert "isolates less" not in process.log
        sidecar.stops_cleanly()

    (tmp_path / "kapp").unlink()
    tenant.delete(app)
    assert "'kapp' was not found" in tenant.reaches(app, "DeleteFailed")["usefulErrorMessage"]


def test_a_deploy_that_kill_9_cut_short_is_finished_and_orphans_nothing(tenant, start):
    first = start()
    app, pid = stuck_at_the_gate(tenant, first)
    children = [pid, *first.descendants("--sidecarexec")]
    first.kill()
    eventually(lambda: not any(map(is_running, children)))
    (abandoned,) = first.work.iterdir()

    tenant.create(CONFIG_MAP, "gate")
    start(KAPPCTRL_MEM_TMP_DIR=first.work)
    tenant.succeeds(app)
    assert tenant.names(CONFIG_MAP) >= {"early", "late"}
    assert not abandoned.exists()

    tenant.delete(app)
    tenant.goes(app)
    assert tenant.names(CONFIG_MAP) == {"gate"}


def test_a_delete_that_kill_9_cut_short_is_finished_and_orphans_nothing(tenant, start):
    first, other = start(), Tenant(tenant.client)
    other.admit(tenant)
    held = config_map("held", {"finalizers": ["example.com/hold"]})
    held["metadata"]["annotations"] = {"kapp.k14s.io/change-group": "example.com/held"}
    last = annotated("last", {"change-rule": "delete after deleting example.com/held"})
    last["metadata"]["namespace"] = other.namespace  # where kapp's record must lead the next kapp
    app = tenant.app(held, last)
    tenant.succeeds(app)
    tenant.delete(app)
    eventually(lambda: tenant.get(CONFIG_MAP, "held").deletion_timestamp, timeout=PATIENCE)
    (pid,) = first.descendants(KAPP)
    first.kill()
    eventually(lambda: not is_running(pid))

    tenant.client.patch(CONFIG_MAP, tenant.key("held"), {"metadata": {"finalizers": None}})
    assert other.names(CONFIG_MAP) == {"last"}
    start()
    tenant.goes(app)
    assert not tenant.names(CONFIG_MAP) | other.names(CONFIG_MAP)


def test_a_record_that_its_namespace_took_does_not_pass_for_a_deletion(tenant, start, kube_client):
    """With no controller manager here, the test chooses what the namespace loses first."""
    start()
    other = Tenant(kube_client)
    other.admit(tenant)
    kept, lost = (tenant.app(config_map(n), name=n, defaultNamespace=other.namespace) for n in "ab")
    for app in (kept, lost):
        tenant.succeeds(app)
    kube_client.delete(NAMESPACE, Key("", tenant.namespace))
    tenant.delete(tenant.get(CONFIG_MAP, "b.app"))
    for app in (kept, lost):
        tenant.delete(app)
    tenant.goes(kept)
    assert "record went with" in tenant.reaches(lost, "DeleteFailed")["usefulErrorMessage"]
    assert other.names(CONFIG_MAP) == {"b"}


def test_losing_the_lease_ends_kapp_and_leaves_the_run_to_the_next_leader(tenant, start):
    process = start("--leaderElection", "--leaderElectionRetryPeriod=1s")
    app, pid = stuck_at_the_gate(tenant, process)

    lease = tenant.get(LEASE, "kubeloop-kapp-controller")
    tenant.change(lease, holderIdentity="another", leaseDurationSeconds=3600)
    eventually(lambda: not is_running(pid))
    process.logs("cut short")
    assert condition_of(tenant.get(APP, "app")["status"]) == "Reconciling"

    tenant.create(CONFIG_MAP, "gate")
    tenant.change(lease, holderIdentity="")
    assert tenant.succeeds(app)["consecutiveReconcileSuccesses"] == 1
    assert tenant.find(CONFIG_MAP, "late")


def test_after_a_restart_only_the_apps_that_are_due_run(tenant, start):
    def from_secret(name):
        tenant.secret(name, inline(config_map(name, state="old"))["inline"]["paths"])
        return tenant.app(
            name=name, fetch=[{"inline": {"pathsFrom": [{"secretRef": {"name": name}}]}}]
        )

    def backdate(app, seconds):
        at = datetime.fromtimestamp(time.time() - seconds, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
        stages = {stage: {"updatedAt": at} for stage in ("fetch", "template", "deploy")}
        tenant.client.patch(APP, app.key, {"status": stages}, subresource="status")

    first = start()
    edited = from_secret("edited")
    fresh, overdue, soon = (
        tenant.app(config_map(name, state="old"), name=name)
        for name in ("fresh", "overdue", "soon")
    )
    for app in (edited, fresh, overdue, soon):
        tenant.succeeds(app)
    first.stops_cleanly()

    tenant.secret("edited", inline(config_map("edited", state="new"))["inline"]["paths"])
    tenant.client.patch(CONFIG_MAP, tenant.key("overdue"), {"data": {"state": "drifted"}})
    backdate(overdue, 3600)
    backdate(soon, 3598)
    start()
    for app in (edited, overdue, soon):
        tenant.status_when(app, lambda status: status["consecutiveReconcileSuccesses"] == 2)
    assert (tenant.data("edited"), tenant.data("overdue")) == ({"state": "new"}, {"state": "old"})
    assert tenant.succeeds(fresh)["consecutiveReconcileSuccesses"] == 1
