import pytest

from kubeloop import Key, Object
from kubeloop.controllers.carvel.packaging.errors import PackagingError
from kubeloop.controllers.carvel.packaging.selection import (
    IGNORE_CONTROLLER,
    IGNORE_KUBERNETES,
    Offer,
    select,
)
from kubeloop.controllers.carvel.versions import Version


def offered(version, **limits):
    return Offer(Version.parse(version), Key("ns", version), **limits)


def chosen(offers, selection, *, annotations=(), cluster=lambda: Version(1, 30, 2)):
    reference = {"refName": "a.b.c", "versionSelection": selection}
    metadata = {"annotations": dict.fromkeys(annotations, "")}
    install = Object({"metadata": metadata, "spec": {"packageRef": reference}})
    ours = Version(0, 53, 0)
    found = select(install, lambda _: offers, kubernetes_version=cluster, controller_version=ours)
    return str(found.version)


def refusal(*args, **options):
    with pytest.raises(PackagingError) as caught:
        chosen(*args, **options)
    return str(caught.value)


@pytest.mark.parametrize(
    ("selection", "version"),
    [
        ({}, "1.10.0+r.10"),
        ({"constraints": "1.10.0"}, "1.10.0"),
        ({"constraints": "<1.10.0"}, "1.9.0"),
        ({"constraints": ">=1.0.0"}, "1.10.0+r.10"),
        ({"constraints": "2.0.0-beta.1"}, "2.0.0-beta.1"),
        ({"constraints": ">=1.0.0 || 2.0.0-beta.1"}, "1.10.0+r.10"),
        ({"prereleases": {}}, "2.0.0-rc.2"),
        ({"prereleases": {"identifiers": []}}, "2.0.0-rc.2"),
        ({"prereleases": {"identifiers": ["alpha", "beta"]}}, "2.0.0-beta.1"),
        ({"prereleases": {"identifiers": ["1"]}}, "2.0.0-beta.1"),
        ({"prereleases": {"identifiers": ["bet"]}}, "1.10.0+r.10"),
        ({"prereleases": {}, "constraints": "<2.0.0"}, "2.0.0-rc.2"),
    ],
)
def test_the_highest_version_that_the_selection_admits_wins(selection, version):
    versions = ["2.0.0-rc.2", "1.10.0+r.10", "1.9.0", "1.10.0", "2.0.0-beta.1", "1.10.0+r.9"]
    assert chosen([*map(offered, versions)], selection) == version


@pytest.mark.parametrize(
    ("annotations", "version"),
    [
        ((), "1.0.0"),
        ((IGNORE_KUBERNETES,), "2.0.0"),
        ((IGNORE_CONTROLLER,), "3.0.0"),
        ((IGNORE_KUBERNETES, IGNORE_CONTROLLER), "4.0.0"),
    ],
)
def test_a_package_s_limits_hold_unless_the_install_ignores_them(annotations, version):
    offers = [
        offered("1.0.0", kubernetes="1.30.x", controller=">=0.50.0"),
        offered("2.0.0", kubernetes=">1.30.2"),
        offered("3.0.0", controller=">0.53.0"),
        offered("4.0.0", kubernetes="unreadable", controller="unreadable"),
    ]
    assert chosen(offers, {}, annotations=annotations) == version


def test_the_cluster_is_not_asked_its_version_unless_a_candidate_cares():
    offers = [offered("1.0.0"), offered("2.0.0-rc.1", kubernetes=">1.0.0")]
    assert chosen(offers, {}, cluster=lambda: pytest.fail("it asked")) == "1.0.0"


def test_an_empty_result_counts_what_each_filter_that_ran_has_left():
    offers = [
        offered("1.0.0"),
        offered("2.0.0", controller="9.0.0"),
        offered("3.0.0", kubernetes="9.0.0"),
        offered("4.0.0-rc.1"),
    ]
    assert refusal(offers, {"constraints": "5.0.0"}) == (
        "Expected to find at least one version, but did not (details: all=4 -> "
        "after-prereleases-filter=3 -> after-kubernetes-version-check=2 -> "
        "after-kapp-controller-version-check=1 -> after-constraints-filter=0)"
    )
    skipping = refusal(offers[3:], {}, annotations=(IGNORE_KUBERNETES, IGNORE_CONTROLLER))
    assert skipping.endswith("(details: all=1 -> after-prereleases-filter=0)")


def test_the_kubernetes_check_is_not_counted_for_a_package_that_has_no_such_limit():
    assert refusal([offered("1.0.0")], {"constraints": "5.0.0"}).endswith(
        "(details: all=1 -> after-prereleases-filter=1 -> "
        "after-kapp-controller-version-check=1 -> after-constraints-filter=0)"
    )
