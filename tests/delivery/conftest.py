"""The stages, wired to a real sidecar, and to a real API server for their Secrets."""

import sys
import uuid

import pytest
from carvel_support.fixtures import *  # noqa: F403

from kubeloop import Object, Stop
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


@pytest.fixture(scope="module", autouse=True)
def _programs_on_path(carvel_path):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PATH", carvel_path)
        yield


@pytest.fixture(scope="session")
def sidecar_argv():
    return [sys.executable, "-c", _SIDECAR]


@pytest.fixture(scope="module")
def shared_sidecar(sidecar_argv):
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
        identity = {"namespace": kube_namespace, "name": "shop", "uid": str(uuid.uuid4())}
        kind = {"apiVersion": "kappctrl.k14s.io/v1alpha1", "kind": "App"}
        return Object({**kind, "metadata": {**identity, **dict(metadata)}, "spec": spec})

    return make_app


@pytest.fixture
def secret(kube_client, kube_namespace):
    """`secret(data)` makes or replaces a Secret, and returns a reference to it."""

    def secret(data, *, name=None, type="Opaque"):
        metadata = {"namespace": kube_namespace, "name": name or f"s{uuid.uuid4().hex[:8]}"}
        kind = {"apiVersion": "v1", "kind": "Secret", "type": type}
        return {"name": kube_client.apply({**kind, "metadata": metadata, "stringData": data}).name}

    return secret
