"""One control plane and one kubeloop-kapp-controller, with its API server, for all of these tests.

Each test works in a namespace of its own: see `carvel_support.tenant.Tenant`.
"""

import contextlib

import pytest
from builders import manifest
from carvel_support import aggregation
from carvel_support.controller import with_package_api
from carvel_support.fixtures import *  # noqa: F403
from carvel_support.tenant import Tenant

from kubeloop import Key
from kubeloop.client import NotFound
from kubeloop.controllers.carvel import config, crds
from kubeloop.controllers.carvel.kinds import SECRET
from kubeloop.testing import eventually


@pytest.fixture(scope="package")
def carvel_plane(start_full_control_plane):
    """Has the five CRDs. It is not the session's, which an APIService would spoil for others."""
    with start_full_control_plane() as plane:
        plane.install_crds(*crds.load())
        yield plane


@pytest.fixture(scope="package")
def admin(carvel_plane):
    with carvel_plane.client() as client:
        yield client


@pytest.fixture(scope="package")
def controller(carvel_path, require_programs, carvel_plane):
    require_programs("ps")
    with with_package_api(carvel_plane, carvel_path) as process:
        yield process


@pytest.fixture
def kubectl_path(require, carvel_plane):
    require(carvel_plane.kubectl, "kubectl was not found: install it")
    return carvel_plane.kubectl


@pytest.fixture
def new_tenant(controller, admin):
    """Makes a `Tenant` for each call. A test that fails shows what the controller logged."""
    logged_before, tenants = len(controller.log), []

    def new_tenant():
        tenants.append(Tenant(admin))
        return tenants[-1]

    yield new_tenant
    print(controller.log[logged_before:])
    for tenant in tenants:
        tenant.rest()


@pytest.fixture
def tenant(new_tenant):
    return new_tenant()


@pytest.fixture
def configure(controller, admin):
    """`configure(key=value)` replaces the config and waits for it. The defaults return after."""
    key = Key(aggregation.SYSTEM_NAMESPACE, config.NAME)

    @contextlib.contextmanager
    def reloaded():
        before = controller.log.count(config.LOADED)
        yield
        eventually(lambda: controller.log.count(config.LOADED) > before)

    def reset():
        with contextlib.suppress(NotFound), reloaded():
            admin.delete(SECRET, key)

    def configure(**data):
        reset()
        with reloaded():
            admin.create(manifest(SECRET, key, stringData=data))

    yield configure
    reset()
