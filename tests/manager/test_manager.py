"""Start and stop order, health, and signals."""

import signal
import subprocess
import sys
import threading

import pytest
from http_support import get

from kubeloop import Client, Controller, Kind, Manager, Stop
from kubeloop.informers import InformerFactory, SyncTimeout
from kubeloop.machinery import KubeloopError, Runnable, Stopped
from kubeloop.testing import eventually, running


class Calls(Runnable):
    def __init__(self, function):
        self.function = function

    def run(self, stop):
        self.function(stop)


class Reconciles(Controller):
    def __init__(self, function):
        super().__init__("reconciles")
        self.function, self.requests = function, []
        self.enqueue("key")

    def reconcile(self, request):
        self.requests.append(request)
        self.function(request)


def probe(manager, path):
    address = eventually(lambda: manager.addresses.get("health"))
    response = get(address, path)
    return response.status, response.text


def test_runnables_start_after_the_caches_and_stop_before_them(config_maps, in_background):
    manager, seen = Manager(config_maps.client, health_address="127.0.0.1:0"), []
    informer = manager.informers.get(config_maps.kind, namespace=config_maps.namespace)

    def work(stop):
        seen.append(informer.has_synced())
        stop.wait()
        config_maps.create("parting")  # the grace period covers its client calls
        seen.append((informer.status().state != "stopped", probe(manager, "/healthz")))

    manager.add(Calls(work))
    run = in_background(manager.run)
    eventually(lambda: seen)
    assert manager.is_leader
    run.stop.set(), run.result(30)
    assert seen == [True, (True, (200, "ok"))]
    assert (informer.status().state, manager.is_leader) == ("stopped", False)
    with pytest.raises(RuntimeError, match="runs only once"):
        manager.run()


def test_a_runnable_can_be_added_while_running_and_may_finish_early(kube_client, in_background):
    manager, ran = Manager(kube_client), []
    run = in_background(manager.run)
    for count in (1, 2):
        manager.add(Calls(ran.append))
        eventually(lambda count=count: len(ran) == count)
    assert not run.done()


def test_a_failing_runnable_stops_the_others_and_is_raised(kube_client):
    manager, stopped, outer = Manager(kube_client), [], Stop()
    manager.add(Calls(lambda stop: stopped.append(stop.wait())))
    manager.add(Calls(lambda stop: 1 / 0))
    with pytest.raises(ZeroDivisionError):
        manager.run(outer)
    assert (stopped, outer.is_set()) == ([True], False)


def test_a_cache_that_cannot_be_filled_fails_readiness_and_then_the_run(
    kube_client, in_background, monkeypatch
):
    monkeypatch.setattr("kubeloop.manager.manager._PATIENCE_WITH_FAILURE", 3)
    manager, ran = Manager(kube_client, health_address="127.0.0.1:0"), []
    manager.informers.get(Kind("example.com/v1", "Missing"))
    manager.add(Calls(ran.append))
    run = in_background(manager.run)
    run.may_fail = True
    eventually(lambda: "no kind Missing" in probe(manager, "/readyz/informers")[1])
    assert probe(manager, "/healthz")[0] == 200
    with pytest.raises(SyncTimeout, match=r"example.com/v1 Missing.*install its CRD"):
        run.result(30)
    assert ran == []


def test_a_cache_that_is_merely_slow_gets_longer(config_maps, in_background, monkeypatch):
    monkeypatch.setattr("kubeloop.manager.manager._PATIENCE_WITH_FAILURE", 0)
    config_maps.create("a")
    manager, listing, release = Manager(config_maps.client), Stop(), Stop()
    manager.informers.get(
        config_maps.kind, transform=lambda obj: listing.set() or (release.wait() and None)
    )
    in_background(manager.run)
    assert listing.wait(30)
    release.set()
    eventually(lambda: manager.is_leader)


def test_a_cache_that_stays_slow_is_reported_with_the_whole_wait(
    control_plane, fault_proxy, monkeypatch
):
    monkeypatch.setattr("kubeloop.manager.manager._PATIENCE_WITH_FAILURE", 0.2)
    monkeypatch.setattr("kubeloop.manager.manager.SYNC_TIMEOUT", 0.5)
    fault_proxy.black_hole(new=True)
    manager = Manager(Client.connect(control_plane.kubeconfig_for(server=fault_proxy.url)))
    manager.informers.get(Kind("v1", "Namespace"))
    with pytest.raises(SyncTimeout, match=r"after 0\.5s: .* is still listing"):
        manager.run()


def test_the_end_of_the_grace_period_interrupts_a_blocked_call(
    control_plane, fault_proxy, in_background
):
    fault_proxy.black_hole(new=True)
    client, errors = Client.connect(control_plane.kubeconfig_for(server=fault_proxy.url)), []

    def blocked(request):
        try:
            client.list(Kind("v1", "Pod"))
        except Exception as error:
            errors.append(type(error))

    manager = Manager(client, grace_period=0.05)
    manager.add(Reconciles(blocked))
    run = in_background(manager.run)
    eventually(lambda: fault_proxy.accepted)
    run.stop.set(), run.result(30)
    assert errors == [Stopped]


def test_work_that_ignores_its_stop_is_named_and_cannot_hold_up_the_exit(
    kube_client, in_background, caplog
):
    release, manager = Stop(), Manager(kube_client, grace_period=0)

    def obstinate(request):
        release.wait()

    manager.add(controller := Reconciles(obstinate))
    run = in_background(manager.run)
    run.may_fail = True
    eventually(lambda: controller.requests)
    run.stop.set()
    try:
        with pytest.raises(KubeloopError, match="gave up waiting for reconciles"):
            run.result(30)
        eventually(lambda: "in obstinate" in caplog.text)
    finally:
        release.set()


def test_an_outage_fails_readiness_and_a_reconnect_does_not(
    config_maps, control_plane, fault_proxy, in_background
):
    client = Client.connect(control_plane.kubeconfig_for(server=fault_proxy.url))
    informers = InformerFactory(client, max_backoff=0.1)
    manager = Manager(informers=informers, health_address="127.0.0.1:0", stale_after=0)
    informer = informers.get(config_maps.kind, namespace=config_maps.namespace)
    in_background(manager.run)
    eventually(lambda: informer.status().state == "watching" and manager.is_leader)

    config_maps.create("a")
    eventually(informer.lister.keys)
    fault_proxy.reset()
    assert {probe(manager, "/readyz")[0] for _ in range(10)} == {200}

    fault_proxy.partition()
    eventually(lambda: probe(manager, "/readyz")[0] == 500)
    assert "v1 ConfigMap" in probe(manager, "/readyz/informers")[1]
    assert probe(manager, "/healthz")[0] == 200
    fault_proxy.heal()
    eventually(lambda: probe(manager, "/readyz")[0] == 200)


def test_an_informer_that_is_not_essential_holds_up_neither_start_nor_readiness(control_plane):
    manager = Manager(control_plane.client(), sync_timeout=30, stale_after=0)
    absent = manager.informers.get(Kind("absent.test/v1", "Absent"), essential=False)

    def is_ready():
        return not any(manager.status()["readyz"].values())

    with running(manager):
        eventually(lambda: absent.status().state == "failing")
        assert is_ready()
        with manager.informers.get(absent.kind):
            assert not is_ready()
        assert is_ready()


def test_a_dead_library_thread_fails_liveness(config_maps, in_background):
    manager = Manager(config_maps.client, health_address="127.0.0.1:0")
    informer = manager.informers.get(config_maps.kind, namespace=config_maps.namespace)
    informer.add_handler(on_add=lambda obj: sys.exit(3), name="quitter")
    in_background(manager.run)
    assert probe(manager, "/healthz")[0] == 200
    config_maps.create("a")
    eventually(lambda: probe(manager, "/healthz")[0] == 500)
    assert "handler-quitter died of SystemExit(3)" in probe(manager, "/healthz/threads")[1]


def test_two_controllers_cannot_share_a_name_and_so_a_field_manager(kube_client):
    manager = Manager(kube_client)
    manager.add(Reconciles(print))
    with pytest.raises(ValueError, match="has a runnable named reconciles already"):
        manager.add(Reconciles(print))


def test_informers_on_another_client_are_refused(kube_client, control_plane):
    with pytest.raises(ValueError, match="made with another client"):
        Manager(kube_client, informers=InformerFactory(control_plane.client()))


def test_an_election_needs_the_name_of_a_lease(kube_client):
    with pytest.raises(TypeError, match="the name of a Lease"):
        Manager(kube_client, leader_election=True)


def test_logs_and_signals_can_be_had_without_a_client():
    script = (
        "import sys; from kubeloop.manager import configure_logging, stop_on_signals\n"
        "sys.exit('kubeloop.client' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-P", "-c", script]).returncode == 0


def test_signal_handlers_are_put_back(kube_client):
    assert threading.current_thread() is threading.main_thread()
    before, manager = signal.getsignal(signal.SIGTERM), Manager(kube_client)
    manager.add(
        Calls(lambda stop: signal.pthread_kill(threading.main_thread().ident, signal.SIGTERM))
    )
    manager.run()
    assert signal.getsignal(signal.SIGTERM) == before


PROGRAM = """
import sys, time
from kubeloop import Controller, Kind, Manager

class Slow(Controller):
    def reconcile(self, request):
        print("working", flush=True)
        while manager.status()["state"] != "stopping":
            time.sleep(0.01)
        print("stopping", flush=True)
        print("finished" + sys.stdin.readline().strip(), flush=True)

manager = Manager()
slow = Slow("slow")
slow.watch(manager.informers.get(Kind("v1", "Namespace")))
manager.add(slow)
manager.run()
"""


@pytest.mark.parametrize(("signals", "code", "said"), [(1, 0, "finished\n"), (2, 1, "")])
def test_one_signal_lets_work_finish_and_a_second_exits_at_once(control_plane, signals, code, said):
    with subprocess.Popen(
        [sys.executable, "-c", PROGRAM],
        env=control_plane.environment(),
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    ) as process:
        try:
            assert process.stdout.readline() == "working\n"
            process.terminate()
            assert process.stdout.readline() == "stopping\n"
            if signals == 2:
                process.terminate()
                process.wait(30)
            assert (process.communicate("\n", 30)[0], process.returncode) == (said, code)
        finally:
            process.kill()
