import pytest
from carvel_support.aggregation import GLOBAL_NAMESPACE
from carvel_support.packages import offer

from kubeloop.controllers.carvel.kinds import PACKAGE


@pytest.fixture
def offer_globally(tenant, admin):
    """Creates Packages in the global namespace, for this test only."""
    yield lambda *packages: offer(tenant, *packages, namespace=GLOBAL_NAMESPACE)
    for left in admin.list(PACKAGE, namespace=GLOBAL_NAMESPACE):
        admin.delete(PACKAGE, left.key)
