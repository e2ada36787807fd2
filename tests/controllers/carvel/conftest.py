"""One control plane and one kubeloop-kapp-controller, with its API server, for all of these tests.

Each test works in a namespace of its own: see `carvel_support.controller.Tenant`.
"""

import contextlib

import pytest
from carvel_support import aggregation
from carvel_support.controller import Process, Tenant, manifest
from carvel_support.fixtures import *  # noqa: F403

from kubeloop import Key
from kubeloop.client import NotFound
from kubeloop.controllers.carvel import config, crds
from kubeloop.controllers.carvel.kinds import SECRET
from kubeloop.testing import ControlPlane, MissingControllerManager, eventually


@pytest.fixture(scope="package")
def carvel_plane(require):
    """Has kube-controller-manager, the five CRDs, and the system and global namespaces."""
    plane = ControlPlane(controller_manager=True)
    try:
        plane.start()
    except MissingControllerManager as error:
        require(False, str(error))
    with contextlib.ExitStack() as stack:
        stack.callback(plane.stop)
        plane.install_crds(*crds.load())
        with plane.client() as client:
            for name in (aggregation.SYSTEM_NAMESPACE, aggregation.GLOBAL_NAMESPACE):
                aggregation.create_namespace(client, name)
        yield plane


@pytest.fixture(scope="package")
def admin(carvel_plane):
    with carvel_plane.client() as client:
        yield client


@pytest.fixture(scope="package")
def controller(carvel_path, carvel_plane, admin):
    """The running program. At the end it must stop cleanly, with no traceback in its log."""
    port = aggregation.free_port()
    aggregation.register(admin, port)
    with Process(
        f"--kubeconfig={carvel_plane.kubeconfig}",
        f"--packaging-global-namespace={aggregation.GLOBAL_NAMESPACE}",
        KAPPCTRL_SYSTEM_NAMESPACE=aggregation.SYSTEM_NAMESPACE,
        KAPPCTRL_API_PORT=port,
        PATH=carvel_path,
    ) as process:
        yield process.started()
        process.stops_cleanly()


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
            admin.create(manifest(SECRET, key.name, {"namespace": key.namespace}, stringData=data))

    yield configure
    reset()
