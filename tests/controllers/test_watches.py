"""From events on a real server to keys."""

import time
from typing import NamedTuple

import pytest

from kubeloop import Controller, Key, Kind, Object, Stop
from kubeloop.controllers import (
    all_of,
    annotations_changed,
    any_of,
    field_changed,
    generation_changed,
    has_labels,
    labels_changed,
    set_owner,
)
from kubeloop.informers import InformerClosed, InformerFactory, NamespaceSet, SyncTimeout
from kubeloop.testing import eventually


class Recording(Controller):
    def __init__(self, action=lambda request: None, **options):
        super().__init__("recording", **options)
        self.runs, self.action = [], action

    def reconcile(self, request):
        self.runs.append((request.key, [str(cause) for cause in request.causes]))
        return self.action(request)

    def names(self):
        return [key.name for key, _ in self.runs]

    def reaches(self, *names):
        eventually(lambda: len(self.runs) >= len(names))
        assert self.names() == list(names)


@pytest.fixture
def informer_of(kube_client):
    with InformerFactory(kube_client, max_backoff=0.2) as factory:
        yield lambda things, **options: factory.get(
            things.kind, **{"namespace": things.namespace, **options}
        )


@pytest.fixture
def start(informer_of, in_background):
    def start(controller):
        run = in_background(controller.run)
        eventually(lambda: controller.status()["state"] == "running")
        return run

    return start


def test_each_kind_of_event_reconciles_the_key_and_is_named_as_the_cause(
    config_maps, informer_of, start
):
    config_maps.create("a")
    controller = Recording()
    controller.watch(informer_of(config_maps))
    start(controller)
    for count, change in enumerate(
        [
            lambda: config_maps.patch("a", data={"k": "v"}),
            lambda: config_maps.delete("a"),
            lambda: config_maps.create("a"),
        ],
        1,
    ):
        controller.reaches(*"a" * count)
        change()
    controller.reaches(*"aaaa")
    assert [causes for _, causes in controller.runs] == [
        [f"{event} of ConfigMap {config_maps.key('a')}"]
        for event in ("initial", "update", "delete", "add")
    ]


def test_keys_maps_both_the_old_and_the_new_object_and_causes_are_bounded(
    config_maps, informer_of, start
):
    for n in range(12):
        config_maps.create(f"c{n}", data={"target": "first"})
    controller = Recording()
    controller.watch(informer_of(config_maps), keys=lambda obj: Key("", obj["data"]["target"]))
    start(controller)
    controller.reaches("first")
    assert len(controller.runs[0][1]) == 8
    config_maps.patch("c0", data={"target": "second"})
    controller.reaches("first", "first", "second")


def test_owns_finds_the_controlling_owner_at_either_scope(config_maps, gadgets, informer_of, start):
    spaces = config_maps.through(config_maps.client, kind=Kind("v1", "Namespace"))
    space, gadget = config_maps.client.get(spaces.kind, spaces.namespace), gadgets.create("g")
    in_v2 = Object({**gadget, "apiVersion": f"{gadgets.kind.group}/v2"})
    for name, owner, controls in [
        ("a", in_v2, True),
        ("b", space, True),
        ("c", gadgets.create("co"), False),
    ]:
        child = config_maps.manifest(name)
        set_owner(child, owner, controller=controls)
        config_maps.client.create(child)

    def keys(by, **options):
        controller = Recording()
        controller.owns(informer_of(config_maps), by=by, **options)
        assert controller.run_until_idle().ok
        return [key for key, _ in controller.runs]

    assert keys(informer_of(gadgets)) == [gadgets.key("g")]
    assert keys(informer_of(gadgets), any_owner=True) == [gadgets.key("g"), gadgets.key("co")]
    assert keys(informer_of(spaces, namespace=None)) == [Key("", spaces.namespace)]


def test_a_predicate_filters_changes_but_does_not_undo_a_resync(gadgets, informer_of, start):
    gadgets.create("a", {"labels": {"mine": ""}}), gadgets.create("theirs")
    mine = all_of(has_labels("mine"), generation_changed)
    filtered, resynced = Recording(), Recording()
    filtered.watch(informer_of(gadgets), when=mine)
    resynced.watch(informer_of(gadgets), when=mine, resync=0.02)
    start(filtered), start(resynced)
    filtered.reaches("a")
    gadgets.patch("a", metadata={"annotations": {"noise": ""}})
    gadgets.create("marker", {"labels": {"mine": ""}})
    filtered.reaches("a", "marker")
    gadgets.patch("a", spec={"n": 1})
    filtered.reaches("a", "marker", "a")
    eventually(lambda: resynced.names().count("marker") > 3)
    assert "theirs" not in resynced.names()


def thing(uid="u", **metadata):
    return Object({"metadata": {"uid": uid, "generation": 1, "resourceVersion": "1", **metadata}})


@pytest.mark.parametrize(
    ("predicate", "change"),
    [
        (generation_changed, {"generation": 2}),
        (generation_changed, {"deletionTimestamp": "now"}),
        (labels_changed, {"labels": {"a": "b"}}),
        (annotations_changed, {"annotations": {"a": "b"}}),
        (field_changed("metadata", "x", "y"), {"x": {"y": 0}}),
        (any_of(labels_changed, generation_changed), {"generation": 2}),
    ],
)
def test_a_change_predicate_passes_its_change_adds_deletes_and_a_new_uid(predicate, change):
    assert predicate(thing(), thing(**change))
    assert not predicate(thing(), thing(unrelated=True))
    assert predicate(None, thing()) and predicate(thing(), None)
    assert predicate(thing(), thing(uid="reborn"))


def test_a_change_overtakes_the_first_list(config_maps, informer_of, start):
    for n in range(20):
        config_maps.create(f"c{n:02}")
    release = Stop()
    controller = Recording(lambda request: release.wait() and None)
    controller.watch(informer_of(config_maps))
    start(controller)
    try:
        controller.reaches("c00")
        config_maps.patch("c19", data={"k": "v"})
        config_maps.create("new")
        eventually(lambda: controller.status()["depth"] == 20)
    finally:
        release.set()
    controller.reaches("c00", "c19", "new", *(f"c{n:02}" for n in range(1, 19)))


def test_watches_come_and_go_while_the_workers_carry_on(config_maps, gadgets, informer_of, start):
    controller = Recording()
    kept = controller.watch(informer_of(gadgets))
    with pytest.raises(SyncTimeout, match="the controller recording is not running"):
        informer_of(gadgets).wait_for_sync(30) and kept.wait_for_sync(0.01)
    start(controller)
    stuck = controller.watch(informer_of(config_maps.through(None, kind=Kind("v1", "Missing"))))
    config_maps.create("old")
    source = controller.watch(informer_of(config_maps))
    assert source.wait_for_sync(30)
    controller.reaches("old")

    source.close(), stuck.close()
    config_maps.create("ignored"), gadgets.create("g")
    controller.reaches("old", "g")
    assert stuck.wait_for_sync(30) is False


def test_no_worker_starts_before_every_cache_is_filled(config_maps, informer_of):
    config_maps.create("a")
    controller = Recording(sync_timeout=0.2)
    controller.watch(informer_of(config_maps)).close()
    missing = informer_of(config_maps.through(None, kind=Kind("v1", "Missing")))
    controller.watch(missing)
    controller.enqueue(Key("", "waiting"))
    eventually(lambda: missing.status().errors)
    with pytest.raises(
        SyncTimeout, match=r"recording cannot start.*after 0.2s.*no kind Missing in v1"
    ):
        controller.run(Stop())
    assert controller.runs == []


def test_each_run_goes_through_every_key_and_nothing_queues_between_runs(config_maps, informer_of):
    config_maps.create("a")
    informer, controller = informer_of(config_maps), Recording()
    controller.watch(informer)
    assert controller.run_until_idle().ok
    assert informer.status().backlogs == {}
    assert controller.run_until_idle().ok
    assert controller.names() == ["a", "a"]


def test_a_write_in_reconcile_is_made_in_the_controllers_name(config_maps):
    controller = Recording(lambda request: config_maps.create("made", data={"k": "v"}) and None)
    controller.enqueue(Key("", "any"))
    assert controller.run_until_idle().ok
    assert config_maps.get("made")["metadata"]["managedFields"][0]["manager"] == "recording"


def test_a_key_that_keeps_triggering_itself_draws_one_warning(gadgets, informer_of, start, caplog):
    def stamp(request):
        status = {"conditions": [{"type": "Ready", "at": f"secret{time.time_ns()}"}]}
        if request.key.name != "looping":
            status = {"steady": True}
        gadgets.client.patch(gadgets.kind, request.key, {"status": status}, subresource="status")

    gadgets.create("looping"), gadgets.create("busy")
    controller = Recording(stamp, workers=2)
    controller.watch(informer_of(gadgets))
    run = start(controller)
    for n in range(15):  # other people's changes are no loop
        gadgets.patch("busy", spec={"n": n})
    eventually(lambda: controller.names().count("looping") > 40)
    run.stop.set(), run.result(30)
    (warning,) = caplog.messages
    assert warning.startswith(f"[recording {gadgets.key('looping')}] has triggered itself")
    assert "changes status.conditions[0].at of Gadget" in warning
    assert "secret" not in warning


def test_an_event_outlasts_a_cache_that_its_mapping_cannot_read_yet(
    config_maps, informer_of, start
):
    late = InformerFactory(config_maps.client)
    other = late.get(config_maps.kind, namespace=config_maps.namespace)
    controller, tries = Recording(), []
    controller.watch(
        informer_of(config_maps), keys=lambda obj: tries.append(1) or other.lister.keys()
    )
    run = start(controller)
    config_maps.create("a")
    eventually(lambda: len(tries) > 1)
    with late:
        controller.reaches("a")
        run.stop.set(), run.result(30)


def test_a_job_whose_informers_have_stopped_does_not_report_success(config_maps):
    controller = Recording()
    with InformerFactory(config_maps.client) as factory:
        controller.watch(factory.get(config_maps.kind))
    with pytest.raises(InformerClosed, match="has stopped"):
        controller.run_until_idle()


def test_in_a_joining_namespace_no_reconcile_sees_a_parent_without_its_children(
    config_maps, gadgets, informer_of, start
):
    gadgets.create("a"), config_maps.create("a")
    namespaces, listed, seen = NamespaceSet(), Stop(), []
    parents = informer_of(gadgets, namespace=namespaces)
    children = informer_of(
        config_maps, namespace=namespaces, transform=lambda obj: listed.wait() and None
    )
    children.add_index("name", lambda obj: obj.name)
    controller = Recording(lambda request: seen.append(len(children.lister.by_index("name", "a"))))
    controller.watch(parents)
    start(controller)
    try:
        namespaces.add(config_maps.namespace)
        controller.reaches("a")
        assert children.lister.by_index("name", "a") == []  # other readers are not held up
    finally:
        listed.set()
    assert eventually(lambda: seen) == [1]


def test_a_string_is_refused_where_objects_are_queued_by_key(config_maps, informer_of):
    controller = Recording()
    controller.watch(informer_of(config_maps))
    with pytest.raises(TypeError, match=r"Key.parse\('a/b'\)"):
        controller.enqueue("a/b")
    with pytest.raises(TypeError, match=r"not objects: pass the .key"):
        controller.enqueue(config_maps.create("a"))


class Slot(NamedTuple):
    colour: str
    region: str


@pytest.mark.parametrize(
    ("returned", "queued"),
    [
        (0, {0}),
        (b"ab", {b"ab"}),
        (Slot("red", "eu"), {Slot("red", "eu")}),
        (("red", "eu"), {"red", "eu"}),
        (None, set()),
        (False, set()),
    ],
)
def test_an_object_may_map_to_one_key_or_none(config_maps, informer_of, returned, queued):
    config_maps.create("a")
    controller = Recording()
    controller.watch(informer_of(config_maps), keys=lambda obj: returned)
    assert controller.run_until_idle().ok
    assert {run[0] for run in controller.runs} == queued


@pytest.mark.parametrize("keys", [lambda obj: obj, lambda obj: [obj]])
def test_mapping_to_the_object_itself_is_named_as_a_slip(config_maps, informer_of, caplog, keys):
    config_maps.create("a")
    controller = Recording()
    controller.watch(informer_of(config_maps), keys=keys)
    controller.run_until_idle()
    assert controller.runs == []
    assert "queues keys, not objects" in caplog.text
