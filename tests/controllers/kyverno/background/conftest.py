import pytest
from background_support import (
    NAMESPACE,
    Program,
    World,
)
from builders import manifest

from kubeloop.controllers.kyverno import crds
from kubeloop.testing import ControlPlane


@pytest.fixture(scope="package")
def plane():
    with ControlPlane() as plane, plane.client() as client:
        plane.install_crds(*crds.load())
        client.create(manifest(NAMESPACE, "kyverno"))
        yield plane


@pytest.fixture(scope="module")
def program(plane, tmp_path_factory):
    with Program(plane, tmp_path_factory.mktemp("logs"), "--standalone") as program:
        yield program


@pytest.fixture
def world(plane, program):
    with plane.client() as client:
        world = World(client, program)
        seen = len(program.log())
        yield world
        print(program.log()[seen:])
        world.delete_policy()
