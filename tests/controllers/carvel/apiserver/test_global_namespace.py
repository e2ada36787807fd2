"""The global namespace's objects, as other namespaces see them; and a namespace's end."""

import pytest

from kubeloop import Key
from kubeloop.client import Conflict, NamespaceTerminating, NotFound
from kubeloop.controllers.carvel.kinds import NAMESPACE, PACKAGE, PACKAGE_METADATA
from kubeloop.testing import eventually

NAME = "app.example.com.1.0.0"
OPT_OUT = "kapp-controller.carvel.dev/exclude-global-packages"


def opt_out(shelf):
    shelf.client.patch(NAMESPACE, shelf.namespace, {"metadata": {"annotations": {OPT_OUT: ""}}})


def has_opted_out(shelf):
    return OPT_OUT in shelf.client.get(NAMESPACE, shelf.namespace).annotations


def test_a_global_object_shows_as_if_it_were_local(packages, shared):
    for kind in (PACKAGE, PACKAGE_METADATA):
        created, local = shared.through(kind=kind).create(), packages.through(kind=kind)

        found = local.get(created.name)
        assert (found.uid, found.namespace) == (created.uid, local.namespace)
        assert local.list() == [found]
        assert local.list(field_selector={"metadata.namespace": local.namespace}) == [found]


def test_a_local_object_takes_a_global_ones_place(packages, shared):
    for name in ("b.example.com", "c.example.com"):
        shared.create(name, metadata={"labels": {"from": "global"}}, releaseNotes="global")
    for name in ("a.example.com", "b.example.com"):
        packages.create(name, releaseNotes="local")

    listed = [(obj.name[0], obj["spec"]["releaseNotes"]) for obj in packages.list()]
    assert listed == [("b", "local"), ("c", "global"), ("a", "local")]
    assert packages.get("b.example.com.1.0.0")["spec"]["releaseNotes"] == "local"
    assert packages.names(label_selector="from=global") == ["c.example.com.1.0.0"]


def test_a_merged_list_is_not_paged(packages, shared):
    for version in ("1.0.0", "2.0.0"):
        shared.create("global.example.com", version)
        packages.create("local.example.com", version)

    page = packages.request("GET", query={"limit": 1})
    assert (len(page["items"]), page["metadata"].get("continue") or None) == (4, None)


def test_nothing_is_merged_across_namespaces_or_where_it_is_not_wanted(packages, shared):
    shared.create("global.example.com")
    name = "global.example.com.1.0.0"
    everywhere = packages.client.list(PACKAGE, field_selector={"metadata.name": name})
    assert [obj.key for obj in everywhere] == [Key(shared.namespace, name)]

    opt_out(packages)
    for shelf in (packages, packages.through(namespace="no-such-namespace")):
        assert shelf.names() == []
        with pytest.raises(NotFound):
            shelf.get(name)


def test_a_watch_leaves_global_changes_out(packages, shared):
    with packages.watch() as watch:
        shared.create("global.example.com")
        packages.create()
        assert next(watch).object.name == NAME


@pytest.mark.parametrize("verb", ["update", "patch", "apply", "patch after opting out"])
def test_changing_a_global_object_makes_a_local_override(packages, shared, verb):
    owner = {"apiVersion": "v1", "kind": "Namespace", "name": shared.namespace}
    owner["uid"] = shared.client.get(NAMESPACE, shared.namespace).uid
    metadata = {"labels": {"a": "b"}, "annotations": {"c": "d"}, "ownerReferences": [owner]}
    original = shared.create(metadata=metadata, licenses=["MIT"])
    change = {**packages.manifest(), "spec": {"releaseNotes": "mine"}}

    if verb == "update":
        seen = packages.get(NAME)
        seen["spec"].update(change["spec"])
        packages.client.update(seen)
    elif verb == "apply":
        packages.client.apply(change)
    else:
        if verb != "patch":
            opt_out(packages)
        packages.patch(NAME, change)

    override = packages.get(NAME)
    assert override.uid != original.uid
    assert override["spec"] == {**original["spec"], "releaseNotes": "mine"}
    assert (override.labels, override.annotations) == ({"a": "b"}, {"c": "d"})
    assert "ownerReferences" not in override["metadata"]
    assert shared.get(NAME) == original


def test_a_stale_write_to_a_deleted_override_does_not_bring_it_back(packages, shared):
    original, override = shared.create(), packages.create()
    packages.delete(NAME)
    with pytest.raises(Conflict):
        packages.client.update(override)
    assert packages.get(NAME).uid == original.uid


def test_a_global_object_cannot_be_deleted_from_another_namespace(packages, shared):
    original = shared.create()
    with pytest.raises(NotFound):
        packages.delete(NAME)
    assert shared.get(NAME) == original


def test_deletecollection_opts_out_only_if_it_covers_every_global_object(packages, shared):
    packages.request("DELETE", query={"labelSelector": "any"})
    shared.create("a.example.com", metadata={"labels": {"any": "", "some": ""}})
    shared.create("b.example.com", metadata={"labels": {"any": ""}})
    packages.request("DELETE", query={"labelSelector": "some"})
    packages.request("DELETE", query={"fieldSelector": "spec.refName=a.example.com"})
    packages.request("DELETE", query={"dryRun": "All"})
    assert not has_opted_out(packages)

    packages.request("DELETE", query={"labelSelector": "any"})
    assert has_opted_out(packages)
    assert (len(packages.list()), len(shared.list())) == (0, 2)


def test_nothing_is_created_in_a_namespace_that_does_not_exist(packages):
    with pytest.raises(NotFound, match='namespaces "no-such-namespace" not found'):
        packages.through(namespace="no-such-namespace").create()


def test_a_namespace_that_holds_packages_and_sees_global_ones_finishes_deleting(packages, shared):
    fetch = {"imgpkgBundle": {"image": "a", "tagSelection": {"semver": {"constraints": "<9.0.0"}}}}
    for shelf in (packages, shared):
        created = shelf.create(template={"spec": {"fetch": [fetch]}})
        assert shelf.get(created.name)["spec"]["template"]["spec"]["fetch"] == [fetch]
        shelf.through(kind=PACKAGE_METADATA).create()
    client = packages.client

    client.delete(NAMESPACE, packages.namespace)

    with pytest.raises(NamespaceTerminating):
        eventually(
            lambda: not packages.client.create(packages.manifest(version="2.0.0"), dry_run=True)
        )
    selector = {"metadata.name": packages.namespace}
    eventually(lambda: not client.list(NAMESPACE, field_selector=selector), timeout=120)
    assert shared.names() == [NAME]
