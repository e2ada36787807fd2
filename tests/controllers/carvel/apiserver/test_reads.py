"""Lists, selectors, tables, metadata and watches, through kube-apiserver."""

import json
import re
import uuid

import pytest

from kubeloop import Key
from kubeloop.client import ApiError, BadRequest, Gone
from kubeloop.controllers.carvel.kinds import PACKAGE
from kubeloop.informers import InformerFactory
from kubeloop.testing import eventually

TABLE = {"Accept": "application/json;as=Table;v=v1;g=meta.k8s.io,application/json"}
A1, A2, B1 = "a.example.com.1.0.0", "a.example.com.2.0.0", "b.example.com.1.0.0"


@pytest.fixture
def three(packages):
    packages.create("a.example.com", metadata={"labels": {"tier": "old"}})
    packages.create("a.example.com", "2.0.0")
    packages.create("b.example.com", metadata={"labels": {"tier": "old"}})
    return packages


def events(shelf, **query):
    """Those of a watch that the server ends after a second."""
    query = {"watch": "1", "timeoutSeconds": 1, **query}
    body = shelf.client.request("GET", shelf.path, query=query)
    return [json.loads(line) for line in body.splitlines()]


def test_selectors_see_the_served_names(three):
    for fields, labels, expected in (
        ("spec.refName=a.example.com", "", [A1, A2]),
        ("spec.refName!=a.example.com", "", [B1]),
        ("spec.refName==a.example.com", "tier in (old)", [A1]),
        (f"metadata.name={A2}", "", [A2]),
        (f"metadata.name!={A2},metadata.namespace={three.namespace}", "", [A1, B1]),
        (f"metadata.name={A1},metadata.name={A2}", "", []),
        ("metadata.namespace=default", "", []),
        ("", "!tier", [A2]),
    ):
        assert three.names(field_selector=fields, label_selector=labels) == expected


def test_a_selector_that_cannot_work_is_refused(packages, metadatas):
    for shelf, query, complaint in (
        (packages, {"fieldSelector": "spec.version=1"}, "not supported: spec.version"),
        (metadatas, {"fieldSelector": "spec.refName=a", "watch": "1"}, "not supported"),
        (packages, {"fieldSelector": "metadata.name"}, "path=value"),
        (packages, {"labelSelector": "a in"}, "label selector"),
    ):
        with pytest.raises(BadRequest, match=complaint):
            shelf.request("GET", query=query)


def test_a_list_comes_in_pages_and_across_namespaces(three, kube_client):
    pages = kube_client.pages(PACKAGE, namespace=three.namespace, page_size=2)
    assert [[obj.name for obj in page] for page in pages] == [[A1, A2], [B1]]

    everywhere = kube_client.list(PACKAGE, field_selector={"metadata.namespace": three.namespace})
    assert [obj.key for obj in everywhere] == [Key(three.namespace, name) for name in (A1, A2, B1)]


def test_a_table_of_packages_has_kapp_controllers_columns(three):
    table = three.request("GET", headers=TABLE)

    columns = [column["name"] for column in table["columnDefinitions"]]
    assert columns == ["Name", "PackageMetadata Name", "Version", "Age"]
    *cells, age = table["rows"][1]["cells"]
    assert cells == [A2, "a.example.com", "2.0.0"]
    assert re.fullmatch(r"(\d+m)?\d+s", age)
    assert table["metadata"]["resourceVersion"]
    for include, kind in (("", "PartialObjectMetadata"), ("Object", "Package"), ("None", None)):
        (row,) = three.request("GET", A1, headers=TABLE, query={"includeObject": include})["rows"]
        assert (row["object"] or {}).get("kind") == kind


def test_a_table_of_metadata_cuts_long_cells_between_characters(metadatas):
    metadatas.create(displayName="App", categories=["a" * 25, "b" * 24], shortDescription="é" * 26)

    table = metadatas.request("GET", headers=TABLE)

    columns = [column["name"] for column in table["columnDefinitions"]]
    assert columns == ["Name", "Display Name", "Categories", "Short Description", "Age"]
    assert table["rows"][0]["cells"][1:4] == ["App", f"{'a' * 25},{'b' * 24}", "é" * 23 + "..."]


def test_metadata_alone_is_served_on_request(three, kube_client):
    with three.watch(metadata_only=True) as watch:
        watched = next(watch).object
    got = kube_client.get(PACKAGE, watched.key, metadata_only=True)
    for obj in (watched, got, *three.list(metadata_only=True)):
        assert obj.name in (A1, A2, B1)
        assert "spec" not in obj


def test_protobuf_gives_way_to_json_or_is_refused(three):
    protobuf = "application/vnd.kubernetes.protobuf"
    both = f"{protobuf};as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json;q=0.5"
    assert three.request("GET", headers={"Accept": both})["kind"] == "PackageList"
    with pytest.raises(ApiError, match="only application/json") as caught:
        three.request("GET", headers={"Accept": protobuf})
    assert caught.value.code == 406


@pytest.mark.parametrize(
    "selector",
    [
        {"field_selector": "spec.refName=a.example.com"},
        {"field_selector": f"metadata.name={A1}"},
        {"field_selector": f"metadata.name!={B1},metadata.namespace!=default"},
        {"label_selector": "wanted"},
    ],
)
def test_a_watch_delivers_the_changes_that_match(packages, selector):
    start = packages.list().resource_version
    packages.create("b.example.com")
    packages.create("a.example.com", metadata={"labels": {"wanted": "yes"}})
    with packages.watch(resource_version=start, **selector) as watch:
        patched = packages.patch(A1, {"spec": {"releaseNotes": "new"}})
        packages.delete(A1)
        changes = (event for event in watch if event.type != "BOOKMARK")
        seen = [next(changes) for _ in range(3)]

    assert [(e.type, e.object.name) for e in seen] == [
        (change, A1) for change in ("ADDED", "MODIFIED", "DELETED")
    ]
    assert seen[1].object == patched


def test_a_watch_of_one_name_in_its_path_keeps_its_field_selector(three):
    path = f"/apis/{PACKAGE.api_version}/watch/namespaces/{three.namespace}/packages/{A2}"
    for fields, expected in (("spec.refName=a.example.com", [A2]), (f"metadata.name={A1}", [])):
        body = three.client.request(
            "GET", path, query={"timeoutSeconds": 1, "fieldSelector": fields}
        )
        assert [json.loads(e)["object"]["metadata"]["name"] for e in body.splitlines()] == expected


def test_a_watch_ends_at_its_timeout_with_a_bookmark_only_if_asked(packages, shared, in_background):
    packages.create()
    path = f"/apis/{PACKAGE.api_version}/watch/namespaces/{packages.namespace}/packages"

    def last_event():
        # kube-apiserver sends a bookmark 2 s before the end, if it has news and is not too busy.
        query = {"timeoutSeconds": 4}
        plain = in_background(lambda _: packages.client.request("GET", path, query=query))
        with packages.watch(timeout=4) as watch:
            elsewhere = packages.client.apply(shared.manifest(releaseNotes=uuid.uuid4().hex))
            change, obj = list(watch)[-1]
        if change != "BOOKMARK":
            return None
        return obj, elsewhere, [json.loads(line)["type"] for line in plain.result().splitlines()]

    bookmark, elsewhere, without_asking = eventually(last_event, timeout=60)

    assert bookmark.kind == PACKAGE
    assert int(bookmark.resource_version) >= int(elsewhere.resource_version)
    assert without_asking == ["ADDED"]


def test_a_streamed_list_ends_with_its_marker(three, shared):
    shared.create("global.example.com")
    query = {"resourceVersionMatch": "NotOlderThan", "allowWatchBookmarks": "true"}

    *added, end = events(three, sendInitialEvents="true", **query)[:5]

    assert [event["object"]["metadata"]["name"] for event in added] == three.names()
    assert end["type"] == "BOOKMARK"
    assert end["object"]["metadata"]["annotations"] == {"k8s.io/initial-events-end": "true"}


def test_a_watch_from_an_expired_version_says_so(packages):
    with pytest.raises(Gone), packages.watch(resource_version="1") as watch:
        next(watch)


def test_an_informer_follows_packages_and_reads_its_own_writes(three, control_plane):
    with control_plane.client() as client, InformerFactory(client) as informers:
        informer = informers.get(PACKAGE, namespace=three.namespace)
        informers.wait_for_sync(60)
        own, key = three.through(client=client), Key(three.namespace, "c.example.com.1.0.0+x")

        created = own.create("c.example.com", "1.0.0+x")
        assert informer.lister.get(key) == created
        own.patch(key.name, {"spec": {"releaseNotes": "new"}})
        assert informer.lister.get(key)["spec"]["releaseNotes"] == "new"
        own.delete(key.name)
        assert informer.lister.get(key) is None

        three.delete(A1)
        eventually(lambda: {obj.name for obj in informer.lister.list()} == {A2, B1})
