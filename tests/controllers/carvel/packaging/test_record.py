"""A cluster can move from upstream and back: the real kapp and we read each other's record."""

import json

import pytest
import yaml
from carvel_support import call
from carvel_support.packages import (
    ONE,
    OWNER,
    REF,
    TWO,
    package,
    package_metadata,
    repository,
    republish,
)

from kubeloop.controllers.carvel.kinds import CONFIG_MAP, PACKAGE, PACKAGE_METADATA

LABEL = "kapp.k14s.io/app"


@pytest.fixture
def kapp(tenant, carvel_plane):
    """Runs kapp on the repository's record, and gives the rows of the table that it prints."""

    def kapp(*args, app="repo.pkgr", stdin="", env=()):
        where = ["--app", app, "--namespace", tenant.namespace]
        options = ["--kubeconfig", carvel_plane.kubeconfig, "--yes", "--json"]
        output = json.loads(call("kapp", *args, *where, *options, stdin=stdin, env=env))
        return [row for table in output["Tables"] or () for row in table["Rows"] or ()]

    return kapp


@pytest.fixture
def upstream_sync(tenant, kapp):
    """Deploys objects with the annotations and flags that upstream uses for a repository."""
    annotations = {
        OWNER: f"{tenant.namespace}/repo",
        "kapp.k14s.io/disable-original": "",
        "kapp.k14s.io/disable-wait": "",
        "kapp.k14s.io/create-strategy": "fallback-on-update-or-noop",
    }
    flags = [
        "--wait=false",
        "--dangerous-scope-to-fallback-allowed-namespaces=true",
        "--existing-non-labeled-resources-check=false",
    ]

    def upstream_sync(*objects, **options):
        marked = [{**o, "metadata": o["metadata"] | {"annotations": annotations}} for o in objects]
        rows = kapp("deploy", "-f", "-", *flags, stdin=yaml.safe_dump_all(marked), **options)
        return {row["name"]: row["op"] for row in rows}

    return upstream_sync


def records(tenant):
    return {name for name in tenant.names(CONFIG_MAP) if name.startswith("repo")}


def test_kapp_inspects_continues_and_deletes_what_we_deployed(tenant, kapp, upstream_sync):
    repo = repository(tenant, package_metadata(), package("1.0.0"), package("2.0.0"))
    tenant.succeeds(repo)
    tenant.change(repo, paused=True)

    seen = {row["name"]: row["owner"] for row in kapp("inspect")}
    assert seen == dict.fromkeys([REF, ONE, TWO], "kapp")
    (change,) = kapp("app-change", "list")
    assert change["successful"] == "true"
    assert change["description"].startswith("update: Op: 3 create, 0 delete")

    assert upstream_sync(package_metadata(), package("1.0.0")) == {TWO: "delete"}
    kapp("delete", "--wait-check-interval=100ms", "--apply-check-interval=100ms")
    assert tenant.names(PACKAGE) | tenant.names(PACKAGE_METADATA) | records(tenant) == set()


@pytest.mark.parametrize(
    ("options", "name"),
    [
        ({}, "repo.pkgr"),
        ({"app": "repo-ctrl"}, "repo.pkgr"),
        ({"env": {"KAPP_FQ_CONFIGMAP_NAMES": "true"}}, "repo.pkgr.apps.k14s.io"),
    ],
)
def test_we_continue_from_kapp_s_record_without_a_write(tenant, upstream_sync, options, name):
    upstream_sync(package("1.0.0"), package("2.0.0"), **options)
    before = tenant.get(PACKAGE, ONE)

    repo = repository(tenant, package("1.0.0"), package_metadata())
    tenant.succeeds(repo)
    assert tenant.names(PACKAGE) == {ONE}
    assert tenant.get(PACKAGE, ONE).resource_version == before.resource_version
    assert {each for each in records(tenant) if "-change-" not in each} == {name}
    record = json.loads(tenant.data(name)["spec"])
    assert record["labelValue"] == before.labels[LABEL]
    assert {used["Kind"] for used in record["usedGKs"]} == {"Package", "PackageMetadata"}

    tenant.delete(repo)
    tenant.goes(repo)
    assert tenant.names(PACKAGE) | records(tenant) == set()


def test_five_changes_are_kept_and_the_record_names_the_last(tenant):
    repo = repository(tenant, package())
    for notes in "abcdef":
        tenant.succeeds(repo)
        republish(tenant, repo, package(releaseNotes=notes))
    tenant.succeeds(repo)
    changes = records(tenant) - {"repo.pkgr"}
    assert len(changes) == 5
    assert json.loads(tenant.data("repo.pkgr")["spec"])["lastChangeName"] in changes


def test_a_lost_record_strands_no_package(tenant):
    repo = repository(tenant, package("1.0.0"), package("2.0.0"))
    tenant.succeeds(repo)
    tenant.delete(tenant.get(CONFIG_MAP, "repo.pkgr"))

    tenant.succeeds(republish(tenant, repo, package("1.0.0")))
    assert tenant.names(PACKAGE) == {ONE}
    label = json.loads(tenant.data("repo.pkgr")["spec"])["labelValue"]
    assert tenant.get(PACKAGE, ONE).labels[LABEL] == label


def test_a_config_map_that_only_has_the_record_s_name_is_never_touched(tenant):
    mine = [tenant.create(CONFIG_MAP, name, data={"a": "b"}) for name in ("repo.pkgr", "repo-ctrl")]
    repo = repository(tenant, package())
    assert "but is not one" in tenant.fails(repo)["usefulErrorMessage"]
    tenant.delete(repo)
    tenant.goes(repo)
    assert [tenant.get(CONFIG_MAP, each.name) for each in mine] == mine
