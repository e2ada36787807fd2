"""The probes, /metrics, and the server behind them."""

import re
import socket
import threading
import time
from contextlib import ExitStack
from pathlib import Path

import pytest
from http_support import get
from prometheus_client import REGISTRY, CollectorRegistry, Counter
from prometheus_client.openmetrics import parser as open_metrics
from prometheus_client.parser import text_string_to_metric_families

from kubeloop import Client, Controller, Kind, Manager
from kubeloop.client import ConfigError
from kubeloop.machinery import KubeloopError
from kubeloop.manager import LeaderElection
from kubeloop.testing import eventually

ANY_PORT = "127.0.0.1:0"
NAMESPACE = Kind("v1", "Namespace")


def answer(manager, path):
    response = get(manager.addresses["health"], path)
    return response.status, response.text


def scrape(manager):
    return get(manager.addresses["metrics"], "/metrics").text


def add_controller(manager, name):
    class Idle(Controller):
        def reconcile(self, request):
            pass

    controller = Idle(name)
    controller.watch(manager.informers.get(NAMESPACE, field_selector="metadata.name=default"))
    manager.add(controller)
    return f'controller_runtime_reconcile_total{{controller="{name}",result="success"}} 1.0'


@pytest.fixture
def new_manager(control_plane):
    def new_manager(kubeconfig=control_plane.kubeconfig, **options):
        return Manager(Client.connect(kubeconfig, registry=CollectorRegistry()), **options)

    return new_manager


@pytest.mark.parametrize("off", [None, "", "0"])
def test_no_port_is_opened_unless_it_is_named(running, new_manager, monkeypatch, off):
    listeners = []
    monkeypatch.setattr(socket.socket, "listen", lambda listener, *_: listeners.append(listener))
    options = dict.fromkeys(["metrics_address", "health_address", "debug_address"], off)
    with running(new_manager(**options)) as manager:
        assert not manager.addresses and not listeners


def test_probes_answer_in_the_format_of_kubernetes(running, new_manager):
    with running(new_manager(health_address=ANY_PORT)) as manager:
        assert answer(manager, "/healthz") == answer(manager, "/readyz/") == (200, "ok")
        assert answer(manager, "/healthz?verbose") == (200, "[+]threads ok\nhealthz check passed\n")

        manager.add_health_check("disk", lambda: False)
        manager.add_health_check("sums", lambda: 1 / 0)
        assert answer(manager, "/healthz") == (
            500,
            "[+]threads ok\n[-]disk failed: reason withheld\n[-]sums failed: reason withheld\n"
            "healthz check failed\n",
        )
        assert answer(manager, "/readyz") == (200, "ok")
        assert answer(manager, "/healthz?exclude=disk")[0] == 500
        assert answer(manager, "/healthz?exclude=disk&exclude=sums") == (200, "ok")
        assert answer(manager, "/healthz/threads") == (200, "ok")
        assert answer(manager, "/healthz/sums") == (
            500,
            "internal server error: ZeroDivisionError: division by zero\n",
        )
        assert answer(manager, "/healthz/unknown")[0] == 404
        head = get(manager.addresses["health"], "/healthz", "HEAD")
        assert (head.status, head.text) == (500, "")


@pytest.mark.parametrize(("name", "check"), [("threads", bool), ("a/b", bool), ("fine", True)])
def test_a_check_needs_a_new_one_word_name_and_a_function(new_manager, name, check):
    with pytest.raises(ValueError, match="check"):
        new_manager().add_health_check(name, check)


def test_an_outage_fails_readiness_and_never_liveness(
    running, new_manager, control_plane, fault_proxy
):
    kubeconfig = control_plane.kubeconfig_for(server=fault_proxy.url)
    manager = new_manager(kubeconfig, health_address=ANY_PORT, stale_after=0.1)
    manager.informers.get(NAMESPACE)
    with running(manager):
        assert answer(manager, "/readyz") == (200, "ok")
        fault_proxy.partition()
        eventually(lambda: "Namespace has been failing" in answer(manager, "/readyz/informers")[1])
        assert answer(manager, "/healthz") == (200, "ok")
        fault_proxy.heal()
        eventually(lambda: answer(manager, "/readyz") == (200, "ok"))


def test_stuck_checks_and_idle_clients_hold_up_neither_others_nor_the_stop(running, new_manager):
    entered, release = threading.Semaphore(0), threading.Event()
    manager = new_manager(health_address=ANY_PORT)
    with ExitStack() as stack:
        stack.callback(release.set)
        with running(manager):
            manager.add_ready_check("stuck", lambda: (entered.release(), release.wait()))
            host, port = manager.addresses["health"].split(":")
            for request in [b"", b"nonsense\r\n\r\n", *[b"GET /readyz HTTP/1.0\r\n\r\n"] * 20]:
                stack.enter_context(socket.create_connection((host, port))).sendall(request)
            assert all(entered.acquire(timeout=30) for _ in range(20))
            assert answer(manager, "/healthz") == (200, "ok")
            began = time.monotonic()
        assert time.monotonic() - began < 9


def test_metrics_come_in_either_format_and_all_are_documented(
    running, control_plane, kube_namespace
):
    manager = Manager(
        control_plane.client(registry=CollectorRegistry(), qps=1000),
        leader_election=LeaderElection("sites", namespace=kube_namespace),
        metrics_address=ANY_PORT,
    )
    reconciled = add_controller(manager, "sites")
    with running(manager):
        eventually(lambda: reconciled in scrape(manager))
        text = get(manager.addresses["metrics"], "/metrics")
        accept = "application/openmetrics-text;version=1.0.0"
        other = get(manager.addresses["metrics"], "/metrics", Accept=accept)

    assert text.headers["Content-Type"].startswith("text/plain")
    assert other.headers["Content-Type"].startswith("application/openmetrics-text")
    families = list(text_string_to_metric_families(text.text))
    assert {f.name for f in open_metrics.text_string_to_metric_families(other.text)} == {
        f.name for f in families
    }
    served = {(f.name + "_total" * (f.type == "counter"), f.type) for f in families}
    manual = (Path(__file__).parents[2] / "docs" / "operating.md").read_text()
    documented = set(re.findall(r"^\| `(\w+)` \| (counter|gauge|histogram) ", manual, re.MULTILINE))
    assert served == documented - {("rest_client_request_retries_total", "counter")}


def test_two_managers_each_serve_their_own_registry(running, control_plane):
    registries = [CollectorRegistry(), CollectorRegistry()]
    Counter("mine", "A user's own metric.", registry=registries[0]).inc()
    one, two = (
        Manager(control_plane.client(), metrics_address=ANY_PORT, registry=r) for r in registries
    )
    first, second = add_controller(one, "first"), add_controller(two, "second")
    with running(one), running(two):
        eventually(lambda: first in scrape(one) and second in scrape(two))
        assert "mine_total 1.0" in scrape(one) and "rest_client_requests_total" in scrape(one)
        assert "second" not in re.findall(r'controller="(\w+)"', scrape(one))
        assert "mine_total" not in scrape(two)
        assert (
            REGISTRY.get_sample_value("workqueue_depth", {"name": "first", "controller": "first"})
            is None
        )


def test_two_managers_can_share_the_default_registry(running, control_plane):
    one, two = (Manager(control_plane.client(), metrics_address=ANY_PORT) for _ in range(2))
    lines = [add_controller(one, "shared-one"), add_controller(two, "shared-two")]
    with running(one), running(two):
        eventually(lambda: all(line in scrape(one) for line in lines))
        series = [x.rpartition(" ")[0] for x in scrape(two).splitlines() if x[0] != "#"]
    assert len(series) == len(set(series))


def test_equal_addresses_share_a_port_and_others_serve_only_their_own(running, new_manager):
    options = {"metrics_address": ANY_PORT, "health_address": ANY_PORT}
    with running(new_manager(**options, debug_address="localhost:0")) as manager:
        shared, private = manager.addresses["metrics"], manager.addresses["debug"]
        assert manager.addresses["health"] == shared
        paths = ["/metrics", "/healthz", "/debug"]
        assert [get(shared, path).status for path in paths] == [200, 200, 404]
        assert [get(private, path).status for path in paths] == [404, 404, 200]


def test_a_failing_collector_costs_one_scrape(running, new_manager, caplog):
    class Broken:
        def collect(self):
            raise RuntimeError("out of order")

    registry = CollectorRegistry()
    registry.register(broken := Broken())
    with running(new_manager(metrics_address=ANY_PORT, registry=registry)) as manager:
        assert get(manager.addresses["metrics"], "/metrics").status == 500
        registry.unregister(broken)
        assert "kubeloop_events_queued" in scrape(manager)
    assert "out of order" in caplog.text


def test_a_port_in_use_is_one_clear_error_and_a_stop_frees_it(running, new_manager):
    with running(new_manager(health_address=ANY_PORT)) as first:
        address = first.addresses["health"]
        assert answer(first, "/healthz") == (200, "ok")
        second = new_manager(metrics_address=ANY_PORT, health_address=address)
        with pytest.raises(
            KubeloopError, match=f"cannot serve health on {address}: the port is in"
        ):
            second.run()
    with running(new_manager(health_address=address)) as third:
        assert answer(third, "/healthz") == (200, "ok")


@pytest.mark.parametrize(
    "address", ["8080", 8080, "localhost", ":http", ":65536", ":-1", "::1", "http://localhost:80"]
)
def test_a_bad_address_is_refused_at_construction(new_manager, address):
    with pytest.raises(ConfigError, match=r"the metrics address .* must be host:port or :port"):
        new_manager(metrics_address=address)


def test_the_debug_page_is_never_made_public_by_sharing_a_port(new_manager):
    with pytest.raises(ConfigError, match="alone, so it cannot share port 8080 with metrics"):
        new_manager(metrics_address=":8080", debug_address=":8080")
