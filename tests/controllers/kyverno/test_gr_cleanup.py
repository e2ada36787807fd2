"""What the cleanup deletes, and above all what it does not."""

import contextlib
import threading
import uuid

import pytest
from background_support import allow, break_api, grant
from builders import CRD, crd, manifest

from kubeloop import Key, Kind, Request, Stop, TerminalError
from kubeloop.client import Client, Conflict, DiscoveryFailed, Forbidden, NotFound, ServerError
from kubeloop.controllers.kyverno import crds
from kubeloop.controllers.kyverno.gr_cleanup import (
    GENERATE_REQUEST,
    GENERATED_BY,
    GenerateRequestCleanup,
)
from kubeloop.controllers.kyverno.kinds import CLUSTER_POLICY, CONFIG_MAP, NAMESPACE, SECRET
from kubeloop.informers import InformerFactory, StaleCache
from kubeloop.testing import ControlPlane, eventually

(OUR_CRD,) = crds.load("generaterequests")
RED, BLUE = Kind("red.test/v1", "Twin"), Kind("blue.test/v1", "Twin")
CLUSTER_ROLE = Kind("rbac.authorization.k8s.io/v1", "ClusterRole")


@pytest.fixture(scope="module")
def control_plane():
    """Its own, since these tests replace CRDs and break discovery."""
    with ControlPlane() as plane:
        plane.install_crds(
            OUR_CRD,
            crd(CLUSTER_POLICY, plural="clusterpolicies", scope="Cluster"),
            crd(RED),
            crd(BLUE),
        )
        yield plane


class World:
    """A namespace, a policy of the same name, and a cleanup of that namespace's requests."""

    def __init__(self, client, namespace, stack):
        self.client, self.namespace, self._stack = client, namespace, stack
        self.policy = self.make(CLUSTER_POLICY, namespace)

    def make(self, kind, name, *, by=None, **fields):
        labels = {} if by is None else {GENERATED_BY: by}
        namespace = self.namespace if self.client.resource(kind).namespaced else ""
        return self.client.create(
            manifest(kind, Key(namespace, name), {"labels": labels}, **fields)
        )

    def ref(self, kind, name, **fields):
        return {"kind": kind, "namespace": self.namespace, "name": name} | fields

    def request(self, trigger, *generated, policy=None):
        """Objects among `generated` are listed by their bare kind, as Kyverno 1.1.6 lists them."""
        policy = self.policy.name if policy is None else policy
        spec = {"policy": policy, "resource": trigger, "context": {}}
        gr = self.make(GENERATE_REQUEST, f"gr-{uuid.uuid4().hex[:8]}", spec=spec)
        listed = [g if isinstance(g, dict) else self.ref(g.kind.kind, g.name) for g in generated]
        gr["status"] = {"state": "Completed", "generatedResources": listed}
        return self.client.update_status(gr)

    def orphan(self):
        """A request whose trigger is gone, and the ConfigMap that it generated."""
        made = self.make(CONFIG_MAP, "made", by=f"Secret-{self.namespace}-gone")
        return self.request(self.ref("Secret", "gone"), made), made

    def delete(self, obj):
        self.client.delete(obj.kind, obj.key)

    def left(self, *objects):
        def exists(obj):
            with contextlib.suppress(NotFound):
                return self.client.get(obj.kind, obj.key)

        return [obj for obj in objects if exists(obj)]

    def cleanup(self, *, client=None, **options):
        """Its caches learn of the test's writes from their watches alone."""
        self.informers = InformerFactory(self.client, fresh_reads=False)
        cleanup = GenerateRequestCleanup(
            client or self.client, self.informers, namespace=self.namespace, **options
        )
        self._stack.enter_context(self.informers).wait_for_sync()
        return cleanup

    def reconcile(self, gr, **options):
        self.cleanup(**options).reconcile(Request(gr.key))

    def run(self, **options):
        """Start a cleanup, and return it once it has been through the existing requests."""
        cleanup, stop = self.cleanup(**options), Stop()
        assert cleanup.run_until_idle().ok
        before = cleanup.status()["results"]["success"]
        waiting = len(self.client.list(GENERATE_REQUEST, namespace=self.namespace))
        thread = threading.Thread(target=cleanup.run, args=(stop,), name="cleanup")
        thread.start()
        self._stack.callback(thread.join)
        self._stack.callback(stop.set)
        eventually(lambda: cleanup.status()["results"]["success"] >= before + waiting)
        return cleanup


@pytest.fixture
def world(kube_client, kube_namespace):
    with contextlib.ExitStack() as stack:
        yield World(kube_client, kube_namespace, stack)


@pytest.fixture(params=["our CRD", "upstream's CRD"])
def either_crd(request, control_plane):
    if request.param == "our CRD":
        yield
        return
    corpus = request.getfixturevalue("corpus")
    control_plane.install_crds(corpus / "kyverno/crds/kyverno.io_generaterequests.yaml")
    yield
    control_plane.install_crds(OUR_CRD)


class Meddled:
    """A client on which `meddle(kind)` happens just before each call of one method."""

    def __init__(self, client, method, meddle):
        self._client, self._method, self._meddle = client, method, meddle

    def __getattr__(self, name):
        def call(*args, **options):
            if name == self._method:
                self._meddle(*args[:1])
            return getattr(self._client, name)(*args, **options)

        return call


def test_the_policy_and_the_trigger_decide_what_goes(world, either_crd):
    there, gone = world.ref("Secret", world.make(SECRET, "there").name), world.ref("Secret", "gone")
    a, b, c, d = (world.make(CONFIG_MAP, name) for name in "abcd")
    needed = world.request(there, a)
    others = [
        world.request(gone, b, world.ref("ConfigMap", "already-gone")),
        world.request(there, c, policy="gone"),
        world.request(gone, d, policy="gone"),
        world.request(world.ref("Unheard", "of"), policy="gone"),
    ]
    assert world.cleanup(workers=3).run_until_idle().ok
    assert world.left(needed, *others, a, b, c, d) == [needed, a, c, d]


def test_deleting_a_policy_is_acted_on_without_a_resync(world):
    made = world.make(CONFIG_MAP, "made")
    gr = world.request({"kind": "Namespace", "name": world.namespace}, made)
    world.run()
    world.delete(world.policy)
    eventually(lambda: world.left(gr, made) == [made])


def test_deleting_a_namespace_is_acted_on_once_it_has_finished_terminating(world):
    space = world.make(NAMESPACE, f"t-{uuid.uuid4().hex[:8]}")
    made = world.make(CONFIG_MAP, "made", by=f"Namespace--{space.name}")
    gr = world.request({"kind": "Namespace", "name": space.name}, made)
    terminating = world.client.delete(NAMESPACE, space.key)
    world.run()
    assert world.left(gr, made) == [gr, made]
    world.client.update_subresource(NAMESPACE, space.key, "finalize", {**terminating, "spec": {}})
    eventually(lambda: not world.left(gr, made))


def test_any_other_trigger_is_missed_at_a_resync(world):
    trigger, made = world.make(SECRET, "trigger"), world.make(CONFIG_MAP, "made")
    gr = world.request(world.ref("Secret", "trigger"), made)
    world.run(resync=0.5)
    world.delete(trigger)
    eventually(lambda: not world.left(gr, made))


def test_a_needed_request_costs_one_read_or_for_a_namespace_none(world):
    by_secret = world.request(world.ref("Secret", world.make(SECRET, "trigger").name))
    by_namespace = world.request({"kind": "Namespace", "name": world.namespace})
    calls = []
    counted = Meddled(
        Meddled(world.client, "get", calls.append), "discover", lambda: calls.append(0)
    )
    cleanup = world.cleanup(client=counted)
    cleanup.reconcile(Request(by_secret.key))
    calls.clear()
    for key in (by_secret.key, by_namespace.key, Key(world.namespace, "deleted")):
        cleanup.reconcile(Request(key))
    assert calls == [SECRET]


def test_only_a_whole_label_of_this_trigger_or_none_lets_an_object_go(world, caplog):
    name = "n" * 40
    whole = f"Secret-{world.namespace}-{name}"
    assert len(whole) > 63
    cut = world.make(CONFIG_MAP, "cut", by=whole[:63])
    other = world.make(CONFIG_MAP, "other", by="Secret-elsewhere-other")
    empty = world.make(CONFIG_MAP, "empty", by="")
    bare = world.make(CONFIG_MAP, "bare")
    gr = world.request(world.ref("Secret", name), cut, other, empty, bare)
    world.reconcile(gr)
    assert world.left(gr, cut, other, empty, bare) == [cut, other, empty]
    assert "is 'Secret-elsewhere-other', not" in caplog.text


@pytest.mark.parametrize("kind", [RED, BLUE], ids=str)
def test_a_bare_kind_is_present_if_any_group_has_it(world, kind):
    world.make(kind, "trigger")
    gr = world.request(world.ref("Twin", "trigger"))
    world.reconcile(gr)
    assert world.left(gr)


def test_the_same_kind_in_another_group_is_not_taken_for_the_original(world):
    world.make(BLUE, "trigger")
    red, blue = world.make(RED, "made"), world.make(BLUE, "made")
    in_red = {"apiVersion": RED.api_version}
    gr = world.request(world.ref("Twin", "trigger", **in_red), world.ref("Twin", "made", **in_red))
    world.reconcile(gr)
    assert world.left(gr, red, blue) == [blue]


def test_among_several_groups_only_the_label_says_which_object_was_generated(world):
    ours = world.make(RED, "made", by=f"Secret-{world.namespace}-gone")
    namesake, lone = world.make(BLUE, "made"), world.make(BLUE, "lone")
    gr = world.request(world.ref("Secret", "gone"), ours, lone)
    world.reconcile(gr)
    assert world.left(gr, ours, namesake, lone) == [namesake, lone]


def test_a_trigger_outlives_the_version_that_it_was_recorded_under(world):
    world.make(RED, "trigger")
    gr = world.request(world.ref("Twin", "trigger", apiVersion="red.test/v1beta1"))
    world.reconcile(gr)
    assert world.left(gr)


def test_a_namespace_given_for_a_cluster_scoped_trigger_is_ignored(world):
    role = world.make(CLUSTER_ROLE, world.namespace)
    made = world.make(CONFIG_MAP, "made", by=f"ClusterRole--{role.name}")
    gr = world.request(world.ref("ClusterRole", role.name), made)
    world.reconcile(gr)
    assert world.left(gr, made) == [gr, made]
    world.delete(role)
    world.reconcile(gr)
    assert not world.left(gr, made)


def test_a_group_installed_since_the_last_look_is_searched_too(world, control_plane):
    first, late = Kind("first.test/v1", "Late"), Kind("second.test/v1", "Late")
    control_plane.install_crds(crd(first))
    old = world.make(first, "trigger")
    gr = world.request(world.ref("Late", "trigger"))
    cleanup = world.cleanup()
    cleanup.reconcile(Request(gr.key))
    control_plane.install_crds(crd(late))
    world.make(late, "trigger")
    world.delete(old)
    cleanup.reconcile(Request(gr.key))
    assert world.left(gr)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"kind": "Unheard"}, "no such kind"),
        ({"kind": "secret"}, "no such kind"),
        ({"kind": ""}, "no such kind"),
        ({"apiVersion": "apps/v1"}, "no such kind"),
        ({"namespace": ""}, "outside a namespace"),
        ({"namespace": "a/b"}, "names no object"),
        ({"name": ""}, "names no object"),
        ({"name": ".."}, "names no object"),
    ],
    ids=str,
)
def test_a_reference_that_cannot_be_followed_deletes_nothing(world, change, words):
    made, gone = world.make(CONFIG_MAP, "made"), world.ref("Secret", "gone")
    requests = [world.request(gone | change, made), world.request(gone, made, gone | change)]
    cleanup = world.cleanup()
    for gr in requests:
        with pytest.raises(TerminalError, match=words):
            cleanup.reconcile(Request(gr.key))
    assert world.left(*requests, made) == [*requests, made]


def test_a_request_waits_until_its_triggers_kind_is_served_again(world, control_plane):
    kind = Kind("fickle.test/v1", "Fickle")

    def is_served():
        return any(found.kind == kind for found in world.client.discover().resources)

    control_plane.install_crds(crd(kind))
    trigger, made = world.make(kind, "trigger"), world.make(CONFIG_MAP, "made")
    gr = world.request(world.ref("Fickle", trigger.name), made)
    world.client.delete(CRD, "fickles.fickle.test")
    eventually(lambda: "fickles.fickle.test" not in {one.name for one in world.client.list(CRD)})
    eventually(lambda: not is_served())
    with pytest.raises(TerminalError, match="Install its CRD, or correct or delete the request"):
        world.reconcile(gr)
    assert world.left(gr, made) == [gr, made]

    control_plane.install_crds(crd(kind))
    eventually(is_served)
    world.reconcile(gr)
    assert not world.left(gr, made)


@pytest.mark.parametrize("policy", ["", "team/policy"])
def test_a_malformed_policy_name_is_not_taken_for_a_deleted_policy(world, policy):
    gr = world.request(world.ref("Secret", "gone"), policy=policy)
    with pytest.raises(TerminalError, match="names no ClusterPolicy"):
        world.reconcile(gr)
    assert world.left(gr)


def test_a_group_that_does_not_answer_holds_up_only_the_references_that_may_mean_it(world):
    bare, made = world.orphan()
    exact = world.request(world.ref("Secret", "gone", apiVersion="v1"))
    needed = world.request(world.ref("Secret", world.make(SECRET, "there").name))
    broken = break_api(world.client, "broken.test")
    cleanup = world.cleanup()
    try:
        eventually(lambda: world.client.discover().failed)
        with pytest.raises(DiscoveryFailed, match=r"broken\.test/v1"):
            cleanup.reconcile(Request(bare.key))
        cleanup.reconcile(Request(exact.key))
        cleanup.reconcile(Request(needed.key))
        assert world.left(bare, made, exact, needed) == [bare, made, needed]
    finally:
        world.delete(broken)
        eventually(lambda: not world.client.discover().failed)
    cleanup.reconcile(Request(bare.key))
    assert not world.left(bare, made)


@pytest.mark.parametrize("unreadable", ["secrets", "serviceaccounts", "clusterpolicies"])
def test_a_refused_read_deletes_nothing(world, control_plane, unreadable):
    made = world.make(CONFIG_MAP, "made")
    gr = world.request(world.ref("Secret", "gone"), made, world.ref("ServiceAccount", "made"))
    resources = {"generaterequests", "configmaps", "secrets", "serviceaccounts", "clusterpolicies"}
    allowed = sorted(resources - {unreadable})
    user = world.namespace
    grant(world.client, user, [allow("*", "*", " ".join(allowed))])
    with Client.connect(control_plane.kubeconfig_for(user=user)) as client:
        eventually(lambda: client.get(CONFIG_MAP, made.key), ignore=Forbidden)
        with pytest.raises(Forbidden, match=unreadable):
            world.reconcile(gr, client=client)
    assert world.left(gr, made) == [gr, made]


def test_a_404_that_names_no_object_is_no_absence(world):
    gr, made = world.orphan()

    def from_a_proxy(kind):
        if kind == SECRET:
            raise NotFound("HTTP 404: no route", code=404)

    with pytest.raises(NotFound, match="no route"):
        world.reconcile(gr, client=Meddled(world.client, "get", from_a_proxy))
    assert world.left(gr, made) == [gr, made]


def test_an_unfilled_cache_deletes_nothing(world):
    gr, made = world.orphan()
    informers = InformerFactory(world.client, read_timeout=0)
    cleanup = GenerateRequestCleanup(world.client, informers, namespace=world.namespace)
    with pytest.raises(StaleCache):
        cleanup.reconcile(Request(gr.key))
    assert world.left(gr, made) == [gr, made]


def test_what_the_caches_have_yet_to_see_is_not_gone(world):
    name = f"late-{uuid.uuid4().hex[:8]}"
    gr = world.request({"kind": "Namespace", "name": name}, policy=name)
    cleanup = world.cleanup()
    world.informers.stop()
    world.make(NAMESPACE, name)
    world.make(CLUSTER_POLICY, name)
    cleanup.reconcile(Request(gr.key))
    assert world.left(gr)


def test_a_policy_deleted_while_the_trigger_is_looked_for_keeps_the_objects(world):
    gr, made = world.orphan()
    world.reconcile(
        gr, client=Meddled(world.client, "discover", lambda: world.delete(world.policy))
    )
    assert world.left(gr, made) == [made]


def test_a_terminating_policy_is_waited_for(world):
    gr, made = world.orphan()
    world.client.patch(CLUSTER_POLICY, world.policy.key, {"metadata": {"finalizers": ["a.test/b"]}})
    world.delete(world.policy)
    world.reconcile(gr)
    assert world.left(gr, made) == [gr, made]


@pytest.mark.parametrize("change", ["recreated", "relabelled"])
def test_an_object_that_changes_after_it_was_read_is_not_deleted(world, change):
    gr, made = world.orphan()

    def meddle(kind):
        if change == "recreated":
            world.delete(made)
            world.make(CONFIG_MAP, made.name)
        else:
            world.client.patch(kind, made.key, {"metadata": {"labels": {GENERATED_BY: "other"}}})

    with pytest.raises(Conflict, match="UID" if change == "recreated" else "ResourceVersion"):
        world.reconcile(gr, client=Meddled(world.client, "delete", meddle))
    assert world.left(gr, made) == [gr, made]


def test_a_failed_deletion_keeps_the_request_and_is_retried_after_a_real_pause(world, caplog):
    gr, made = world.orphan()
    attempts = []

    def fail_once(kind):
        attempts.append(kind)
        if len(attempts) == 1:
            raise ServerError("etcd is busy", code=500)

    assert world.cleanup(client=Meddled(world.client, "delete", fail_once)).run_until_idle().ok
    assert attempts == [CONFIG_MAP, CONFIG_MAP, GENERATE_REQUEST]
    assert "attempt 1 failed, retrying in 1s: etcd is busy" in caplog.text
    assert not world.left(gr, made)
