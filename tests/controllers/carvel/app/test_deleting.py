"""What goes with an App, and what holds it back."""

import contextlib
import types

import pytest
from builders import manifest
from carvel_support.programs import PATIENCE
from carvel_support.samples import config_map, kapp
from carvel_support.tenant import ACCOUNT, RBAC, Tenant

from kubeloop import Key, Kind
from kubeloop.client import NotFound
from kubeloop.controllers.carvel.kinds import APP, CONFIG_MAP, NAMESPACE, SERVICE_ACCOUNT
from kubeloop.testing import eventually

HELD = {"finalizers": ["example.com/hold"]}


def release(tenant, name):
    tenant.client.patch(CONFIG_MAP, tenant.key(name), {"metadata": {"finalizers": None}})


def remove_account(tenant):
    tenant.delete(tenant.get(SERVICE_ACCOUNT, ACCOUNT))


def remove_namespace(tenant):
    return tenant.client.delete(NAMESPACE, Key("", tenant.namespace))


def lacks_its_account(status):
    return "Getting service account" in status.get("usefulErrorMessage", "")


@pytest.fixture(scope="module", autouse=True)
def doomed(controller, admin):
    """Three Apps whose namespaces are being deleted. That takes seconds, so it begins first."""
    local, wide, spread, other = (Tenant(admin) for _ in range(4))
    wide.make_cluster_admin()
    other.admit(spread)
    held = config_map("held", {"namespace": other.namespace, **HELD})
    apps = {
        local: local.app(),
        wide: wide.app(manifest(Kind(RBAC, "ClusterRole"), wide.namespace)),
        spread: spread.app(held, deploy=kapp(delete=["--wait-timeout=2s"])),
    }
    for tenant, app in apps.items():
        tenant.succeeds(app)
    spread.delete(apps[spread])
    eventually(lambda: other.get(CONFIG_MAP, "held").deletion_timestamp, timeout=PATIENCE)
    for tenant in (local, wide):
        remove_account(tenant)
    namespaces = {tenant: remove_namespace(tenant) for tenant in apps}
    return types.SimpleNamespace(
        local=local, wide=wide, spread=spread, other=other, apps=apps, namespaces=namespaces
    )


def test_even_a_paused_app_takes_its_objects_and_records_with_it(tenant):
    app = tenant.app()
    tenant.succeeds(app)
    tenant.change(app, paused=True)
    tenant.delete(app)
    tenant.goes(app)
    assert tenant.names(CONFIG_MAP) <= {"kube-root-ca.crt"}


def test_noop_delete_needs_no_account_and_leaves_everything(tenant):
    app = tenant.app(noopDelete=True)
    tenant.succeeds(app)
    remove_account(tenant)
    tenant.delete(app)
    tenant.goes(app)
    assert tenant.names(CONFIG_MAP) >= {"made", "app.app"}


def test_an_app_that_never_reached_deploy_has_no_finalizer(tenant):
    app = tenant.app(template=[])
    tenant.fails(app)
    assert tenant.delete(app) is None


def test_an_app_whose_record_was_removed_goes_at_once(tenant):
    app = tenant.app()
    tenant.succeeds(app)
    tenant.delete(tenant.get(CONFIG_MAP, "app.app"))
    tenant.delete(app)
    tenant.goes(app)


def test_another_finalizer_is_left_alone(tenant):
    app = tenant.app(metadata=HELD)
    tenant.succeeds(app)
    tenant.delete(app)
    eventually(lambda: tenant.get(APP, "app")["metadata"]["finalizers"] == HELD["finalizers"])
    assert tenant.find(CONFIG_MAP, "made") is None


def test_a_deletion_shows_its_progress_and_noop_delete_ends_its_wait(tenant):
    app = tenant.app(config_map("held", HELD))
    tenant.succeeds(app)
    tenant.delete(app)
    status = tenant.status_when(app, lambda s: "1 delete" in s["deploy"].get("stdout", ""))
    assert status["conditions"] == [{"type": "Deleting", "status": "True"}]
    assert status["friendlyDescription"] == "Deleting"
    assert status["deploy"]["finished"] is False
    assert status["deploy"]["kapp"]["associatedResources"]["namespaces"] == [tenant.namespace]

    tenant.change(app, noopDelete=True)
    tenant.goes(app)


def test_a_failed_deletion_is_reported_and_tried_again(tenant, controller):
    app = tenant.app(config_map("held", HELD), deploy=kapp(delete=["--wait-timeout=200ms"]))
    tenant.succeeds(app)
    tenant.delete(app)
    status = tenant.reaches(app, "DeleteFailed")
    assert status["friendlyDescription"].startswith("Delete failed: Deleting: Error (see")
    assert "Timed out waiting" in status["usefulErrorMessage"]
    counts = controller.metrics(namespace=tenant.namespace)
    assert counts["kappctrl_app_reconcile_delete_failed_total"] >= 1

    release(tenant, "held")
    tenant.goes(app)


def test_an_app_waits_until_every_namespace_that_it_used_is_going(doomed):
    tenant = doomed.spread
    app = doomed.apps[tenant]
    failures = tenant.status_when(app, lacks_its_account)["consecutiveReconcileFailures"]
    release(doomed.other, "held")
    # A change brings the next attempt forward.
    tenant.change(app, syncPeriod="2h")
    tenant.status_when(app, lambda status: status["consecutiveReconcileFailures"] > failures)

    remove_namespace(doomed.other)
    with contextlib.suppress(NotFound):
        tenant.change(app, syncPeriod="3h")
    tenant.goes(app)


def test_an_app_with_a_cluster_scoped_object_holds_its_namespace(doomed):
    tenant = doomed.wide
    app = doomed.apps[tenant]
    status = tenant.status_when(app, lambda s: s.get("consecutiveReconcileFailures", 0) > 1)
    assert lacks_its_account(status)
    namespace = doomed.namespaces[tenant]
    assert tenant.client.get(NAMESPACE, namespace.key).at("status", "phase") == "Terminating"

    tenant.change(app, noopDelete=True)
    tenant.goes(app)
    # The namespace controller is backing off by now, and a change wakes it.
    with contextlib.suppress(NotFound):
        tenant.client.patch(NAMESPACE, namespace.key, {"metadata": {"labels": {"look": "again"}}})
    tenant.goes(namespace)


def test_an_app_within_one_namespace_lets_that_namespace_go(doomed):
    doomed.local.goes(doomed.namespaces[doomed.local])
