"""The timer, the status writer and the reference cache, each by itself."""

from datetime import UTC, datetime

import pytest

from kubeloop import Object
from kubeloop.client import NotFound
from kubeloop.controllers.carvel import timer
from kubeloop.controllers.carvel.kinds import APP, SECRET
from kubeloop.controllers.carvel.references import names_and_versions
from kubeloop.controllers.carvel.status import Status
from kubeloop.informers import InformerFactory

NOON = datetime(2030, 1, 1, 12, tzinfo=UTC).timestamp()


def status(condition="ReconcileSucceeded", **fields):
    return {
        "observedGeneration": 1,
        "conditions": [{"type": condition, "status": "True"}],
        "fetch": {"updatedAt": "2030-01-01T11:00:00Z"},
        "deploy": {"updatedAt": "2030-01-01T11:59:50Z"},
        **fields,
    }


@pytest.mark.parametrize(
    ("given", "wait"),
    [
        (status(), 50),
        (status(deploy={}), 0),
        (status(deploy={}, fetch={}), 0),
        (status(deploy={}, inspect={"updatedAt": "2030-01-01T12:00:00Z"}), 0),
        (status(observedGeneration=0), 0),
        (status("Reconciling"), 0),
        (status("ReconcileFailed", consecutiveReconcileFailures=4), 6),
    ],
)
def test_an_object_is_due_a_period_after_its_newest_stage(given, wait):
    obj = Object({"metadata": {"generation": 1}, "status": given})
    assert timer.until_due(obj, 60, now=NOON) == wait


def test_failures_back_off_exactly_and_up_to_the_sync_period():
    failed = [status("ReconcileFailed", consecutiveReconcileFailures=n) for n in (1, 2, 5, 6, 5000)]
    assert [timer.period(it, 60) for it in failed] == [2, 4, 32, 60, 60]
    assert timer.jitter(failed[0]) == 0
    jitters = {timer.jitter(status()) for _ in range(20)}
    assert len(jitters) > 1 and all(0 <= it <= 5 for it in jitters)


@pytest.fixture
def paused(tenant):
    """An App that the controller has finished with."""
    app = tenant.app(paused=True)
    tenant.status_when(app, bool)
    return tenant.get(APP, app.name)


def test_a_status_outlives_a_conflict_and_is_cut_to_fit(tenant, paused):
    writer = Status(tenant.client, paused)
    tenant.client.patch(APP, paused.key, {"metadata": {"labels": {"a": "b"}}})
    writer.mark("ReconcileFailed", "short", useful="first " + "x" * 3_000_000 + " last")
    writer.write()
    stored = tenant.get(APP, paused.name)
    useful = stored["status"]["usefulErrorMessage"]
    assert useful.startswith("first") and useful.endswith("last") and "left out" in useful
    assert stored.labels == {"a": "b"}


def test_a_status_is_not_written_to_a_later_object_of_that_name(tenant, paused):
    writer = Status(tenant.client, paused)
    tenant.delete(paused)
    tenant.app(paused=True)
    writer.mark("ReconcileSucceeded")
    with pytest.raises(NotFound):
        writer.write()
    assert not tenant.get(APP, paused.name).at("status", "conditions")


def test_the_cache_of_secrets_holds_neither_data_nor_annotations(tenant):
    copy = {"annotations": {"kubectl.kubernetes.io/last-applied-configuration": "hunter2"}}
    tenant.create(SECRET, "secret", copy, stringData={"password": "hunter2"})
    with InformerFactory(tenant.client) as informers:
        secrets = names_and_versions(informers, SECRET, namespace=tenant.namespace)
        secrets.wait_for_sync()
        cached = secrets.lister.get(tenant.key("secret"))
    assert set(cached) == {"apiVersion", "kind", "metadata"}
    assert set(cached["metadata"]) == {"namespace", "name", "uid", "resourceVersion"}
