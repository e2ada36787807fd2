"""The stages, wired to a real sidecar, and to a real API server for their Secrets."""

import sys
import uuid

import pytest
from builders import manifest
from carvel_support.fixtures import *  # noqa: F403

from kubeloop import Key, Object, Stop
from kubeloop.controllers.carvel.kinds import APP, SECRET
from kubeloop.delivery.access import ClusterAccess
from kubeloop.delivery.network import Network
from kubeloop.delivery.sidecar import OwnSidecar
from kubeloop.delivery.workdirs import WorkDirs

_SIDECAR = """
import logging, os, signal
from kubeloop.delivery.wire import SOCKET_VARIABLE
from kubeloop.delivery.sidecar_server import serve
from kubeloop.machinery import Stop

logging.basicConfig(level=logging.INFO)
stop = Stop()
signal.signal(signal.SIGTERM, lambda *_: stop.set())
serve(os.environ[SOCKET_VARIABLE], stop)
"""


@pytest.fixture(scope="module")
def programs_on_path(carvel_path):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PATH", carvel_path)
        yield


@pytest.fixture(scope="session")
def sidecar_argv():
    return [sys.executable, "-c", _SIDECAR]


@pytest.fixture(scope="module")
def shared_sidecar(sidecar_argv, programs_on_path):
    with OwnSidecar(sidecar_argv) as sidecar:
        yield sidecar


@pytest.fixture
def sidecar(shared_sidecar):
    shared_sidecar.configure(Network(), Stop())
    return shared_sidecar


@pytest.fixture
def dirs(tmp_path):
    with WorkDirs(tmp_path / "dirs") as dirs:
        yield dirs
        assert [path.name for path in dirs.root.iterdir() if path.name != "cache"] == []


@pytest.fixture
def access(kube_client):
    return ClusterAccess(kube_client)


@pytest.fixture
def make_app(kube_namespace):
    def make_app(metadata=(), **spec):
        metadata = {"uid": str(uuid.uuid4()), **dict(metadata)}
        return Object(manifest(APP, Key(kube_namespace, "shop"), metadata, spec=spec))

    return make_app


@pytest.fixture
def secret(kube_client, kube_namespace):
    """`secret(data)` makes or replaces a Secret, and returns a reference to it."""

    def secret(data, *, name=None, type="Opaque"):
        key = Key(kube_namespace, name or f"s{uuid.uuid4().hex[:8]}")
        return {"name": kube_client.apply(manifest(SECRET, key, type=type, stringData=data)).name}

    return secret
