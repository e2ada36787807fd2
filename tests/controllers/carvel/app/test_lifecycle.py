"""What an App's status says, and when it runs."""

import base64
import json
import re
from pathlib import Path

import pytest
import yaml
from builders import manifest
from carvel_support.programs import PATIENCE, is_running
from carvel_support.samples import GREETING, SEE_MESSAGE, config_map, inline, kapp
from carvel_support.tenant import ACCOUNT, token_of

from kubeloop import Kind
from kubeloop.controllers.carvel.app import FINALIZER
from kubeloop.controllers.carvel.kinds import APP, CONFIG_MAP, SERVICE_ACCOUNT
from kubeloop.controllers.carvel.status import condition_of
from kubeloop.testing import eventually

# There is no kubelet, so kapp waits for it for ever.
ENDLESS = manifest(
    Kind("batch/v1", "Job"),
    "endless",
    spec={
        "template": {
            "spec": {"restartPolicy": "Never", "containers": [{"name": "c", "image": "i"}]}
        }
    },
)


def greeter(tenant, name="made", /, **source):
    fetch = [{"inline": {"paths": {"made.yml": GREETING.replace("made", name)}}}]
    return tenant.app(name=name, fetch=fetch, template=[{"ytt": {"valuesFrom": [source]}}])


def waiting(status):
    return "waiting on 1 changes" in status.get("deploy", {}).get("stdout", "")


def test_a_new_app_reports_each_stage_and_what_it_deployed(tenant, controller):
    app = tenant.app(config_map(a="1"), deploy=kapp(inspect={}))
    status = tenant.status_when(app, lambda status: "inspect" in status)

    stages = {name: status.pop(name) for name in ("fetch", "template", "deploy", "inspect")}
    assert status == {
        "conditions": [{"type": "ReconcileSucceeded", "status": "True"}],
        "friendlyDescription": "Reconcile succeeded",
        "observedGeneration": 1,
        "consecutiveReconcileSuccesses": 1,
    }
    assert {name: set(block) - {"exitCode", "updatedAt"} for name, block in stages.items()} == {
        "fetch": {"startedAt", "stdout"},
        "template": set(),
        "deploy": {"startedAt", "stdout", "finished", "kapp"},
        "inspect": {"stdout"},
    }
    assert [block["exitCode"] for block in stages.values()] == [0, 0, 0, 0]
    assert "kind: LockConfig" in stages["fetch"]["stdout"]
    assert "Wait to:" in stages["deploy"]["stdout"] and stages["deploy"]["finished"] is True
    assert "Resources in app 'app.app'" in stages["inspect"]["stdout"]
    made = tenant.get(CONFIG_MAP, "made")
    assert made["data"] == {"a": "1"}
    assert stages["deploy"]["kapp"]["associatedResources"] == {
        "label": f"kapp.k14s.io/app={made.labels['kapp.k14s.io/app']}",
        "namespaces": [tenant.namespace],
        "groupKinds": [{"group": "", "kind": "ConfigMap"}],
    }
    assert tenant.get(APP, "app")["metadata"]["finalizers"] == [FINALIZER]
    eventually(lambda: not list(controller.work.rglob("objects.yml")))

    tenant.change(app, fetch=[inline(config_map("other"))], deploy=kapp())
    status = tenant.status_when(app, lambda status: "inspect" not in status)
    assert status["consecutiveReconcileSuccesses"] == 2
    assert tenant.names(CONFIG_MAP) & {"made", "other"} == {"other"}


def test_the_first_app_of_the_docs_works(tenant):
    page = (Path(__file__).resolve().parents[4] / "docs/kapp-controller.md").read_text()
    for obj in yaml.safe_load_all(re.search(r"```yaml\n(.*?)```", page, re.DOTALL)[1]):
        obj["metadata"]["namespace"] = tenant.namespace
        app = tenant.client.create(obj)
    tenant.succeeds(app)
    assert tenant.data("greeting") == {"text": "hello, world"}
    tenant.delete(app)
    tenant.goes(app)
    assert tenant.find(CONFIG_MAP, "greeting") is None


def test_a_new_generation_is_reported_by_step_and_a_rerun_once(tenant):
    tenant.secret("values", {"v.yml": "greeting: hello"})
    with tenant.client.watch(APP, namespace=tenant.namespace) as events:

        def statuses_until(successes):
            seen = []
            for _, obj in events:
                status = obj.at("status", default={})
                if status and status not in seen[-1:]:
                    seen.append(status)
                if status.get("consecutiveReconcileSuccesses") == successes:
                    return seen
            raise AssertionError(seen)

        greeter(tenant, secretRef={"name": "values"})
        steps = [(condition_of(s), "fetch" in s, "template" in s) for s in statuses_until(1)]
        assert list(dict.fromkeys(steps)) == [
            ("Reconciling", False, False),
            ("Reconciling", True, False),
            ("Reconciling", True, True),
            ("ReconcileSucceeded", True, True),
        ]
        tenant.secret("values", {"v.yml": "greeting: hello # and nothing to apply"})
        assert list(map(condition_of, statuses_until(2))) == ["ReconcileSucceeded"]


def test_a_change_to_a_referenced_secret_is_deployed_at_once(tenant):
    tenant.secret("values", {"v.yml": "greeting: hello"})
    app = greeter(tenant, secretRef={"name": "values"})
    tenant.succeeds(app)
    tenant.secret("values", {"v.yml": "greeting: updated"})
    tenant.status_when(app, lambda status: status["consecutiveReconcileSuccesses"] == 2)
    assert tenant.data() == {"greeting": "updated"}


def test_a_secret_counts_for_each_app_that_names_it_now(tenant):
    tenant.secret("shared", {"v.yml": "greeting: shared"})
    tenant.secret("own", {"v.yml": "greeting: own"})
    moved, stayed = (greeter(tenant, name, secretRef={"name": "shared"}) for name in "ab")
    tenant.succeeds(moved)
    tenant.change(moved, template=[{"ytt": {"valuesFrom": [{"secretRef": {"name": "own"}}]}}])
    for app in (moved, stayed):
        tenant.succeeds(app)
    for name in ("shared", "own"):
        tenant.secret(name, {"v.yml": f"greeting: new {name}"})
    expected = [{"greeting": "new own"}, {"greeting": "new shared"}]
    eventually(lambda: [tenant.data(name) for name in "ab"] == expected, timeout=PATIENCE)


def test_a_referenced_config_map_counts_when_it_goes_and_when_it_comes(tenant):
    values = tenant.create(CONFIG_MAP, "values", data={"v.yml": "greeting: hello"})
    app = greeter(tenant, configMapRef={"name": "values"})
    deploy = tenant.succeeds(app)["deploy"]

    tenant.delete(values)
    status = tenant.reaches(app, "ReconcileFailed")
    assert "Preparing template values" in status["usefulErrorMessage"]
    assert "consecutiveReconcileSuccesses" not in status
    assert status["deploy"] == deploy

    tenant.create(CONFIG_MAP, "values", data={"v.yml": "greeting: back"})
    status = tenant.reaches(app, "ReconcileSucceeded")
    assert not {"usefulErrorMessage", "consecutiveReconcileFailures"} & set(status)
    assert tenant.data() == {"greeting": "back"}


def test_an_app_has_the_rights_of_its_account_and_not_the_controllers(tenant):
    app = tenant.app(config_map(metadata={"namespace": "kube-system"}), deploy=kapp(inspect={}))
    status = tenant.status_when(app, lambda status: "inspect" in status)

    message = f"Deploying: {SEE_MESSAGE}"
    assert status["conditions"] == [
        {"type": "ReconcileFailed", "status": "True", "message": message}
    ]
    assert status["friendlyDescription"] == f"Reconcile failed: {message}"
    codes = [status[name]["exitCode"] for name in ("fetch", "template", "deploy", "inspect")]
    assert codes == [0, 0, 1, 0]
    useful = " ".join(status["usefulErrorMessage"].split())
    assert useful.startswith(
        "kapp: Error: Checking existence of resource configmap/made (v1) namespace: kube-system:"
    )
    assert useful.endswith(
        'cannot get resource "configmaps" in API group "" in the namespace "kube-system" '
        "(reason: Forbidden)"
    )

    tenant.change(app, fetch=[inline(config_map())])
    tenant.succeeds(app)


def test_a_failed_app_is_tried_again_long_before_its_sync_period(tenant):
    tenant.delete(tenant.get(SERVICE_ACCOUNT, ACCOUNT))
    app = tenant.app()
    assert "Preparing kapp: Getting service account" in tenant.fails(app)["usefulErrorMessage"]
    tenant.create(SERVICE_ACCOUNT, ACCOUNT)
    tenant.reaches(app, "ReconcileSucceeded")


def test_canceling_kills_kapp_which_held_up_no_other_app(tenant, controller):
    app = tenant.app(ENDLESS, name="endless")
    tenant.succeeds(tenant.app())
    status = tenant.status_when(app, waiting)
    assert condition_of(status) == "Reconciling" and status["deploy"]["finished"] is False
    (pid,) = controller.descendants("--app=endless.app")

    tenant.change(app, canceled=True)
    status = tenant.status_when(app, lambda s: s["friendlyDescription"] == "Canceled/paused")
    assert status["conditions"][0]["message"] == "Deploying: Process was canceled"
    assert (status["deploy"]["exitCode"], status["deploy"]["finished"]) == (-1, True)
    assert not is_running(pid)

    tenant.delete(app)
    status = tenant.reaches(app, "DeleteFailed")
    assert status["friendlyDescription"] == "Delete failed: Deleting: Already canceled"
    tenant.change(app, canceled=False)
    tenant.goes(app)
    assert not tenant.names(Kind("batch/v1", "Job"))


def test_deleting_an_app_does_not_wait_for_its_deploy(tenant):
    jobs = Kind("batch/v1", "Job")
    app = tenant.app(ENDLESS)
    eventually(lambda: tenant.names(jobs))
    tenant.delete(app)
    tenant.goes(app)
    assert not tenant.names(jobs)


def test_a_paused_app_deploys_nothing_until_it_is_resumed(tenant):
    app = tenant.app(config_map(state="original"))
    before = tenant.succeeds(app)

    tenant.change(app, paused=True, fetch=[inline(config_map(state="new"))])
    status = tenant.status_when(app, bool)
    assert status == before | {"observedGeneration": 2, "friendlyDescription": "Canceled/paused"}
    assert tenant.data() == {"state": "original"}

    tenant.change(app, paused=False)
    tenant.succeeds(app)
    assert tenant.data() == {"state": "new"}


def test_the_default_namespace_moves_the_objects_and_not_the_record(new_tenant):
    home, away = new_tenant(), new_tenant()
    away.admit(home)
    home.succeeds(home.app(defaultNamespace=away.namespace))
    assert home.names(CONFIG_MAP) & {"made", "app.app"} == {"app.app"}
    assert away.names(CONFIG_MAP) & {"made", "app.app"} == {"made"}


def kubeconfig_of(plane, tenant, **user):
    token = token_of(tenant.client, tenant.key(ACCOUNT))
    ca = base64.b64encode(plane.ca_file.read_bytes()).decode()
    return yaml.safe_dump(
        {
            "clusters": [
                {"name": "c", "cluster": {"server": plane.url, "certificate-authority-data": ca}}
            ],
            "users": [{"name": "u", "user": user or {"token": token}}],
            "contexts": [{"name": "x", "context": {"cluster": "c", "user": "u"}}],
            "current-context": "x",
        }
    )


def test_with_a_kubeconfig_each_namespace_falls_back_on_the_next(new_tenant, carvel_plane):
    home, record, default = new_tenant(), new_tenant().namespace, new_tenant().namespace
    home.make_cluster_admin()
    home.secret("access", {"value": kubeconfig_of(carvel_plane, home)})
    cases = [(c, d) for c in (None, record) for d in (None, default)]
    apps = [
        home.app(
            config_map(f"{home.namespace}-{index}"),
            name=f"{home.namespace}-{index}",
            serviceAccountName=None,
            defaultNamespace=d,
            cluster={"kubeconfigSecretRef": {"name": "access"}, "namespace": c},
        )
        for index, (c, d) in enumerate(cases)
    ]
    for app in apps:
        home.succeeds(app)

    where = {obj.name: obj.namespace for obj in home.client.list(CONFIG_MAP)}
    assert [(where[app.name], where[f"{app.name}.app"]) for app in apps] == [
        ("default", "default"),
        (default, "default"),
        (record, record),
        (default, record),
    ]


def test_a_kubeconfig_with_exec_is_refused_by_name(tenant, carvel_plane):
    plugin = {"apiVersion": "client.authentication.k8s.io/v1", "command": "true"}
    tenant.secret("access", {"value": kubeconfig_of(carvel_plane, tenant, exec=plugin)})
    app = tenant.app(serviceAccountName=None, cluster={"kubeconfigSecretRef": {"name": "access"}})
    status = tenant.fails(app)
    assert status["usefulErrorMessage"].startswith("Preparing kapp: ")
    assert "exec" in status["usefulErrorMessage"]


def test_a_record_under_the_old_name_is_taken_over(tenant):
    record = {"labelKey": "kapp.k14s.io/app", "labelValue": "1234"}
    labels = {"labels": {"kapp.k14s.io/is-app": ""}}
    tenant.create(CONFIG_MAP, "app-ctrl", labels, data={"spec": json.dumps(record)})
    tenant.succeeds(tenant.app())
    assert tenant.names(CONFIG_MAP) & {"app-ctrl", "app.app"} == {"app.app"}
    assert tenant.get(CONFIG_MAP, "made").labels["kapp.k14s.io/app"] == "1234"


BAD_SPECS = {
    "Expected at least one fetch option": {"fetch": []},
    "Unsupported way to fetch templates": {"fetch": [{}]},
    "Invalid path: ../out": {"template": [{"ytt": {"paths": ["../out"]}}]},
    "Expected at least one template option": {"template": []},
    "Unsupported way to template": {"template": [{"kustomize": {}}]},
    "Expected exactly one deploy option": {"deploy": []},
    "Unsupported way to deploy": {"deploy": [{}]},
    "Unexpected flag '--kubeconfig' specified": {"deploy": kapp("--kubeconfig=x")},
    "Expected flag '--wait' to be in '--name=val' format": {"deploy": kapp("--wait")},
    "kapp.intoNs": {"deploy": kapp(intoNs="--yes")},
    "Expected service account or cluster specified": {"serviceAccountName": None},
    "Invalid syncPeriod: 'often' is not a duration": {"syncPeriod": "often"},
}


@pytest.mark.parametrize("words", BAD_SPECS)
def test_a_bad_spec_becomes_a_status_that_names_the_fault(tenant, words):
    status = tenant.fails(tenant.app(**BAD_SPECS[words]))
    assert words in status["usefulErrorMessage"]
    assert status["conditions"][0]["message"] == status["usefulErrorMessage"]
    assert tenant.find(CONFIG_MAP, "made") is None


def test_metrics_count_an_apps_runs_and_go_with_it(tenant, controller):
    app = tenant.app()
    tenant.succeeds(app)
    labels = {"controller": "App", "namespace": tenant.namespace, "name": "app"}
    counts = {"attempt": 1, "success": 1, "failure": 0, "delete_attempt": 0, "delete_failed": 0}
    expected = {f"kappctrl_app_reconcile_{what}_total": n for what, n in counts.items()}
    assert expected.items() <= controller.metrics(**labels).items()
    times = controller.metrics(**labels, firstReconcile="true")
    stages = [
        times[f"kappctrl_reconcile_{s}_time_seconds"] for s in ("fetch", "template", "deploy")
    ]
    assert min(stages) > 0 and sum(stages) < times["kappctrl_reconcile_time_seconds"]
    assert not controller.metrics(**labels, firstReconcile="false")
    for name in ("app", "config"):
        assert "controller_runtime_reconcile_total" in controller.metrics(controller=name)

    tenant.change(app, fetch=[])
    tenant.fails(app)
    assert controller.metrics(**labels)["kappctrl_app_reconcile_failure_total"] >= 1
    assert "kappctrl_reconcile_time_seconds" in controller.metrics(**labels, firstReconcile="false")

    tenant.change(app, noopDelete=True)
    tenant.delete(app)
    eventually(lambda: not controller.metrics(**labels))
