"""After a write returns, listers never show the older state. The watches here hear nothing."""

import pytest

from kubeloop import Client, Kind
from kubeloop.client import NotFound
from kubeloop.informers import StaleCache
from kubeloop.testing import eventually


@pytest.fixture
def deaf(control_plane, fault_proxy, factory_on, watching):
    """`deaf(things, **options)` gives a lister whose watch is cut, and things to write through."""
    with Client.connect(control_plane.kubeconfig_for(server=fault_proxy.url)) as client:
        writer = client.fork()  # with connections of its own, which are opened after the cut

        def get(things, *, tuning=(), **options):
            factory = factory_on(
                client, **{"read_timeout": 0.05, "max_backoff": 0.1, **dict(tuning)}
            )
            informer = watching(things, on=factory, **options)
            fault_proxy.black_hole()
            return informer, things.through(writer)

        yield get
        writer.close()


def test_every_verb_shows_at_once_in_gets_lists_and_indexes(gadgets, deaf):
    informer, ours = deaf(gadgets)
    informer.add_index("n", lambda obj: str(obj["spec"]["n"]))
    lister, client, key = informer.lister, ours.client, ours.key("a")

    def shows(written):
        assert lister.get(key) == written
        assert lister.list() == lister.by_index("n", str(written["spec"]["n"])) == [written]
        assert lister.by_index("n", str(written["spec"]["n"] - 1)) == []
        return written

    obj = shows(ours.create("a", spec={"n": 1}))
    obj = shows(client.update({**obj, "spec": {"n": 2}}))
    shows(client.update_status({**obj, "status": {"n": 2}}))
    shows(ours.patch("a", spec={"n": 3}))
    obj = shows(client.apply(ours.manifest("a", spec={"n": 4})))
    client.patch(ours.kind, key, {"spec": {"n": 5}}, dry_run=True)
    client.delete(ours.kind, key, dry_run=True)
    shows(obj)
    ours.delete("a")
    assert (lister.get(key), lister.keys(), lister.by_index("n", "4")) == (None, [], [])
    shows(ours.create("a", spec={"n": 1}))


def test_it_can_be_switched_off(config_maps, deaf):
    informer, ours = deaf(config_maps, tuning={"fresh_reads": False})
    ours.create("a")
    assert informer.lister.keys() == []


def test_writes_move_objects_into_and_out_of_selectors(config_maps, deaf):
    secrets = config_maps.through(config_maps.client, kind=Kind("v1", "Secret"))
    informer, ours = deaf(secrets, label_selector="mine", field_selector="type=a/b")
    ours.create("wrong-type", {"labels": {"mine": ""}})
    ours.create("a", type="a/b")
    ours.through(ours.client, namespace="default").create(
        ours.namespace, {"labels": {"mine": ""}}, type="a/b"
    )
    assert informer.lister.keys() == []
    ours.patch("a", metadata={"labels": {"mine": ""}})
    assert informer.lister.keys() == [ours.key("a")]
    ours.patch("a", metadata={"labels": None})
    assert informer.lister.keys() == []


def test_a_write_is_trimmed_as_a_watch_event_would_be(config_maps, deaf):
    informer, ours = deaf(
        config_maps, metadata_only=True, transform=lambda o: o.update(seen=sorted(o))
    )
    ours.create("a", data={"k": "v"})
    shown = informer.lister.get(ours.key("a"))
    assert (shown["seen"], shown.partial) == (["apiVersion", "kind", "metadata"], True)


def test_a_deletion_shows_as_pending_until_the_last_finalizer_is_removed(config_maps, deaf):
    config_maps.create("a", {"finalizers": ["example.com/hold"]})
    informer, ours = deaf(config_maps)
    ours.delete("a")
    assert informer.lister.get(ours.key("a")).deletion_timestamp
    ours.patch("a", metadata={"finalizers": None})
    assert informer.lister.keys() == []


def test_a_pod_or_namespace_that_lingers_is_not_hidden(config_maps, deaf):
    pods = config_maps.through(config_maps.client, kind=Kind("v1", "Pod"))
    for name, node in (("scheduled", "node"), ("pending", "")):
        pods.create(name, spec={"nodeName": node, "containers": [{"name": "c", "image": "i"}]})
    spaces = pods.through(pods.client, kind=Kind("v1", "Namespace"))
    space_informer, _ = deaf(spaces, namespace=None)
    pod_informer, ours = deaf(pods)
    ours.delete("scheduled"), ours.delete("pending")
    assert [(obj.name, bool(obj.deletion_timestamp)) for obj in pod_informer.lister.list()] == [
        ("scheduled", True)
    ]
    ours.client.delete(spaces.kind, pods.namespace)
    assert space_informer.lister.get(pods.namespace).deletion_timestamp


def test_a_delete_hides_older_bearers_of_the_name_even_if_it_finds_nothing(config_maps, deaf):
    config_maps.create("reborn"), config_maps.create("gone")
    informer, ours = deaf(config_maps)
    config_maps.delete("reborn"), config_maps.create("reborn"), config_maps.delete("gone")
    ours.delete("reborn")
    with pytest.raises(NotFound):
        ours.delete("gone")
    assert informer.lister.keys() == []


def test_handlers_still_get_every_event_and_the_lister_never_goes_back(
    config_maps, deaf, fault_proxy, listen
):
    informer, ours = deaf(config_maps)
    heard, shown = listen(informer), []
    informer.add_handler(on_add=lambda obj: shown.append(informer.lister.keys()))
    ours.create("a"), ours.patch("a", data={"k": "v"}), ours.delete("a"), ours.create("b")
    late = listen(informer)
    fault_proxy.reset()
    for listener in (heard, late):
        listener.becomes(("add", "a"), ("update", "a"), ("delete", "a"), ("add", "b"))
    eventually(lambda: len(shown) == 2)
    assert shown == [[ours.key("b")]] * 2
    config_maps.create("a")  # somebody else's, under a name that we deleted
    eventually(lambda: informer.lister.get(ours.key("a")))


@pytest.mark.parametrize("route", ["scale", "another version"])
def test_a_write_that_cannot_be_laid_over_makes_readers_wait(gadgets, deaf, fault_proxy, route):
    gadgets.create("a", spec={"n": 1}), gadgets.create("other")
    informer, ours = deaf(gadgets)
    if route == "scale":
        ours.client.patch(ours.kind, ours.key("a"), {"spec": {"replicas": 2}}, subresource="scale")
    else:
        ours.client.patch(
            Kind(f"{ours.kind.group}/v2", "Gadget"), ours.key("a"), {"spec": {"n": 2}}
        )
    assert informer.lister.get(ours.key("other")) is not None
    for read in (lambda: informer.lister.get(ours.key("a")), informer.lister.list):
        with pytest.raises(StaleCache, match=f"write to {ours.key('a')}"):
            read()
    fault_proxy.reset()
    assert (
        eventually(lambda: informer.lister.get(ours.key("a")), ignore=StaleCache)["spec"]["n"] == 2
    )


def test_a_handler_that_writes_and_then_reads_does_not_deadlock(gadgets, factory_on, watching):
    informer, seen = watching(gadgets, on=factory_on(gadgets.client, read_timeout=30)), []

    def scale(obj):
        gadgets.client.patch(obj.kind, obj.key, {"spec": {"replicas": 5}}, subresource="scale")
        seen.append(informer.lister.get(obj.key)["spec"]["n"])

    informer.add_handler(on_add=scale)
    gadgets.create("a", spec={"n": 1})
    assert eventually(lambda: seen) == [5]
