"""What a leader's work can and cannot do once its term is over."""

import contextlib
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime

import pytest
from kubernetes.client import CoreV1Api

from kubeloop import Key, Kind, Stop
from kubeloop.client import ApiError, NotLeader
from kubeloop.machinery import Stopped
from kubeloop.testing import eventually

from .candidates.replica import CONFIG_MAP, Arena, Calls, Job, manifest

POD = Kind("v1", "Pod")
BUDGET = Kind("policy/v1", "PodDisruptionBudget")


@pytest.fixture
def arena(control_plane, kube_client, kube_namespace, fault_proxy):
    with Arena(control_plane, kube_client, kube_namespace) as arena:
        yield arena


def outcome(call):
    try:
        call()
    except Exception as error:
        return type(error)
    return "done"


@pytest.mark.parametrize("place", ["reconcile", "runnable"])
def test_every_kind_of_write_works_during_the_term_and_none_after_it(arena, kube_client, place):
    replica, namespace = arena.replica(), arena.key.namespace
    client, outcomes = replica.client, []
    core, fork = CoreV1Api(client.api_client()), client.fork()
    path = f"/api/v1/namespaces/{namespace}/configmaps"

    def try_all(prefix):
        def new(name):
            return arena.config_map(f"{prefix}-{name}")

        old = f"{prefix}-old"
        writes = [
            lambda: client.create(new("create")),
            lambda: client.apply(new("apply")),
            lambda: client.request("POST", path, body=new("request")),
            lambda: fork.create(new("fork")),
            lambda: client.bound(Stop()).create(new("bound")),
            lambda: core.create_namespaced_config_map(namespace, new("kubernetes")),
            lambda: client.update(arena.config_map(old) | {"data": {"a": "1"}}),
            lambda: client.patch(CONFIG_MAP, Key(namespace, old), {"data": {"a": "2"}}),
            lambda: client.delete(CONFIG_MAP, Key(namespace, old)),
        ]
        outcomes.append({outcome(write) for write in writes})

    def work(stop):
        try_all("during")
        stop.wait()
        try_all("after")

    kube_client.create(arena.config_map("during-old"))
    untouched = kube_client.create(arena.config_map("after-old"))
    calls = Calls(lambda request: work(request.stop), keys=["key"])
    with fork:
        replica.lead(calls if place == "reconcile" else Job(work))
        eventually(lambda: outcomes)
        arena.depose(replica)
        eventually(lambda: len(outcomes) == 2)

    assert outcomes == [{"done"}, {NotLeader}]
    assert {name for name in arena.config_maps() if "after" in name} == {"after-old"}
    assert kube_client.get(CONFIG_MAP, untouched.key) == untouched


def test_no_reconcile_starts_after_the_term(arena):
    calls = Calls(lambda request: request.stop.wait(), keys=["first", "second"])
    replica = arena.replica().lead(calls)
    eventually(lambda: calls.requests)
    arena.depose(replica)
    calls.enqueue("third")
    eventually(lambda: calls.status()["state"] == "stopped")
    assert [request.key for request in calls.requests] == ["first"]


def test_a_write_that_was_told_to_retry_later_is_not_sent_again_after_the_term(arena, kube_client):
    # The server answers an eviction with 429 and Retry-After: 10 while a budget has no status.
    key = Key(arena.key.namespace, "guarded")
    kube_client.create(manifest(POD, key, spec={"containers": [{"name": "c", "image": "none"}]}))
    kube_client.patch(POD, key, {"status": {"phase": "Running"}}, subresource="status")
    kube_client.create(manifest(BUDGET, key, spec={"minAvailable": 1, "selector": {}}))
    eviction = manifest(Kind("policy/v1", "Eviction"), key)
    replica, outcomes = arena.replica(), []

    def evict():
        replica.client.create_subresource(POD, key, "eviction", eviction)

    replica.lead(Calls(lambda request: outcomes.append(outcome(evict)), keys=["key"]))
    eventually(lambda: replica.metric("rest_client_requests_total", code="429"))
    kube_client.delete(BUDGET, key)  # so a second attempt would succeed
    arena.depose(replica)

    assert eventually(lambda: outcomes) == [NotLeader]
    assert kube_client.get(POD, key).deletion_timestamp is None


def test_a_bound_client_is_fenced_on_any_thread_and_for_good(arena):
    calls = Calls(keys=["key"])
    replica = arena.replica().lead(calls)
    old = replica.client.bound(eventually(lambda: calls.requests)[0].stop)
    core, namespace = CoreV1Api(old.api_client()), arena.key.namespace

    def write_on_another_thread(name):
        writes = [
            lambda: old.create(arena.config_map(name)),
            lambda: core.create_namespaced_config_map(namespace, arena.config_map(f"{name}-core")),
        ]
        with ThreadPoolExecutor() as pool:
            return set(pool.map(outcome, writes))

    assert write_on_another_thread("during") == {"done"}
    arena.depose(replica)
    assert write_on_another_thread("after") == {NotLeader}
    arena.reelect(replica)
    assert write_on_another_thread("reelected") == {NotLeader}

    # Not even the new term's own work can lend the old client its right.
    outcomes = []
    calls.work = lambda request: outcomes.extend(
        outcome(lambda: client.create(arena.config_map(name)))  # noqa: B023
        for name, client in (("lent", old), ("new", replica.client))
    )
    calls.enqueue("again")
    eventually(lambda: len(outcomes) >= 2)
    assert outcomes[:2] == [NotLeader, "done"]
    assert arena.config_maps() == {"during", "during-core", "new"}


def test_work_that_outlives_a_clean_stop_is_fenced(arena):
    replica = arena.replica().lead(job := Job())
    leftover = replica.client.bound(eventually(lambda: job.stops)[0])
    leftover.create(arena.config_map("in-time"))
    assert replica.finish() is None
    with pytest.raises(NotLeader, match=r"POST .*/configmaps was not sent"):
        leftover.create(arena.config_map("late"))


def test_a_handler_for_api_errors_does_not_carry_on_past_the_term(arena):
    replica = arena.replica().lead(job := Job())
    client = replica.client.bound(eventually(lambda: job.stops)[0])
    client.create(arena.config_map("in-time"))
    arena.depose(replica)
    with pytest.raises(Stopped, match="leadership term"), contextlib.suppress(ApiError):
        client.create(arena.config_map("late"))


def test_a_runnable_may_let_not_leader_escape(arena):
    replica = arena.replica()
    job = Job(lambda stop: stop.wait() and replica.client.create(arena.config_map("late")))
    replica.lead(job)
    eventually(lambda: job.stops)
    arena.depose(replica)
    job.work = lambda stop: None
    arena.reelect(replica)
    eventually(lambda: len(job.stops) == 2)
    assert arena.config_maps() == set()


def test_the_recorder_is_not_fenced(arena, kube_client):
    subject = kube_client.create(arena.config_map("subject"))
    replica = arena.replica()
    recorder = replica.manager.recorder("fenced")

    def work(request):
        request.stop.wait()
        recorder.warning(subject, "CutShort", "the term ended")

    calls = Calls(work, keys=["key"])
    replica.lead(calls)
    eventually(lambda: calls.requests)
    arena.depose(replica)
    kind, namespace = Kind("events.k8s.io/v1", "Event"), arena.key.namespace
    eventually(
        lambda: "CutShort" in [e["reason"] for e in kube_client.list(kind, namespace=namespace)]
    )


def test_work_that_needs_no_lease_is_not_fenced(arena):
    replica = arena.replica()
    calls = Calls(lambda r: replica.client.create(arena.config_map(r.key)), needs_lease=False)
    replica.lead(calls)
    arena.depose(replica)
    calls.enqueue("controller")
    replica.client.create(arena.config_map("unbound"))
    eventually(lambda: arena.config_maps() == {"controller", "unbound"})


def test_a_lapse_during_the_grace_period_sets_request_stop_on_time(arena, fault_proxy):
    stopped = []
    calls = Calls(lambda request: request.stop.wait() and stopped.append(time.time()), keys=["key"])
    # Each renewal hangs for 1.5 s, and the third of them is sent just before the term ends.
    timings = {"lease_duration": 5, "renew_deadline": 4.5, "retry_period": 1.3}
    replica = arena.replica(through=fault_proxy, **timings).lead(calls)
    eventually(lambda: calls.requests)
    replica.stop.set()
    fault_proxy.black_hole(new=True)

    eventually(lambda: stopped)
    renewed = datetime.fromisoformat(arena.spec["renewTime"]).timestamp()
    fault_proxy.heal()
    assert stopped[0] < renewed + 5
