"""Each verb, through kube-apiserver."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest
import yaml

from kubeloop import Key
from kubeloop.client import (
    AlreadyExists,
    BadRequest,
    Conflict,
    Invalid,
    MethodNotAllowed,
    NotFound,
    RequestTooLarge,
    UnsupportedMediaType,
)
from kubeloop.controllers.carvel.kinds import INTERNAL_PACKAGE, INTERNAL_PACKAGE_METADATA, PACKAGE

NAME = "app.example.com.1.0.0"
YAML = {"Content-Type": "application/yaml"}


def managers(obj):
    return {
        (e["manager"], e["operation"], e["apiVersion"]) for e in obj["metadata"]["managedFields"]
    }


def test_a_package_is_stored_as_kapp_controller_stores_it(packages, kube_client):
    created = packages.create("pkg.test.carvel.dev")

    key = Key(packages.namespace, "e1lmebjkclpn8bj3c5p7cpbc5pi6athe64n30bhg")
    stored = kube_client.get(INTERNAL_PACKAGE, key)
    assert (stored.uid, stored.resource_version) == (created.uid, created.resource_version)
    assert stored["spec"] == created["spec"]
    assert managers(stored) == {("kubeloop", "Update", INTERNAL_PACKAGE.api_version)}
    assert managers(created) == {("kubeloop", "Update", PACKAGE.api_version)}


def test_a_package_that_go_s_encoder_wrote_opens_and_can_be_written_back(packages, kube_client):
    nulls = {"releasedAt": None, "valuesSchema": {"openAPIv3": None}}
    stored = packages.manifest("pkg.test.carvel.dev", **nulls)
    stored["apiVersion"], stored["kind"] = INTERNAL_PACKAGE
    stored["metadata"]["name"] = "e1lmebjkclpn8bj3c5p7cpbc5pi6athe64n30bhg"
    stored = kube_client.create(stored)

    found = packages.get("pkg.test.carvel.dev.1.0.0")
    assert (found.uid, found["spec"]) == (stored.uid, stored["spec"])
    found["spec"].update(nulls)
    assert kube_client.update(found).resource_version == stored.resource_version


def test_metadata_that_is_stored_already_opens_under_its_own_name(metadatas):
    stored = metadatas.through(kind=INTERNAL_PACKAGE_METADATA).create(displayName="App")

    found = metadatas.get("app.example.com")
    assert (found.kind, found.uid, found["spec"]) == (metadatas.kind, stored.uid, stored["spec"])


def test_a_stored_object_whose_name_is_not_encoded_spoils_no_list(packages):
    packages.through(kind=INTERNAL_PACKAGE).create("made-by-hand")
    packages.create()
    assert packages.names() == [NAME]


def test_a_version_may_hold_a_plus_and_capitals(packages):
    name = packages.create(version="1.0.0-RC.1+build.7").name

    assert packages.request("GET", name)["metadata"]["name"] == name == packages.get(name).name
    assert packages.names(field_selector={"metadata.name": name}) == [name]


def test_a_values_schema_reads_back_whole_and_unknown_fields_do_not(packages):
    schema = {"openAPIv3": {"properties": {"port": {"type": "int", "x-any": [1, 2.5, {}, "é"]}}}}
    packages.create(valuesSchema=schema, colour="red")

    spec = packages.get(NAME)["spec"]
    assert spec["valuesSchema"] == schema
    assert "colour" not in spec


def test_metadata_needs_no_spec(metadatas):
    manifest = metadatas.manifest()
    del manifest["spec"]
    assert metadatas.client.create(manifest)["spec"] == {}


@pytest.mark.parametrize("name", ["foo.1.0.0", "Not a name", "x" * 300])
def test_what_is_absent_is_named_in_the_served_terms(packages, metadatas, name):
    for shelf in (packages, metadatas):
        message = f'{shelf.kind.kind.lower()}.data.packaging.carvel.dev "{name}" not found'
        for verb in (shelf.get, shelf.delete, lambda name, shelf=shelf: shelf.patch(name, {})):
            with pytest.raises(NotFound) as caught:
                verb(name)
            assert str(caught.value) == message


def test_a_name_is_taken_once(packages):
    packages.create()
    with pytest.raises(AlreadyExists, match=f'^package.data.packaging.carvel.dev "{NAME}" already'):
        packages.create()


def test_an_update_needs_the_current_version(packages, kube_client):
    first = packages.create()
    first["spec"]["releaseNotes"] = "new"
    assert kube_client.update(first)["spec"]["releaseNotes"] == "new"

    with pytest.raises(Conflict, match=f'packages.data.packaging.carvel.dev "{NAME}"') as caught:
        kube_client.update(first)
    assert "internal" not in f"{caught.value} {caught.value.details}"


def test_a_put_creates_but_does_not_bring_back_what_was_deleted(packages, kube_client):
    created = kube_client.update(packages.manifest())
    packages.delete(NAME)
    with pytest.raises(NotFound):
        kube_client.update(created)


@pytest.mark.parametrize(
    ("type", "patch", "finalizers"),
    [
        ("merge", {"metadata": {"finalizers": ["a.io/2"]}}, ["a.io/2"]),
        ("strategic", {"metadata": {"finalizers": ["a.io/2"]}}, ["a.io/1", "a.io/2"]),
        (
            "json",
            [
                {"op": "test", "path": "/metadata/name", "value": NAME},
                {"op": "add", "path": "/metadata/finalizers/0", "value": "a.io/2"},
            ],
            ["a.io/2", "a.io/1"],
        ),
    ],
)
def test_each_type_of_patch_has_its_own_meaning(packages, type, patch, finalizers):
    packages.create(metadata={"finalizers": ["a.io/1"]})
    assert packages.patch(NAME, patch, type=type)["metadata"]["finalizers"] == finalizers


def test_a_patch_that_changes_nothing_writes_nothing(packages):
    created = packages.create(releaseNotes="same")
    patched = packages.patch(NAME, {"spec": {"releaseNotes": "same"}})
    assert patched.resource_version == created.resource_version


def test_patches_that_race_all_land(packages):
    packages.create()
    labels = {f"label-{n}": "yes" for n in range(6)}
    with ThreadPoolExecutor(len(labels)) as pool:
        patches = ({"metadata": {"labels": {label: "yes"}}} for label in labels)
        list(pool.map(lambda patch: packages.patch(NAME, patch), patches))
    assert packages.get(NAME).labels == labels


@pytest.mark.parametrize("field", ["uid", "resourceVersion"])
def test_a_patch_may_have_preconditions(packages, field):
    created = packages.create()
    with pytest.raises(Conflict, match=field):
        packages.patch(NAME, {"metadata": {field: "1", "labels": {"a": "b"}}})
    right = {field: created["metadata"][field], "labels": {"a": "b"}}
    assert packages.patch(NAME, {"metadata": right}).labels == {"a": "b"}


def test_server_side_apply_tracks_who_owns_what(packages, kube_client):
    kube_client.apply(packages.manifest(releaseNotes="a", licenses=["MIT"]), field_manager="one")
    part = {**packages.manifest(), "spec": {"releaseNotes": "b"}}

    with pytest.raises(Conflict, match=r'conflict with "one".*\.spec\.releaseNotes'):
        kube_client.apply(part, field_manager="two", force=False)
    kube_client.apply(part, field_manager="two")
    result = kube_client.apply(packages.manifest(), field_manager="one")

    assert result["spec"] == {**packages.manifest()["spec"], "releaseNotes": "b"}
    assert managers(result) == {(name, "Apply", PACKAGE.api_version) for name in ("one", "two")}


def test_an_apply_that_would_take_a_needed_field_away_is_refused(packages, kube_client):
    created = kube_client.apply(packages.manifest())
    with pytest.raises(Invalid, match=r"spec\.refName"):
        kube_client.apply({**packages.manifest(), "spec": {"releaseNotes": "only"}})
    assert packages.get(NAME) == created


def test_the_field_manager_defaults_to_the_callers_program(packages):
    created = packages.request("POST", body=packages.manifest(), headers={"User-Agent": "tool/1.0"})
    assert managers(created) == {("tool", "Update", PACKAGE.api_version)}


def test_a_dry_run_changes_nothing(packages, kube_client):
    before = packages.create()
    changed = packages.manifest(releaseNotes="dry")
    current = {**changed, "metadata": before["metadata"]}
    answers = [
        kube_client.create(packages.manifest(version="2.0.0", releaseNotes="dry"), dry_run=True),
        kube_client.update(current, dry_run=True),
        kube_client.apply(changed, dry_run=True),
        packages.patch(NAME, changed, dry_run=True),
    ]
    packages.delete(NAME, dry_run=True)
    packages.request("DELETE", NAME, query={"dryRun": "All"})
    assert len(packages.request("DELETE", query={"dryRun": "All"})["items"]) == 1
    with pytest.raises(Invalid, match="dryRun"):
        packages.request("DELETE", NAME, query={"dryRun": "true"})

    assert {answer["spec"]["releaseNotes"] for answer in answers} == {"dry"}
    assert packages.list() == [before]


def test_a_delete_honours_preconditions_and_finalizers(packages):
    created = packages.create(metadata={"finalizers": ["example.com/keep"]})
    with pytest.raises(Conflict, match="UID in the precondition"):
        packages.delete(NAME, uid="another")

    kept = packages.delete(NAME, uid=created.uid)
    assert (kept.name, kept.kind, bool(kept.deletion_timestamp)) == (NAME, PACKAGE, True)
    packages.patch(NAME, {"metadata": {"finalizers": None}})
    assert packages.names() == []


def test_a_delete_says_what_it_deleted(packages):
    uid = packages.create().uid
    details = packages.request("DELETE", NAME)["details"]
    assert details == {"name": NAME, "group": PACKAGE.group, "kind": "packages", "uid": uid}


def test_deletecollection_deletes_only_what_matches(packages):
    for name, tier in (
        ("a.example.com", "old"),
        ("b.example.com", "old"),
        ("c.example.com", "new"),
    ):
        packages.create(name, metadata={"labels": {"tier": tier}})

    query = {"labelSelector": "tier=old", "fieldSelector": "spec.refName!=b.example.com"}
    deleted = packages.request("DELETE", query=query)

    assert [obj["metadata"]["name"] for obj in deleted["items"]] == ["a.example.com.1.0.0"]
    assert packages.names() == ["b.example.com.1.0.0", "c.example.com.1.0.0"]


@pytest.mark.parametrize(
    ("changes", "complaint"),
    [
        ({"metadata": {"name": "other"}}, "metadata.name: .*must be <spec.refName> \\+ '.' \\+"),
        ({"name": "example.com"}, "spec.refName: .*at least three segments"),
        ({"name": "App.example.com"}, "spec.refName: .*lowercase"),
        ({"version": ""}, "spec.version: .*cannot be empty"),
        ({"version": "v1.0.0"}, "spec.version: .*must be valid semver: "),
        ({"version": 1.5}, "spec.version: .*in quotes"),
        ({"version": "1.0.0-" + "a" * 150}, "metadata.name: .*158 bytes"),
        ({"kubernetesVersionSelection": {"constraints": "~1"}}, "spec.kubernetesVersionSelection"),
        ({"kappControllerVersionSelection": {"constraints": "*"}}, "spec.kappControllerVersionS"),
        ({"template": None}, "spec.template.spec: Required value"),
        ({"template": {"spec": {"syncPeriod": "1d"}}}, "spec.template.spec.syncPeriod"),
        ({"licenses": "MIT"}, "spec.licenses: .*array"),
        ({"metadata": {"labels": {"a": "no spaces"}}}, "metadata.labels"),
        (
            {"valuesSchema": {"openAPIv3": json.loads('{"a":' * 250 + "1" + "}" * 250)}},
            "spec: .*nest",
        ),
    ],
)
def test_an_invalid_package_is_refused_with_its_field(packages, changes, complaint):
    manifest = packages.manifest(**changes)
    with pytest.raises(Invalid, match=f"is invalid: {complaint}") as caught:
        packages.client.create(manifest)

    details = caught.value.details
    assert (details["kind"], details["name"]) == ("Package", manifest["metadata"]["name"])
    assert [complaint.startswith(cause["field"][:20]) for cause in details["causes"]] == [True]


def test_no_verb_stores_an_invalid_package(packages, kube_client):
    before = packages.create()
    change = {"spec": {"version": "2.0.0"}}
    for write in (
        lambda: kube_client.update({**before, "spec": {**before["spec"], **change["spec"]}}),
        lambda: packages.patch(NAME, change),
        lambda: packages.patch(NAME, change, type="strategic"),
        lambda: kube_client.apply({**packages.manifest(), **change}),
        lambda: packages.patch(NAME, [{"op": "remove", "path": "/spec/version"}], type="json"),
    ):
        with pytest.raises(Invalid, match=r"metadata\.name"):
            write()
    assert packages.get(NAME) == before


def test_field_validation_refuses_or_warns_or_ignores(packages, control_plane):
    body = json.dumps(packages.manifest(colour="red")).encode()
    twice = body.replace(b'"colour"', b'"releaseNotes": "a", "releaseNotes"')
    warnings = []
    with control_plane.client(on_warning=warnings.append) as client:
        for data, complaint in (
            (body, 'unknown field "spec.colour"'),
            (twice, 'duplicate field "releaseNotes"'),
        ):
            for mode, expected in (("Ignore", []), ("Warn", [complaint]), (None, [complaint])):
                query = {"fieldValidation": mode, "dryRun": "All"}
                client.request("POST", packages.path, body=data, query=query)
                assert warnings == expected
                warnings.clear()
            with pytest.raises(BadRequest, match=complaint):
                client.request(
                    "POST", packages.path, body=data, query={"fieldValidation": "Strict"}
                )


def test_yaml_is_read_and_written(packages):
    manifest = yaml.safe_dump(packages.manifest(releasedAt="2024-05-01T12:00:00Z")).replace("'", "")
    headers = {**YAML, "Accept": "application/yaml"}
    answer = packages.client.request("POST", packages.path, body=manifest.encode(), headers=headers)
    assert b"releasedAt: '2024-05-01T12:00:00Z'" in answer


def test_a_request_that_makes_no_sense_is_told_why(packages):
    manifest = packages.manifest()
    elsewhere = packages.through(namespace="default").manifest()
    aliases = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60))
    protobuf = {"Content-Type": "application/vnd.kubernetes.protobuf"}
    for error, complaint, method, name, request in (
        (BadRequest, "cannot be decoded", "POST", "", {"body": b"{"}),
        (BadRequest, "cannot be decoded", "POST", "", {"body": b'{"a": NaN}'}),
        (BadRequest, "cannot be decoded", "POST", "", {"body": b'{"a": "\\ud800"}'}),
        (BadRequest, "too deeply", "POST", "", {"body": b"[" * 1_000_000}),
        (BadRequest, "aliases", "POST", "", {"body": aliases.encode(), "headers": YAML}),
        (BadRequest, "must be objects", "POST", "", {"body": []}),
        (BadRequest, "must be objects", "POST", "", {"body": {"metadata": "x"}}),
        (BadRequest, "the kind of", "POST", "", {"body": {**manifest, "kind": "Pod"}}),
        (BadRequest, "the namespace of", "POST", "", {"body": elsewhere}),
        (BadRequest, "the name of", "PUT", "other", {"body": manifest}),
        (UnsupportedMediaType, "application/json", "POST", "", {"body": b"x", "headers": protobuf}),
        (UnsupportedMediaType, "merge-patch", "PATCH", NAME, {"body": {}}),
        (MethodNotAllowed, "POST", "POST", NAME, {"body": manifest}),
        (NotFound, "could not find", "GET", f"{NAME}/status", {}),
        (RequestTooLarge, "limit is 3145728", "POST", "", {"body": b" " * (3 * 2**20 + 1)}),
    ):
        with pytest.raises(error, match=complaint):
            packages.request(method, name, **request)
    assert packages.names() == []


def test_no_collection_is_deleted_across_namespaces(kube_client):
    with pytest.raises(MethodNotAllowed):
        kube_client.request("DELETE", f"/apis/{PACKAGE.api_version}/packages")
