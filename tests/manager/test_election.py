"""Who leads, and what is written in the Lease."""

import itertools
import math
import re
import statistics
import time
from datetime import datetime

import pytest

from kubeloop import Client, Key, Kind, Stop
from kubeloop.client import DeadlineExceeded
from kubeloop.machinery import KubeloopError
from kubeloop.manager import LeaderElection
from kubeloop.testing import eventually

from .candidates.replica import CONFIG_MAP, LEASE, Arena, Calls, Job, manifest

RBAC = "rbac.authorization.k8s.io"


@pytest.fixture
def arena(control_plane, kube_client, kube_namespace, fault_proxy):
    with Arena(control_plane, kube_client, kube_namespace) as arena:
        yield arena


def seconds(micro_time):
    return datetime.fromisoformat(micro_time).timestamp()


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"name": "My Lease"}, "cannot name a Lease"),
        ({"namespace": "Team/A"}, "cannot name a namespace"),
        ({"identity": ""}, "identity cannot be empty"),
        ({"lease_duration": 10}, "must be shorter than lease_duration"),
        ({"lease_duration": math.inf}, "lease_duration must be"),
        ({"lease_duration": math.nan}, "lease_duration must be"),
        ({"retry_period": 9}, "could not renew in time"),
        ({"retry_period": 0}, "must be above 0"),
    ],
)
def test_settings_that_cannot_work_are_refused_at_once(options, complaint):
    with pytest.raises(ValueError, match=complaint):
        LeaderElection(**{"name": "lock"} | options)


def test_the_duration_is_rounded_up_and_a_renewal_moves_only_the_renew_time(arena):
    arena.replica(identity="me", lease_duration=100.01).lead()
    first = arena.spec
    assert first["holderIdentity"] == "me"
    assert (first["leaseDurationSeconds"], first["leaseTransitions"]) == (101, 0)

    arena.wait_for_renewals(2)
    later = arena.spec
    assert later.pop("renewTime") > first.pop("renewTime")
    assert later == first


@pytest.mark.parametrize("year", [1999, 2199])
def test_a_silent_holder_gets_its_own_duration_whatever_its_clock_said(arena, year):
    moment = f"{year}-01-01T00:00:00.000000Z"
    arena.hand_to("skewed", leaseDurationSeconds=1, renewTime=moment, leaseTransitions=4)
    began = time.time()
    arena.replica().lead()  # its own duration is longer than this waits

    assert seconds(arena.spec["acquireTime"]) - began >= 1
    assert arena.spec["leaseTransitions"] == 5


def test_a_holder_whose_clock_is_slow_and_runs_backwards_keeps_the_lease_by_renewing(arena):
    years = itertools.count(1999, -1)

    def renew():
        moment = f"{next(years)}-01-01T00:00:00.000000Z"
        arena.hand_to("skewed", leaseDurationSeconds=2, renewTime=moment)

    renew()
    replica = arena.replica().start(job := Job())
    eventually(lambda: renew() or replica.election["holder"] == "skewed")
    until = time.monotonic() + 2.5
    eventually(lambda: renew() or time.monotonic() > until, interval=0.1)
    assert not job.stops


def test_a_candidate_looks_every_four_fifths_to_one_retry_period(arena, control_plane):
    looks = []

    class Spy(Client):
        def get(self, *args, **kwargs):
            looks.append(time.monotonic())
            return super().get(*args, **kwargs)

    arena.hand_to("rival")
    arena.replica(client=Spy.connect(control_plane.kubeconfig), retry_period=0.5).start()
    eventually(lambda: len(looks) > 10)
    gaps = [b - a for a, b in itertools.pairwise(looks)]
    assert statistics.mean(gaps) >= 0.4
    assert min(gaps) < 0.5  # a busy machine may stretch any of the others


def test_the_election_uses_none_of_the_clients_connections(arena, control_plane, fault_proxy):
    client = Client.connect(control_plane.kubeconfig_for(server=fault_proxy.url), timeout=2)
    client.request("GET", "/version")
    fault_proxy.black_hole()

    arena.replica(client=client).lead()
    with pytest.raises(DeadlineExceeded):  # so its dead connection was still in the pool
        client.request("GET", "/version")


def test_the_election_is_not_held_by_the_clients_rate_limit(arena, control_plane):
    client = control_plane.client(qps=0.001, burst=1)
    client.request("GET", "/version")
    with pytest.raises(DeadlineExceeded, match="rate limit"):
        client.request("GET", "/version")

    replica = arena.replica(client=client).lead()
    arena.wait_for_renewals(3)
    assert replica.manager.is_leader


def test_a_three_second_outage_costs_no_leadership(arena, fault_proxy):
    defaults = LeaderElection("lock")
    timings = {
        n: getattr(defaults, n) for n in ("lease_duration", "renew_deadline", "retry_period")
    }
    replica = arena.replica(through=fault_proxy, **timings).lead(job := Job())
    first = arena.spec

    fault_proxy.partition()
    time.sleep(3)
    assert replica.election["error"]
    fault_proxy.heal()
    arena.wait_for_renewals(1)

    # Worse: a renewal goes out just before the end, and is never answered.
    fault_proxy.black_hole(new=True)
    time.sleep(3)
    fault_proxy.heal()
    arena.wait_for_renewals(1)

    assert [stop.is_set() for stop in job.stops] == [False]
    assert arena.spec["acquireTime"] == first["acquireTime"]


def test_the_lease_is_renewed_while_work_ends_and_released_after_it(arena):
    may_end = Stop()
    calls = Calls(lambda request: may_end.wait(30), keys=["slow"])
    leader = arena.replica(identity="old").lead(calls)
    eventually(lambda: calls.requests)

    leader.stop.set()
    arena.wait_for_renewals(3)
    assert arena.spec["holderIdentity"] == "old"
    assert not calls.requests[0].stop.is_set()

    may_end.set()
    assert leader.finish() is None
    spec = arena.spec
    assert (spec["holderIdentity"], spec["leaseDurationSeconds"]) == ("", 1)
    assert spec["leaseTransitions"] == 0


def test_the_lease_is_not_released_if_work_will_not_end(arena):
    may_end = Stop()
    job = Job(lambda stop: may_end.wait(30), name="stubborn")
    leader = arena.replica(identity="old", grace_period=0).lead(job)
    eventually(lambda: job.stops)

    error = leader.finish()
    may_end.set()
    assert isinstance(error, KubeloopError)
    assert "gave up waiting for stubborn" in str(error)
    assert arena.spec["holderIdentity"] == "old"


def test_a_runnable_that_fails_stops_the_manager_and_frees_the_lease(arena):
    replica = arena.replica().start(Job(lambda stop: 1 / 0))
    eventually(lambda: replica.error)
    assert isinstance(replica.finish(), ZeroDivisionError)
    assert arena.spec["holderIdentity"] == ""


def test_a_deposed_leader_leaves_its_successors_lease_alone_when_it_stops(arena):
    replica = arena.replica().lead()
    arena.depose(replica)
    theirs = arena.spec
    assert replica.finish() is None
    assert arena.spec == theirs


def test_a_standby_keeps_its_caches_warm_and_lists_nothing_when_it_wins(arena, kube_client):
    arena.hand_to("rival")
    standby, calls = arena.replica(), Calls()
    informer = standby.manager.informers.get(CONFIG_MAP, namespace=arena.key.namespace)
    calls.watch(informer)
    standby.start(calls)
    eventually(lambda: standby.election["holder"] == "rival")

    key = kube_client.create(arena.config_map("new")).key
    eventually(lambda: informer.lister.get(key))
    assert not calls.requests
    assert not any(standby.manager.status()["readyz"].values())

    arena.reelect(standby)
    eventually(lambda: [request.key for request in calls.requests] == [key])
    assert [status.lists for status in standby.manager.informers.status()] == [1]


def test_only_runnables_that_need_the_lease_start_and_stop_with_it(arena):
    arena.hand_to("rival")
    silent, needy, free, late = Job(), Job(needs_lease=True), Job(needs_lease=False), Job()
    replica = arena.replica().start(silent, needy, free)
    eventually(lambda: free.stops)
    replica.manager.add(late)
    replica.keep_looking()
    assert not (silent.stops or needy.stops or late.stops)

    for term in (1, 2):
        arena.reelect(replica)
        eventually(lambda: all(len(job.stops) == term for job in (silent, needy, late)))  # noqa: B023
        arena.depose(replica)
        assert all(job.stops[-1].is_set() for job in (silent, needy, late))
    assert [stop.is_set() for stop in free.stops] == [False]


def test_a_new_term_goes_through_every_key_and_those_that_were_cut_short(arena, kube_client):
    keys = {kube_client.create(arena.config_map(name)).key for name in "abc"}
    replica, slow = arena.replica(), Key("", "slow")
    calls = Calls(lambda request: request.key == slow and request.stop.wait(), workers=2)
    calls.watch(replica.manager.informers.get(CONFIG_MAP, namespace=arena.key.namespace))
    calls.enqueue(slow)
    replica.lead(calls)
    eventually(lambda: {request.key for request in calls.requests} == {*keys, slow})

    arena.depose(replica)
    eventually(lambda: calls.status()["state"] == "stopped")
    calls.requests.clear()
    calls.work = lambda request: None
    arena.reelect(replica)
    eventually(lambda: {request.key for request in calls.requests} == {*keys, slow})


def test_it_stands_again_only_once_the_old_work_has_ended_and_fails_liveness_meanwhile(arena):
    may_end = Stop()
    job = Job(lambda stop: may_end.wait(30))
    replica = arena.replica(grace_period=0.5).lead(job)
    eventually(lambda: job.stops)
    arena.depose(replica)
    arena.hand_to("")

    assert "will not end" in eventually(lambda: replica.manager.status()["healthz"]["leader"])
    assert arena.spec["holderIdentity"] == ""
    may_end.set()
    eventually(lambda: len(job.stops) == 2)
    assert replica.manager.status()["healthz"]["leader"] is None


def test_two_replicas_with_one_identity_do_not_both_lead(arena):
    first = arena.replica(identity="twin").lead()
    second = arena.replica(identity="twin").start(job := Job())
    eventually(lambda: second.election["holder"] == "twin")
    second.keep_looking()
    assert first.manager.is_leader
    assert not job.stops

    assert first.finish() is None
    eventually(lambda: job.stops)


def test_a_leader_recreates_a_deleted_lease_and_its_standby_does_not(arena, kube_client):
    leader = arena.replica(identity="leader", retry_period=1).lead(leaders := Job())
    standby = arena.replica().start(standbys := Job())
    eventually(lambda: standby.election["holder"] == "leader")

    kube_client.delete(LEASE, arena.key)
    assert eventually(lambda: arena.spec)["holderIdentity"] == "leader"
    assert leader.manager.is_leader
    assert ([stop.is_set() for stop in leaders.stops], standbys.stops) == ([False], [])


def test_a_deleted_lease_lasts_its_duration_since_it_may_have_been_renewed_unseen(
    arena, kube_client, fault_proxy
):
    arena.hand_to("rival", leaseDurationSeconds=2)
    standby = arena.replica(through=fault_proxy).start()
    eventually(lambda: standby.election["holder"] == "rival", interval=0.01)
    fault_proxy.partition()
    time.sleep(1)

    arena.hand_to("rival", leaseDurationSeconds=2)
    renewed = seconds(arena.spec["renewTime"])
    kube_client.delete(LEASE, arena.key)
    fault_proxy.heal()
    assert seconds(eventually(lambda: arena.spec)["acquireTime"]) >= renewed + 2


def test_missing_rbac_is_logged_once_and_fails_readiness_until_it_is_granted(
    arena, kube_client, caplog
):
    replica = arena.replica(user="operator").start()
    complaint = eventually(lambda: replica.manager.status()["readyz"]["election"])
    assert re.search(r'"operator" cannot get resource "leases"', complaint)
    replica.keep_looking()
    assert len([r for r in caplog.records if "cannot use the Lease" in r.getMessage()]) == 1
    assert not any(replica.manager.status()["healthz"].values())

    # The least that will do, as the manual gives it.
    leases = {"apiGroups": ["coordination.k8s.io"], "resources": ["leases"]}
    rules = [
        leases | {"verbs": ["create"]},
        leases | {"verbs": ["get", "update"], "resourceNames": ["lock"]},
    ]
    key = Key(arena.key.namespace, "elect")
    kube_client.create(manifest(Kind(f"{RBAC}/v1", "Role"), key, rules=rules))
    binding = {
        "roleRef": {"apiGroup": RBAC, "kind": "Role", "name": "elect"},
        "subjects": [{"apiGroup": RBAC, "kind": "User", "name": "operator"}],
    }
    kube_client.create(manifest(Kind(f"{RBAC}/v1", "RoleBinding"), key, **binding))
    eventually(lambda: replica.manager.is_leader)
    arena.wait_for_renewals(2)
    assert replica.manager.status()["readyz"]["election"] is None
    assert replica.finish() is None
    assert arena.spec["holderIdentity"] == ""


def test_an_outage_keeps_readiness_failing_through_the_end_of_the_term(arena, fault_proxy):
    timings = {"lease_duration": 3, "renew_deadline": 2}
    replica = arena.replica(through=fault_proxy, **timings).lead(job := Job())
    fault_proxy.black_hole(new=True)
    eventually(lambda: replica.manager.status()["readyz"]["election"])

    assert job.stops[-1].wait(30)  # which interrupts a renewal
    until, verdicts = time.monotonic() + 0.3, []
    eventually(
        lambda: (
            verdicts.append(replica.manager.status()["readyz"]["election"])
            or time.monotonic() > until
        )
    )
    assert all(verdicts)
    fault_proxy.heal()


def test_metrics_and_events_follow_the_lead(arena, kube_client):
    replica = arena.replica(identity="me").lead()
    arena.wait_for_renewals(2)
    value = replica.registry.get_sample_value
    assert value("leader_election_master_status", {"name": "lock"}) == 1
    assert value("leader_election_slowpath_total", {"name": "lock"}) == 0

    kube_client.patch(LEASE, arena.key, {"metadata": {"labels": {"edited": "yes"}}})
    arena.wait_for_renewals(2)
    assert value("leader_election_slowpath_total", {"name": "lock"}) == 1
    assert value("leader_election_master_status", {"name": "lock"}) == 1

    arena.depose(replica)
    assert value("leader_election_master_status", {"name": "lock"}) == 0
    assert replica.finish() is None
    events = kube_client.list(Kind("events.k8s.io/v1", "Event"), namespace=arena.key.namespace)
    assert {(e["reason"], e["regarding"]["kind"], e["note"]) for e in events} == {
        ("LeaderElection", "Lease", "me became leader"),
        ("LeaderElection", "Lease", "me stopped leading"),
    }
