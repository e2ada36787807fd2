import threading

from builders import manifest

from kubeloop import Client, Stop
from kubeloop.controllers.kyverno.webhook_cleaner import MUTATING, Configuration, WebhookCleaner
from kubeloop.testing import eventually


def configuration(client, name, **metadata):
    client.create(manifest(MUTATING, name, metadata))
    return Configuration(MUTATING, name)


def names(client):
    return {found.name for found in client.list(MUTATING)}


def run_beside(cleaner, meanwhile):
    reports, stop = [], Stop()
    thread = threading.Thread(target=lambda: reports.append(cleaner.run_until_idle(stop)))
    thread.start()
    try:
        meanwhile()
        thread.join(30)
    finally:
        stop.set()
        thread.join()
    return reports[0]


def test_an_outage_is_retried(control_plane, fault_proxy, kube_client, kube_namespace, caplog):
    doomed = configuration(kube_client, kube_namespace)
    fault_proxy.partition()

    def heal():
        eventually(lambda: "attempt 1 failed" in caplog.text)
        fault_proxy.heal()

    with Client.connect(control_plane.kubeconfig_for(server=fault_proxy.url)) as client:
        assert run_beside(WebhookCleaner(client, [doomed]), heal).ok
    assert doomed.name not in names(kube_client)


def test_one_that_a_finalizer_keeps_is_not_yet_deleted(kube_client, kube_namespace, caplog):
    doomed = configuration(kube_client, kube_namespace, finalizers=["a.test/hold"])

    def release():
        eventually(lambda: "finalizers are removed: a.test/hold" in caplog.text)
        kube_client.patch(MUTATING, doomed.name, {"metadata": {"finalizers": None}})

    assert run_beside(WebhookCleaner(kube_client, [doomed]), release).ok
    assert doomed.name not in names(kube_client)


def test_no_deletion_starts_after_a_stop(kube_client, kube_namespace):
    doomed = [configuration(kube_client, f"{kube_namespace}-{n}") for n in range(6)]
    stop, both = Stop(), threading.Barrier(2, timeout=30)

    class StopsMidway:
        def delete(self, *args, **options):
            kube_client.delete(*args, **options)
            both.wait()
            stop.set()

    report = WebhookCleaner(StopsMidway(), doomed).run_until_idle(stop)
    spared = {found for found in doomed if found.name in names(kube_client)}
    assert len(spared) == 4
    assert report.stopped
    assert spared <= report.unfinished
    assert WebhookCleaner(kube_client, doomed).run_until_idle().ok
