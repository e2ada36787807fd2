"""Two repositories of one namespace that offer the same name."""

import pytest
from carvel_support.packages import (
    ONE,
    OWNER,
    REF,
    offer,
    package,
    package_metadata,
    repository,
    republish,
    sync_again,
)

from kubeloop import Key, Stop
from kubeloop.controllers.carvel.apiserver.resources import PACKAGES
from kubeloop.controllers.carvel.kinds import PACKAGE, PACKAGE_METADATA
from kubeloop.controllers.carvel.packaging.entries import Entry
from kubeloop.controllers.carvel.packaging.errors import PackagingError
from kubeloop.controllers.carvel.packaging.publisher import Publisher


def revised(revision, **spec):
    annotations = {} if revision is None else {"packaging.carvel.dev/revision": revision}
    return package(metadata={"annotations": annotations}, **spec)


def owners(tenant):
    kinds = (PACKAGE, PACKAGE_METADATA)
    found = (obj for kind in kinds for obj in tenant.client.list(kind, namespace=tenant.namespace))
    return {obj.name: Key.parse(obj.annotations[OWNER]).name for obj in found}


def test_a_shared_package_stays_with_its_first_provider_through_an_update(tenant):
    first = repository(tenant, package(), name="first")
    tenant.succeeds(first)
    second = repository(tenant, package(), name="second")
    tenant.succeeds(second)
    for repo in (first, second):
        tenant.succeeds(republish(tenant, repo, package(releaseNotes="mended")))
        assert tenant.get(PACKAGE, ONE).at("spec", "releaseNotes") == "mended"
        assert owners(tenant) == {ONE: "first"}


def test_a_shared_package_goes_with_its_owner_and_returns_at_the_next_sync(tenant):
    first = repository(tenant, package_metadata(), package(), name="first")
    tenant.succeeds(first)
    second = repository(tenant, package_metadata(), package(), package("2.0.0"), name="second")
    tenant.succeeds(second)
    assert owners(tenant) == {REF: "first", ONE: "first", f"{REF}.2.0.0": "second"}

    tenant.delete(first)
    tenant.goes(first)
    assert owners(tenant) == {f"{REF}.2.0.0": "second"}
    tenant.succeeds(sync_again(tenant, second))
    assert owners(tenant) == dict.fromkeys([REF, ONE, f"{REF}.2.0.0"], "second")


def test_a_conflict_names_each_object_and_its_reason_and_leaves_it_with_its_owner(tenant):
    versions = ("1.0.0", "2.0.0", "3.0.0")
    described = package_metadata(shortDescription="sells things")
    tenant.succeeds(repository(tenant, described, *map(package, versions), name="first"))
    before = owners(tenant)
    rivals = [
        package_metadata(shortDescription="buys things"),
        package("1.0.0", metadata={"annotations": {"extra": ""}}),
        package("2.0.0", metadata={"labels": {"extra": ""}}),
        package("3.0.0", app={"template": [{"kbld": {}}]}),
    ]
    second = repository(tenant, *rivals, package("4.0.0"), name="second")

    message = tenant.fails(second)["usefulErrorMessage"]
    fields = ("spec.shortDescription", "metadata.annotations", "metadata.labels", "spec.template")
    for rival, field in zip(rivals, fields, strict=True):
        assert (
            f"Conflicting resources: {rival['kind']}/{rival['metadata']['name']} is already "
            f"present but not identical (mismatch in {field})"
        ) in message
    tenant.delete(second)
    tenant.goes(second)
    assert owners(tenant) == before


def test_repositories_that_each_own_a_part_of_what_they_share_can_both_move_on(tenant):
    first = repository(tenant, package("1.0.0"), package("0.1.0"), name="first")
    tenant.succeeds(first)
    second = repository(tenant, package("1.0.0"), package("2.0.0"), name="second")
    tenant.succeeds(second)
    mended = [package(version, releaseNotes="mended") for version in ("1.0.0", "2.0.0")]

    status = tenant.fails(republish(tenant, first, *mended))
    assert f"Package/{REF}.2.0.0" in status["usefulErrorMessage"]
    assert f"{REF}.0.1.0" in owners(tenant)
    tenant.succeeds(republish(tenant, second, *mended))
    tenant.succeeds(sync_again(tenant, first))
    assert owners(tenant) == {ONE: "first", f"{REF}.2.0.0": "second"}


def test_a_higher_revision_takes_a_package_over_and_keeps_it(tenant):
    first = repository(tenant, revised("1"), name="first")
    tenant.succeeds(first)
    tenant.succeeds(repository(tenant, revised("2", releaseNotes="better"), name="second"))
    tenant.succeeds(sync_again(tenant, first))
    tenant.delete(first)
    tenant.goes(first)
    assert owners(tenant) == {ONE: "second"}
    assert tenant.get(PACKAGE, ONE).at("spec", "releaseNotes") == "better"


def test_a_package_made_by_hand_is_taken_over(tenant):
    (by_hand,) = offer(tenant, revised("9", releaseNotes="by hand"))
    tenant.succeeds(repository(tenant, package()))
    assert owners(tenant) == {ONE: "repo"}
    assert tenant.get(PACKAGE, ONE).uid == by_hand.uid
    assert "releaseNotes" not in tenant.get(PACKAGE, ONE)["spec"]


def test_repositories_that_race_for_the_same_packages_all_succeed(tenant):
    packages = [package(f"1.{minor}.0") for minor in range(30)]
    repos = [repository(tenant, *packages, name=name) for name in "abc"]
    for repo in repos:
        tenant.succeeds(repo)
    assert len(owners(tenant)) == 30


def test_a_package_that_goes_just_before_it_is_taken_over_is_made_anew(tenant):
    class Outrun:
        def __getattr__(self, name):
            return getattr(tenant.client, name)

        def update(self, obj):
            tenant.delete(by_hand)
            return tenant.client.update(obj)

    (by_hand,) = offer(tenant, package())
    entry = Entry.of(PACKAGES, package(), tenant.namespace, [])
    Publisher(Outrun(), tenant.key("repo"), Stop()).publish([entry])
    assert owners(tenant) == {ONE: "repo"}


def replaces(offered, present):
    one, other = (
        Entry.of(PACKAGES, document, "ns", []).marked(Key("ns", name), name)
        for name, document in (("new", offered), ("old", present))
    )
    return one.replaces(other)


@pytest.mark.parametrize(("lower", "higher"), [(None, "0"), ("2", "2.0"), ("1.9", "1.10")])
def test_revisions_are_dotted_integers_and_none_is_lowest(lower, higher):
    assert replaces(revised(higher), revised(lower))
    assert not replaces(revised(lower), revised(higher))


@pytest.mark.parametrize(
    ("offered", "present", "words"),
    [
        (package(licenses=["a"]), package(releaseNotes="b"), "(adding spec.licenses)"),
        (package(), package(releaseNotes="b"), "(missing spec.releaseNotes)"),
        (revised("1", releaseNotes="a"), revised("1", releaseNotes="b"), "in spec.releaseNotes)"),
        (revised("v2"), revised("1"), "ns/new must be integers joined by dots"),
    ],
)
def test_a_difference_that_no_revision_settles_is_refused(offered, present, words):
    with pytest.raises(PackagingError) as caught:
        replaces(offered, present)
    assert words in str(caught.value)


def test_what_upstream_s_server_adds_and_leaves_out_is_no_difference():
    stored = package(releasedAt=None, valuesSchema={"openAPIv3": None}, app={"syncPeriod": "1m0s"})
    assert not replaces(package(licenses=[], app={"syncPeriod": "60s", "paused": False}), stored)
