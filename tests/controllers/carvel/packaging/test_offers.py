from types import SimpleNamespace

import pytest
from carvel_support.aggregation import GLOBAL_NAMESPACE
from carvel_support.packages import REF, offer, package

from kubeloop.controllers.carvel.packaging.offers import Offers
from kubeloop.informers import InformerFactory


@pytest.fixture
def informers(admin):
    with InformerFactory(admin) as factory:
        yield factory


@pytest.fixture
def offers(tenant, informers):
    """Call it for the `Offers` of a controller that `--namespace` holds to the tenant's."""
    places = {"namespace": tenant.namespace, "global_namespace": GLOBAL_NAMESPACE}
    return lambda: Offers(SimpleNamespace(client=tenant.client, informers=informers, **places))


def test_one_watched_namespace_sees_the_global_one_and_caches_no_other(
    tenant, new_tenant, offer_globally, informers, offers
):
    other = new_tenant()
    offer(other, package("3.0.0"))
    offer(tenant, package("1.0.0"), package("4.0.0", ref="other.example.com"))
    offer_globally(package("1.0.0"), package("2.0.0"))
    found = offers()
    assert informers.wait_for_sync(90)

    for live in (False, True):
        visible = found.visible(tenant.namespace, REF, live=live)
        homes = {str(each.version): each.stored_as.namespace for each in visible}
        assert homes == {"1.0.0": tenant.namespace, "2.0.0": GLOBAL_NAMESPACE}
    assert {each.stored_as.namespace for each in found.visible(other.namespace, REF)} == {
        GLOBAL_NAMESPACE
    }


def test_the_cache_keeps_little_of_a_large_package(tenant, informers, offers):
    offer(tenant, package(releaseNotes="long " * 20_000))
    found = offers()
    assert informers.wait_for_sync(90)

    assert 0 < sum(status.bytes for status in informers.status()) < 500
    (only,) = found.visible(tenant.namespace, REF)
    assert len(found.package(only).at("spec", "releaseNotes")) == 100_000
