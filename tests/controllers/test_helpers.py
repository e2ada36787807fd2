from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import pytest

from kubeloop import Kind, Object
from kubeloop.client import NotFound
from kubeloop.controllers import (
    OwnershipError,
    add_finalizer,
    controller_of,
    create_or_update,
    get_condition,
    has_finalizer,
    remove_condition,
    remove_finalizer,
    set_condition,
    set_owner,
)
from kubeloop.informers import InformerFactory

NO_REQUESTS = mock.NonCallableMock(spec=[])


def finalizers(things):
    return things.get("a")["metadata"].get("finalizers", [])


def test_finalizer_writes_from_an_old_copy_neither_erase_nor_revive_another(config_maps):
    client, old = config_maps.client, config_maps.create("a", {"finalizers": ["x.io/leaving"]})
    config_maps.patch("a", metadata={"finalizers": ["x.io/arriving"]})
    ours = add_finalizer(client, old, "x.io/ours")
    assert finalizers(config_maps) == ["x.io/arriving", "x.io/ours"]
    assert has_finalizer(ours, "x.io/ours") and not has_finalizer(old, "x.io/ours")

    config_maps.patch("a", metadata={"finalizers": ["x.io/ours", "x.io/third", "x.io/ours"]})
    remove_finalizer(client, ours, "x.io/ours")
    assert finalizers(config_maps) == ["x.io/third"]


def test_racing_controllers_all_get_their_finalizers_on_and_off(config_maps):
    client, names = config_maps.client, [f"x.io/f{n}" for n in range(6)]
    obj = config_maps.create("a")
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(lambda name: add_finalizer(client, obj, name), names))
        assert sorted(finalizers(config_maps)) == names
        deleting = config_maps.delete("a")
        list(pool.map(lambda name: remove_finalizer(client, deleting, name), names))
    assert config_maps.list() == []


def test_finalizer_helpers_write_nothing_when_nothing_changes(config_maps):
    obj = config_maps.create("a", {"finalizers": ["x.io/ours"]})
    assert add_finalizer(NO_REQUESTS, obj, "x.io/ours") is obj
    remove_finalizer(NO_REQUESTS, obj, "x.io/other")
    config_maps.delete("a")
    assert add_finalizer(config_maps.client, obj, "x.io/late").deletion_timestamp
    assert finalizers(config_maps) == ["x.io/ours"]


def test_finalizer_helpers_leave_a_namesake_alone_and_take_absence_as_removal(config_maps):
    client, old = config_maps.client, config_maps.create("a", {"finalizers": ["x.io/ours"]})
    config_maps.patch("a", metadata={"finalizers": None}), config_maps.delete("a")
    remove_finalizer(client, old, "x.io/ours")
    config_maps.create("a", {"finalizers": ["x.io/ours"]})
    remove_finalizer(client, old, "x.io/ours")
    with pytest.raises(NotFound, match="another has its name"):
        add_finalizer(client, old, "x.io/more")
    assert finalizers(config_maps) == ["x.io/ours"]


def test_a_transform_that_drops_finalizers_does_not_get_them_erased(config_maps):
    config_maps.create("a", {"finalizers": ["x.io/theirs"]})
    with InformerFactory(config_maps.client) as factory:
        informer = factory.get(
            config_maps.kind, namespace=config_maps.namespace, transform=lambda o: {}
        )
        add_finalizer(config_maps.client, informer.lister.get(config_maps.key("a")), "x.io/ours")
    assert finalizers(config_maps) == ["x.io/theirs", "x.io/ours"]


def owner(name, namespace="ns", version="v1", uid=None):
    metadata = {"namespace": namespace, "name": name, "uid": name if uid is None else uid}
    return Object({"apiVersion": f"x.io/{version}", "kind": "Owner", "metadata": metadata})


def test_an_owner_is_set_once_and_replaced_in_place():
    child = {"metadata": {"namespace": "ns", "name": "child"}}
    assert set_owner(child, owner("a"))
    assert not set_owner(child, owner("a"))
    assert set_owner(child, owner("b", namespace=""), controller=False)
    assert set_owner(child, owner("a", version="v2", uid="reborn"))
    assert [ref["uid"] for ref in child["metadata"]["ownerReferences"]] == ["reborn", "b"]
    assert controller_of(child)["blockOwnerDeletion"] is True


@pytest.mark.parametrize(
    ("namespace", "second", "message"),
    [
        ("ns", owner("b"), "is controlled by Owner a"),
        ("other", owner("a"), "not in its namespace"),
        ("", owner("a"), "not in its namespace"),
        ("ns", owner("a", uid=""), "has no uid"),
    ],
)
def test_an_owner_that_would_not_hold_is_refused(namespace, second, message):
    child = {"metadata": {"namespace": namespace, "name": "child"}}
    set_owner(child, owner("a", namespace=""))
    with pytest.raises(OwnershipError, match=message):
        set_owner(child, second)


def test_a_condition_changes_only_when_it_must_and_its_time_only_with_its_status(gadgets):
    obj = gadgets.create("a", spec={})
    assert set_condition(obj, "Ready", False, reason="Waiting")
    assert set_condition(obj, "Other", "Unknown", reason="Long", message="é" * 20_000)
    get_condition(obj, "Ready")["lastTransitionTime"] = "2000-01-01T00:00:00Z"
    obj = gadgets.client.update_status(obj)
    assert not set_condition(obj, "Ready", "False", reason="Waiting")
    assert len(get_condition(obj, "Other")["message"].encode()) == 32768

    obj = gadgets.patch("a", spec={"n": 1})
    assert set_condition(obj, "Ready", False, reason="Waiting")
    ready = get_condition(obj, "Ready")
    assert (ready["observedGeneration"], ready["lastTransitionTime"][:4]) == (2, "2000")
    assert set_condition(obj, "Ready", True, reason="Done")
    assert ready["lastTransitionTime"][:4] != "2000"
    assert (remove_condition(obj, "Other"), remove_condition(obj, "Other")) == (True, False)
    with pytest.raises(ValueError, match="must be one word"):
        set_condition(obj, "Ready", True, reason="all done")


def test_create_or_update_writes_only_on_a_difference(config_maps, gadgets):
    parent, key = gadgets.create("parent"), config_maps.key("a")

    def ensure(value, client=config_maps.client, **options):
        return create_or_update(
            client,
            config_maps.kind,
            key,
            lambda obj: obj.update(data={"k": value}),
            owner=parent,
            **options,
        )

    assert [ensure(value).action for value in "112"] == ["created", "unchanged", "updated"]
    assert controller_of(config_maps.get("a"))["uid"] == parent.uid
    with InformerFactory(config_maps.client) as factory:
        lister = factory.get(config_maps.kind, namespace=key.namespace).lister
        assert ensure("2", NO_REQUESTS, lister=lister) == (config_maps.get("a"), "unchanged")
    with pytest.raises(ValueError, match="must not change which object"):
        create_or_update(
            config_maps.client, config_maps.kind, key, lambda o: o["metadata"].update(name="b")
        )


@pytest.mark.parametrize("race", ["create", "patch", "delete"])
def test_create_or_update_starts_again_after_losing_a_race(config_maps, race):
    if race != "create":
        config_maps.create("a")
    interference = [race]

    def mutate(obj):
        if interference:
            arguments = {} if interference.pop() == "delete" else {"data": {"theirs": ""}}
            getattr(config_maps, race)("a", **arguments)
        obj.setdefault("data", {})["ours"] = ""

    result = create_or_update(
        config_maps.client, Kind("v1", "ConfigMap"), config_maps.key("a"), mutate
    )
    assert sorted(result.object["data"]) == (["ours"] if race == "delete" else ["ours", "theirs"])
