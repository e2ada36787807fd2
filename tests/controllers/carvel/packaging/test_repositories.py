import subprocess

import pytest
import yaml
from builders import manifest
from carvel_support import tar_of
from carvel_support.aggregation import GLOBAL_NAMESPACE
from carvel_support.packages import (
    ONE,
    OWNER,
    REF,
    TWO,
    install,
    offer,
    package,
    package_metadata,
    repository,
    republish,
    sync_again,
    tree,
)
from carvel_support.programs import PATIENCE
from carvel_support.samples import SEE_MESSAGE, config_map, lock
from carvel_support.tenant import Tenant

from kubeloop import Key
from kubeloop.controllers.carvel.kinds import (
    APP,
    CONFIG_MAP,
    INTERNAL_PACKAGE,
    NAMESPACE,
    PACKAGE,
    PACKAGE_METADATA,
    PACKAGE_REPOSITORY,
    SECRET,
)
from kubeloop.testing import eventually


def versions(tenant):
    """The resource version of all that a repository writes."""
    kinds = (PACKAGE, PACKAGE_METADATA, CONFIG_MAP, SECRET)
    found = (obj for kind in kinds for obj in tenant.client.list(kind, namespace=tenant.namespace))
    return {obj.name: obj.resource_version for obj in found if obj.name != "kube-root-ca.crt"}


def from_bundle(image):
    return package(app={"fetch": [{"imgpkgBundle": {"image": image}}]})


def image_of(tenant):
    return tenant.get(PACKAGE, ONE).at("spec", "template", "spec", "fetch")[0]["imgpkgBundle"]


@pytest.fixture(scope="module", autouse=True)
def doomed_namespace(controller, admin):
    """kube-controller-manager takes 13 s of pauses over it, which pass while other tests run."""
    tenant = Tenant(admin)
    tenant.succeeds(repository(tenant, package(), package_metadata()))
    tenant.succeeds(install(tenant))
    return tenant, admin.delete(NAMESPACE, Key("", tenant.namespace))


@pytest.fixture(scope="module")
def missing_bundle(controller, admin, registry):
    """Its fetch pauses for 4 s between tries, so the first test with a registry starts it."""
    tenant = Tenant(admin)
    return tenant, repository(tenant, fetch={"imgpkgBundle": {"image": f"{registry.host}/absent"}})


@pytest.mark.usefixtures("missing_bundle")
def test_a_bundle_s_packages_appear_with_their_images_pinned(tenant, registry):
    tag, pinned = f"{registry.host}/shop:1", f"{registry.host}/shop@sha256:{'a' * 64}"
    files = tree(package_metadata(), from_bundle(tag)) | lock({tag: pinned})
    registry.push_bundle("pinning", files)
    repo = repository(tenant, fetch={"imgpkgBundle": {"image": f"{registry.host}/pinning"}})

    status = tenant.succeeds(repo)
    assert [status[stage]["exitCode"] for stage in ("fetch", "template", "deploy")] == [0, 0, 0]
    assert status["deploy"]["finished"] is True
    assert "Op: 2 create, 0 delete, 0 update" in status["deploy"]["stdout"]
    assert image_of(tenant) == {"image": pinned}
    for obj in (tenant.get(PACKAGE, ONE), tenant.get(PACKAGE_METADATA, REF)):
        assert obj.annotations[OWNER] == f"{tenant.namespace}/repo"
    assert tenant.names(APP) == set()

    before = versions(tenant)
    assert tenant.succeeds(sync_again(tenant, repo))["consecutiveReconcileSuccesses"] == 2
    assert versions(tenant) == before


def test_a_relocated_bundle_s_images_point_at_its_own_repository(tenant, registry):
    content, tag = {"config.yml": "{}"}, f"{registry.host}/origin:1"
    origin, copy = (registry.push_image(name, content) for name in ("origin", "mirror"))
    image = registry.push_bundle("mirror", tree(from_bundle(tag)) | lock({tag: origin}), tag="repo")
    tenant.succeeds(repository(tenant, fetch={"imgpkgBundle": {"image": image}}))
    assert image_of(tenant) == {"image": copy}


def test_only_a_bundle_is_pinned_and_an_image_may_be_chosen_by_tag(tenant, registry):
    for version in ("1.0.0", "1.1.0", "2.0.0"):
        tag = f"{registry.host}/shop:{version}"
        files = tree(from_bundle(tag)) | lock({tag: f"{registry.host}/shop@sha256:{'a' * 64}"})
        registry.push_image("tagged", files, tag=f"v{version}")
    source = {"url": f"{registry.host}/tagged", "tagSelection": {"semver": {"constraints": "1.x"}}}
    tenant.succeeds(repository(tenant, fetch={"image": source}))
    assert image_of(tenant) == {"image": f"{registry.host}/shop:1.1.0"}


def test_a_folder_of_a_git_branch_is_a_repository(tenant, web, require_programs):
    require_programs("git")
    git = web.git_repository()
    git.commit({f"stable/{path}": text for path, text in tree(package()).items()}, branch="live")
    source = {"url": git.url, "ref": "origin/live", "subPath": "stable"}
    tenant.succeeds(repository(tenant, fetch={"git": source}))
    assert tenant.names(PACKAGE) == {ONE}


def test_an_archive_behind_a_private_ca_needs_the_config(tenant, tls_web, authority, configure):
    url = tls_web.put("packages.tar", tar_of(tree(package())))
    repo = repository(tenant, fetch={"http": {"url": url}})
    assert "certificate signed by unknown authority" in tenant.fails(repo)["usefulErrorMessage"]

    configure(caCerts=authority.certificate.decode())
    tenant.succeeds(sync_again(tenant, repo))
    assert tenant.names(PACKAGE) == {ONE}


def test_a_change_to_the_config_map_that_holds_the_files_is_a_sync(tenant):
    files = tenant.create(CONFIG_MAP, "files", data={"a.yml": yaml.safe_dump(package())})
    source = {"configMapRef": {"name": "files", "directoryPath": "packages"}}
    tenant.succeeds(repository(tenant, fetch={"inline": {"pathsFrom": [source]}}))
    change = {"data": {"a.yml": yaml.safe_dump(package("2.0.0"))}}
    tenant.client.patch(CONFIG_MAP, files.key, change)
    eventually(lambda: tenant.names(PACKAGE) == {TWO}, timeout=PATIENCE)


def test_a_missing_bundle_fails_the_fetch_and_kubectl_shows_it(
    missing_bundle, carvel_plane, kubectl_path
):
    tenant, repo = missing_bundle

    status = tenant.fails(repo)
    assert status["conditions"][0]["message"] == f"Fetching resources: {SEE_MESSAGE}"
    assert status["fetch"]["exitCode"] == 1
    assert status["usefulErrorMessage"].startswith("vendir: Error: Syncing directory '0':")
    assert not status.keys() & {"template", "deploy"}

    command = [kubectl_path, "get", "pkgr", "-n", tenant.namespace]
    head, row = subprocess.check_output(command, env=carvel_plane.environment()).splitlines()
    assert row[head.index(b"DESCRIPTION") :].startswith(b"Reconcile failed")
    tenant.rest()


TEMPLATED = """\
# An ordinary comment.
#@ for version in ["1.0.0", "2.0.0"]:
---
apiVersion: data.packaging.carvel.dev/v1alpha1
kind: Package
metadata:
  name: #@ "shop.example.com." + version
  namespace: kube-system
  labels: {tier: "1"}
spec:
  refName: shop.example.com
  version: #@ version
  releasedAt: 2024-05-01T14:00:00+02:00
  releaseNotes: ""
  licenses: []
  colour: unknown
  template:
    spec:
      syncPeriod: 90s
      fetch: [{git: {depth: 0, colour: unknown}}, {inline: {paths: {empty: ""}}}]
      template: [{ytt: {strict: false}}]
  valuesSchema:
    openAPIv3: {examples: [1.0e+6, 0.5, "1e+06", "on", 2024-05-01, "", "null", null, {80: false}]}
#@ end
"""


def test_templates_run_and_all_but_the_two_kinds_and_their_fields_is_dropped(tenant):
    others = [config_map(), {**package("3.0.0"), "apiVersion": "example.com/v1"}, ["a list"]]
    paths = {"packages/deep/er.yml": TEMPLATED, "beside.yml": yaml.safe_dump(package("4.0.0"))}
    repo = repository(tenant, fetch={"inline": {"paths": paths | tree(*others)}})
    tenant.succeeds(repo)

    assert tenant.names(PACKAGE) == {ONE, TWO}
    assert tenant.find(CONFIG_MAP, "made") is None
    assert tenant.get(PACKAGE, ONE).labels["tier"] == "1"
    examples = [1000000, 0.5, "1e+06", "on", "2024-05-01", "", "null", None, {"80": False}]
    assert tenant.get(PACKAGE, ONE)["spec"] == {
        "refName": REF,
        "version": "1.0.0",
        "releasedAt": "2024-05-01T12:00:00Z",
        "template": {
            "spec": {
                "syncPeriod": "1m30s",
                "fetch": [{"git": {"depth": 0}}, {"inline": {"paths": {"empty": ""}}}],
                "template": [{"ytt": {}}],
            }
        },
        "valuesSchema": {"openAPIv3": {"examples": examples}},
    }
    again = tenant.succeeds(sync_again(tenant, repo))
    assert "Op: 0 create, 0 delete, 0 update" in again["deploy"]["stdout"]


def test_a_sync_updates_restores_and_prunes_its_own_and_nothing_else(tenant):
    def schema(default):
        return {"openAPIv3": {"default": default}}

    edited, removed = package("2.0.0"), package("3.0.0")
    repo = repository(tenant, package(valuesSchema=schema(1)), edited, removed, package_metadata())
    tenant.succeeds(repo)
    marks = tenant.get(PACKAGE, ONE)["metadata"]
    copied = {field: marks[field] for field in ("labels", "annotations")}
    offer(tenant, package("8.0.0"), package("9.0.0", metadata=copied))
    tenant.change(tenant.get(PACKAGE, TWO), releaseNotes="by hand")

    tenant.succeeds(republish(tenant, repo, package(valuesSchema=schema(True)), edited, edited))
    assert tenant.names(PACKAGE) == {ONE, TWO, f"{REF}.8.0.0", f"{REF}.9.0.0"}
    assert tenant.names(PACKAGE_METADATA) == set()
    assert tenant.get(PACKAGE, ONE).uid == marks["uid"]
    assert tenant.get(PACKAGE, ONE).at("spec", "valuesSchema", "openAPIv3", "default") is True
    assert "releaseNotes" not in tenant.get(PACKAGE, TWO)["spec"]


DEEP = """\
#@ def nested():
#@   value = []
#@   for _ in range(5000):
#@     value = [value]
#@   end
#@   return value
#@ end
---
deep: #@ nested()
"""
LONG = """\
apiVersion: data.packaging.carvel.dev/v1alpha1
kind: Package
metadata:
  name: #@ "x" * 2000000
spec: {licenses: MIT}
"""
GOOD = package("2.0.0")
BROKEN = [
    ({"other/a.yml": "{}"}, "must contain 'packages/' directory but did not"),
    ({"packages/a.yml": "a: [unclosed"}, "ytt: Error"),
    ({"packages/a.yml": DEEP}, "nests more than 200 levels deep"),
    ({"packages/a.yml": LONG}, "bytes left out"),
    (tree(config_map()), "holds no Package or PackageMetadata"),
    (tree(GOOD, package("3.0")), 'spec.version: Invalid value: "3.0": must be valid semver'),
    (tree(GOOD, package_metadata("short")), "packagemetadata/short"),
    (tree(GOOD, package(licenses="MIT")), "spec.licenses: must be of type array"),
    (tree(GOOD, package(releasedAt="May")), "spec.releasedAt: must be a time"),
    (tree(GOOD, package(metadata={"labels": {"a": 1}})), "labels.a: must be of type string"),
    (tree(GOOD, package("2.0.0", licenses=["MIT"])), "multiple times with different content"),
    (tree(*(package(f"{n}") for n in range(25))), "... and 5 more"),
]


def test_a_broken_repository_says_what_is_wrong_and_changes_nothing(tenant):
    repo = repository(tenant, package())
    tenant.succeeds(repo)
    before = versions(tenant)
    for paths, words in BROKEN:
        patch = [{"op": "replace", "path": "/spec/fetch/inline/paths", "value": paths}]
        tenant.client.patch(repo.kind, repo.key, patch, type="json")
        assert words in tenant.fails(repo)["usefulErrorMessage"]
        assert versions(tenant) == before


def test_nothing_is_pruned_when_the_server_refuses_a_write(tenant):
    repo = repository(tenant, package())
    tenant.succeeds(repo)
    refused = package("2.0.0", metadata={"labels": {"a": "not a label"}})

    status = tenant.fails(republish(tenant, repo, refused))
    assert status["conditions"][0]["message"] == f"Deploying: {SEE_MESSAGE}"
    assert status["deploy"]["exitCode"] == 1
    assert status["usefulErrorMessage"].startswith(f"create package/{TWO} (")
    assert tenant.names(PACKAGE) == {ONE}


def test_deleting_waits_while_paused_then_removes_its_own_and_the_old_finalizer(tenant):
    stays = package("2.0.0", metadata={"annotations": {"kapp.k14s.io/delete-strategy": "orphan"}})
    offer(tenant, package("3.0.0"))
    repo = repository(tenant, package(), stays, package_metadata())
    tenant.succeeds(repo)
    old = "finalizers.packaging.carvel.dev/delete"
    patch = [{"op": "add", "path": "/metadata/finalizers/-", "value": old}]
    tenant.client.patch(repo.kind, repo.key, patch, type="json")

    tenant.change(repo, paused=True)
    tenant.delete(repo)
    tenant.status_when(repo, lambda status: status["friendlyDescription"] == "Paused")
    assert ONE in tenant.names(PACKAGE)

    tenant.change(repo, paused=False)
    tenant.goes(repo)
    assert versions(tenant).keys() == {TWO, f"{REF}.3.0.0"}
    assert "kapp.k14s.io/app" not in tenant.get(PACKAGE, TWO).labels


def test_deleting_a_repository_in_the_middle_of_a_sync_strands_nothing(tenant):
    with tenant.client.watch(INTERNAL_PACKAGE, namespace=tenant.namespace) as events:
        repo = repository(tenant, *(package(f"1.{minor}.0") for minor in range(100)))
        next(iter(events))
        tenant.delete(repo)
    tenant.goes(repo)
    assert versions(tenant) == {}


def test_a_local_repository_overrides_a_global_one_and_prunes_none_of_it(tenant, admin):
    spec = {"fetch": {"inline": {"paths": tree(package("1.0.0"), package("2.0.0"))}}}
    where = {"namespace": GLOBAL_NAMESPACE}
    shared = admin.create(manifest(PACKAGE_REPOSITORY, "repo", where, spec=spec))
    try:
        tenant.succeeds(shared)
        local = repository(tenant, package("1.0.0", releaseNotes="local"))
        tenant.succeeds(local)
        assert tenant.get(PACKAGE, ONE).annotations[OWNER] == str(local.key)
        tenant.delete(local)
        tenant.goes(local)
        owners = {tenant.get(PACKAGE, name).annotations[OWNER] for name in (ONE, TWO)}
        assert owners == {str(shared.key)}
    finally:
        tenant.delete(shared)
        tenant.goes(shared)


def test_a_namespace_with_a_repository_and_an_install_finishes_deleting(doomed_namespace):
    tenant, namespace = doomed_namespace
    tenant.goes(namespace)
