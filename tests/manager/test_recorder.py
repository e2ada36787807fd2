"""The event recorder, as seen in the cluster and in the metrics."""

import logging
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from prometheus_client import CollectorRegistry

from kubeloop import Client, Kind, Manager, Object
from kubeloop.manager import EventOptions
from kubeloop.testing import eventually

EVENT = Kind("events.k8s.io/v1", "Event")


@pytest.fixture
def registry():
    return CollectorRegistry()


@pytest.fixture
def new_manager(control_plane, registry):
    def new_manager(kubeconfig=control_plane.kubeconfig, **options):
        return Manager(Client.connect(kubeconfig, registry=registry), **options)

    return new_manager


@pytest.fixture
def proxied(control_plane, fault_proxy):
    return control_plane.kubeconfig_for(server=fault_proxy.url)


@pytest.fixture
def thing(kube_namespace):
    def thing(name="web", namespace=kube_namespace):
        metadata = {"namespace": namespace, "name": name}
        return Object({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata})

    return thing


@pytest.fixture
def events(kube_client, kube_namespace):
    return lambda namespace=kube_namespace: list(kube_client.list(EVENT, namespace=namespace))


def count(event):
    return event.get("series", {}).get("count", 1)


def dropped(registry):
    return {
        (sample.labels["type"], sample.labels["reason"]): sample.value
        for family in registry.collect()
        for sample in family.samples
        if sample.name == "kubeloop_events_dropped_total" and sample.value
    }


def test_an_event_says_who_did_what_to_which_object(
    running, new_manager, kube_client, thing, events
):
    web, other = kube_client.create(thing()), thing("other")
    with running(new_manager()) as manager:
        recorder = manager.recorder("example.com/sites")
        recorder.warning(web, "Stuck", "no quota", action="Scale", related=other)
        (event,) = eventually(events)

    assert event.name.startswith("web.")
    assert event["reportingController"] == "example.com/sites"
    said = [event[field] for field in ("type", "reason", "note", "action")]
    assert said == ["Warning", "Stuck", "no quota", "Scale"]
    assert event["regarding"] == {
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "namespace": web.namespace,
        "name": "web",
        "uid": web.uid,
        "resourceVersion": web.resource_version,
    }
    assert event["related"]["name"] == "other"


def test_repeats_from_many_threads_fold_into_one_event(
    running, new_manager, registry, thing, events
):
    with running(new_manager()) as manager, ThreadPoolExecutor(4) as pool:
        recorder = manager.recorder("sites")
        recorder.normal(thing(), "Synced", "done")
        eventually(events)
        list(pool.map(lambda _: recorder.normal(thing(), "Synced", "done"), range(999)))
        eventually(lambda: [count(event) for event in events()] == [1000])

    labels = {"code": "200", "method": "PATCH", "host": manager.client.server.split("//")[1]}
    assert registry.get_sample_value("rest_client_requests_total", labels) < 10


def test_from_the_tenth_note_the_rest_share_one_event(running, new_manager, thing, events):
    with running(new_manager()) as manager:
        for n in range(40):
            manager.recorder("sites").normal(thing(), "Moved", f"step {n}")

    assert {event["note"]: count(event) for event in events()} == {
        **{f"step {n}": 1 for n in range(9)},
        "(combined from similar events): step 9": 31,
    }


def test_chatter_uses_up_neither_warnings_nor_other_objects(
    running, new_manager, registry, thing, events
):
    with running(new_manager()) as manager:
        recorder = manager.recorder("sites")
        for n in range(30):
            recorder.normal(thing(), f"Chatter{n}", "")
        recorder.warning(thing(), "Broken", "")
        recorder.normal(thing("other"), "Quiet", "")
        eventually(lambda: len(events()) == 27)

    assert {"Broken", "Quiet"} <= {event["reason"] for event in events()}
    assert dropped(registry) == {("Normal", "rate_limited"): 5}


def test_an_outage_fills_a_bounded_queue_that_is_written_afterwards(
    running, new_manager, proxied, fault_proxy, registry, thing, events
):
    fault_proxy.partition()
    with running(new_manager(proxied, events=EventOptions(max_queued=5))) as manager:
        recorder = manager.recorder("sites")
        for n in range(50):
            recorder.normal(thing(f"web-{n}"), "Synced", "")
        recorder.normal(thing("web-0"), "Synced", "")  # a repeat needs no room
        recorder.warning(thing(), "Broken", "")
        assert registry.get_sample_value("kubeloop_events_queued", {"type": "Normal"}) == 5
        eventually(lambda: fault_proxy.accepted >= 6)
        assert not events()
        fault_proxy.heal()
        eventually(lambda: len(events()) == 6)

    assert sum(map(count, events())) == 7
    assert dropped(registry) == {("Normal", "queue_full"): 45}


def test_a_black_hole_blocks_neither_recording_nor_the_stop(
    running, new_manager, proxied, fault_proxy, registry, thing, caplog
):
    fault_proxy.black_hole(new=True)
    with running(new_manager(proxied)) as manager:
        manager.recorder("sites").warning(thing(), "Broken", "")
        eventually(lambda: fault_proxy.accepted)
        began = time.monotonic()
        for n in range(99):
            manager.recorder("sites").warning(thing(f"web-{n}"), "Broken", "")

    assert time.monotonic() - began < 9  # one request's timeout is 10 s
    assert dropped(registry) == {("Warning", "stopped"): 100}
    assert "100 Events were not written" in caplog.text


def test_a_write_whose_answer_is_lost_makes_one_event(
    running, new_manager, proxied, fault_proxy, registry, thing, events
):
    with running(new_manager(proxied)) as manager:
        recorder = manager.recorder("sites")
        recorder.normal(thing(), "Connected", "")
        eventually(
            lambda: not registry.get_sample_value("kubeloop_events_queued", {"type": "Normal"})
        )
        fault_proxy.delay(60, only=fault_proxy.connections())
        recorder.normal(thing(), "Synced", "")
        eventually(lambda: len(events()) == 2)
        fault_proxy.reset()
        recorder.normal(thing(), "Synced", "")
        eventually(lambda: sum(map(count, events())) == 3)

    assert {event["reason"]: count(event) for event in events()} == {"Connected": 1, "Synced": 2}


def test_the_stop_flushes_what_waits_and_counts_what_comes_later(
    running, new_manager, registry, thing, events
):
    manager = new_manager()
    recorder = manager.recorder("sites")
    recorder.normal(thing(), "Synced", "")  # before the start
    with running(manager):
        eventually(events)
        recorder.normal(thing(), "Synced", "")  # this one is held back for a second
        recorder.warning(thing(), "Leaving", "")
    recorder.normal(thing(), "Late", "")

    assert {event["reason"]: count(event) for event in events()} == {"Synced": 2, "Leaving": 1}
    assert dropped(registry) == {("Normal", "stopped"): 1}


def test_long_texts_are_cut_to_the_servers_limits(running, new_manager, thing, events):
    with running(new_manager()) as manager:
        recorder = manager.recorder("r" * 100 + ".example.com/" + "r" * 63)
        recorder.normal(thing(), "R" * 200, "\udc80x" + "€" * 2000, action="A" * 200)

    (event,) = events()
    assert event["note"] == "?x" + "€" * 340
    assert (event["reason"], event["action"]) == ("R" * 128, "A" * 128)


def test_notes_that_differ_only_past_the_cut_are_repeats(running, new_manager, thing, events):
    with running(new_manager()) as manager:
        for n in range(3):
            manager.recorder("sites").normal(thing(), "Failed", "x" * 2000 + str(n))

    assert [count(event) for event in events()] == [3]


@pytest.mark.parametrize("name", ["system:node", "Upper Case", "n" * 253, "dash-", "é"])
def test_an_object_of_any_name_gets_its_event(running, new_manager, thing, events, name):
    with running(new_manager()) as manager:
        manager.recorder("sites").normal(thing(name), "Synced", "")

    assert [event["regarding"]["name"] for event in events()] == [name]


def test_events_of_cluster_scoped_objects_go_to_default(
    running, new_manager, kube_client, kube_namespace, events
):
    namespace = kube_client.get(Kind("v1", "Namespace"), kube_namespace)
    with running(new_manager()) as manager:
        for _ in range(2):
            manager.recorder("sites").normal(namespace, "Synced", "")

    (event,) = (e for e in events("default") if e["regarding"].get("uid") == namespace.uid)
    assert count(event) == 2


def test_a_repeat_of_an_expired_event_makes_it_again(
    running, new_manager, kube_client, thing, events
):
    with running(new_manager()) as manager:
        manager.recorder("sites").normal(thing(), "Synced", "")
        (event,) = eventually(events)
        kube_client.delete(EVENT, event.key)
        manager.recorder("sites").normal(thing(), "Synced", "")

    assert [count(event) for event in events()] == [2]


def test_missing_rbac_is_counted_and_logged_once_with_its_cure(
    running, new_manager, control_plane, registry, thing, caplog
):
    with running(new_manager(control_plane.kubeconfig_for(user="no-events"))) as manager:
        for n in range(5):
            manager.recorder("sites").normal(thing(f"web-{n}"), "Synced", "")
        eventually(lambda: dropped(registry) == {("Normal", "rejected"): 5})

    (line,) = (r.getMessage() for r in caplog.records if r.levelno >= logging.WARNING)
    assert 'cannot create resource "events"' in line and "RBAC" in line


def test_a_bad_event_neither_raises_nor_holds_up_the_next(
    running, new_manager, registry, thing, events
):
    with running(new_manager()) as manager:
        recorder = manager.recorder("sites")
        recorder.normal(None, "NoObject", "")
        recorder.normal(thing(), None, "")
        recorder.normal(thing(), "", "no reason")
        recorder.normal(thing(namespace="no-such-namespace"), "Synced", "")
        recorder.normal(thing(namespace="a/b"), "Synced", "")
        recorder.normal(thing(), "Good", ValueError("any note"))
        (event,) = eventually(events)
        assert manager.status()["healthz"] == {"threads": None}

    assert (event["reason"], event["note"]) == ("Good", "any note")
    assert dropped(registry) == {("Normal", "rejected"): 3}


@pytest.mark.parametrize("name", ["", "two words", "a/b/c", "r" * 64])
def test_a_name_that_the_server_would_refuse_is_refused_at_once(new_manager, name):
    with pytest.raises(ValueError, match="cannot name a recorder"):
        new_manager().recorder(name)


def test_several_workers_write_every_event_when_there_is_no_limit_per_object(
    running, new_manager, thing, events, registry
):
    options = EventOptions(workers=3, limit_per_object=False)
    with running(new_manager(events=options)) as manager:
        for number in range(40):
            manager.recorder("sites").warning(thing(), "Stuck", "no", related=thing(f"n{number}"))
        eventually(lambda: len(events()) == 40)
        assert [thread.name for thread in threading.enumerate()].count("kubeloop-events") == 3
    assert dropped(registry) == {}


def test_events_have_a_rate_limit_of_their_own(running, new_manager, thing, events):
    with running(new_manager(events=EventOptions(qps=0.001, burst=3))) as manager:
        for number in range(10):
            manager.recorder("sites").normal(thing(f"n{number}"), "Made", "made")
        eventually(events)
        for _ in range(10):
            manager.client.request("GET", "/version")
        eventually(lambda: len(events()) == 2)  # discovery took the other turn
    assert (len(events()), manager.status()["events_dropped"]) == (2, 8)


def test_the_burst_is_twice_the_rate_unless_given(new_manager):
    limiter = new_manager(events=EventOptions(qps=2.5))._events._client._transport._limiter
    assert limiter._burst == 5


@pytest.mark.parametrize(
    "bad",
    [
        {"max_queued": -1},
        {"workers": 0},
        {"qps": 0},
        {"burst": 0},
        {"qps": float("inf")},
        {"burst": 0.5},
    ],
)
def test_options_that_could_write_nothing_are_refused(bad):
    with pytest.raises(ValueError):
        EventOptions(**bad)
