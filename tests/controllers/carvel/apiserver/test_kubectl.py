"""The real kubectl, through kube-apiserver."""

import json
import subprocess

import pytest
import yaml

from kubeloop.client import ApiError
from kubeloop.controllers.carvel.kinds import PACKAGE, PACKAGE_METADATA
from kubeloop.testing import eventually

NAME = "app.example.com.1.0.0+build.1"


@pytest.fixture(autouse=True)
def _published(kube_client):
    """kube-apiserver fetches discovery and OpenAPI a little after the server is Available."""
    eventually(lambda: PACKAGE.api_version not in kube_client.discover().failed, timeout=120)
    index = f"apis/{PACKAGE.api_version}".encode()
    eventually(
        lambda: index in kube_client.request("GET", "/openapi/v3"), ignore=ApiError, timeout=120
    )


def test_a_package_is_applied_changed_listed_and_deleted(kubectl, packages):
    def manifest(**properties):
        schema = {"openAPIv3": {"properties": properties}}
        return packages.manifest(version="1.0.0+build.1", valuesSchema=schema)

    said = f"package.data.packaging.carvel.dev/{NAME}"
    assert kubectl("apply", "-f-", manifest=manifest(a={"type": "int"})) == f"{said} created\n"
    assert kubectl("apply", "-f-", manifest=manifest(b={"type": "int"})) == f"{said} configured\n"
    assert kubectl("apply", "-f-", manifest=manifest(b={"type": "int"})) == f"{said} unchanged\n"
    kubectl("patch", "pkg", NAME, "-p", '{"spec": {"releaseNotes": "patched"}}')
    kubectl("label", "package", NAME, "tier=new")

    found = json.loads(kubectl("get", "packages", NAME, "-ojson"))
    assert found["spec"] == {**manifest(b={"type": "int"})["spec"], "releaseNotes": "patched"}
    header, row = kubectl("get", "pkg", "--show-labels", "-ltier=new").splitlines()
    assert header.split() == ["NAME", "PACKAGEMETADATA", "NAME", "VERSION", "AGE", "LABELS"]
    assert row.split()[:3] + row.split()[4:] == [
        NAME,
        "app.example.com",
        "1.0.0+build.1",
        "tier=new",
    ]

    kubectl("delete", "pkg", NAME)
    absent = f'(NotFound): package.data.packaging.carvel.dev "{NAME}" not found'
    assert absent in kubectl("get", "pkg", NAME, fails=True)
    assert absent in kubectl("delete", "pkg", NAME, fails=True)


def test_apply_moves_to_the_server_side_without_overriding_others(kubectl, metadatas):
    name, server_side = "app.example.com", ("apply", "--server-side", "-f-")
    kubectl("apply", "-f-", manifest=metadatas.manifest(displayName="a", providerName="a"))
    metadatas.patch(name, {"spec": {"providerName": "theirs"}})

    both = metadatas.manifest(displayName="b", providerName="b")
    assert 'conflicts with "kubeloop"' in kubectl(*server_side, manifest=both, fails=True)
    own = metadatas.manifest(displayName="b")
    kubectl(*server_side, manifest=own)

    found = metadatas.get(name)
    assert found["spec"] == {"displayName": "b", "providerName": "theirs"}
    assert json.loads(found.annotations["kubectl.kubernetes.io/last-applied-configuration"]) == own


def test_get_follows_changes(kubectl, packages, control_plane):
    packages.create()
    with subprocess.Popen(
        [*kubectl.command, "get", "pkg", "--watch", "--no-headers", "--request-timeout=120s"],
        env=control_plane.environment(),
        stdout=subprocess.PIPE,
        text=True,
    ) as process:
        try:
            first = process.stdout.readline()
            packages.create(version="2.0.0")
            second = process.stdout.readline()
        finally:
            process.kill()
    assert [first.split()[2], second.split()[2]] == ["1.0.0", "2.0.0"]


@pytest.fixture
def document(kube_client):
    """The aggregator fetches it in its own time, and after a failure only a minute later."""
    path = f"/openapi/v3/apis/{PACKAGE.api_version}"
    return eventually(
        lambda: kube_client.request("GET", path), timeout=200, ignore=ApiError
    ).decode()


def test_explain_describes_the_served_kinds(kubectl, document):
    whole = kubectl("explain", "package")
    assert "KIND:       Package\n" in whole
    assert "One version of some software" in whole
    assert "imgpkgBundle" in kubectl("explain", "pkg.spec.template.spec.fetch")
    assert "shortDescription" in kubectl("explain", "pkgm.spec")


def test_openapi_names_nothing_that_is_not_served(document):
    assert "internalpackag" not in document.lower().replace(".", "")
    assert len(json.loads(document)["paths"]) == 6


def test_what_is_invalid_is_refused_with_its_field(kubectl, packages, metadatas):
    misnamed = (
        'is invalid: metadata.name: Invalid value: "notThis": '
        "must be <spec.refName> + '.' + <spec.version>"
    )
    for manifest, complaint in (
        (packages.manifest(metadata={"name": "notThis"}), misnamed),
        (metadatas.manifest("Not a name"), "is invalid: metadata.name"),
        (packages.manifest(colour="red"), 'unknown field "spec.colour"'),
    ):
        assert complaint in kubectl("apply", "-f-", manifest=manifest, fails=True)


def test_an_override_is_applied_and_deleted_while_the_global_object_shows(
    kubectl, metadatas, shared
):
    original = shared.through(kind=PACKAGE_METADATA).manifest(displayName="Global")
    kubectl("apply", "-f-", f"--namespace={shared.namespace}", manifest=original)

    kubectl("apply", "-f-", manifest=metadatas.manifest(displayName="Local"))
    assert metadatas.get("app.example.com")["spec"] == {"displayName": "Local"}
    kubectl("delete", "pkgm", "app.example.com")
    assert metadatas.get("app.example.com")["spec"] == {"displayName": "Global"}


def test_upstreams_own_manifests_get_upstreams_answers(kubectl, packages, corpus):
    folder = corpus / "carvel" / "e2e"
    for file in (
        "package-plus-in-name.yml",
        "package-values-schema.yml",
        "package-tag-selection.yml",
    ):
        kubectl("apply", "-f", folder / file)
        manifest = yaml.safe_load((folder / file).read_text())
        assert packages.get(manifest["metadata"]["name"])["spec"] == manifest["spec"]
    for file in ("package-invalid-name.yml", "metadata-invalid-name.yml"):
        assert "is invalid: metadata.name" in kubectl("apply", "-f", folder / file, fails=True)
