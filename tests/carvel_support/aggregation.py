"""Puts a package API server on loopback behind a control plane's aggregator.

While its APIService is unavailable no namespace finishes deleting. So use a `ControlPlane` of
your own, never one of the session's.
"""

import contextlib
import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from builders import manifest

from kubeloop import Client, Key, Kind, Stop
from kubeloop.controllers.carvel.apiserver import ApiServer, ApiServerOptions
from kubeloop.controllers.carvel.kinds import API_SERVICE, NAMESPACE
from kubeloop.informers import InformerFactory
from kubeloop.testing.processes import free_port

SYSTEM_NAMESPACE = "kapp-controller"
SERVICE_NAME = "packaging-api"
GLOBAL_NAMESPACE = "kapp-controller-packaging-global"
AS_ADMIN = [("X-Remote-User", "admin"), ("X-Remote-Group", "system:masters")]  # from the proxy
_TESTS = str(Path(__file__).resolve().parents[1])
API_SERVICE_KEY = Key("", "v1alpha1.data.packaging.carvel.dev")


def create_namespaces(client):
    for name in (SYSTEM_NAMESPACE, GLOBAL_NAMESPACE):
        client.apply(manifest(NAMESPACE, name))


def register(client, port):
    """Make both namespaces, the Service and the APIService, or point them at another port.

    Call it before the server starts. The server adds the CA bundle.
    """
    create_namespaces(client)
    service = Key(SYSTEM_NAMESPACE, SERVICE_NAME)
    # Endpoints may not hold a loopback address.
    leads_here = {"type": "ExternalName", "externalName": "127.0.0.1"}
    client.apply(manifest(Kind("v1", "Service"), service, spec=leads_here))
    version, _, group = API_SERVICE_KEY.name.partition(".")
    spec = {"group": group, "version": version, "service": {**service._asdict(), "port": port}}
    priorities = {"groupPriorityMinimum": 100, "versionPriority": 100}
    client.apply(manifest(API_SERVICE, API_SERVICE_KEY, spec=spec | priorities))


def loopback_options(port, **changes):
    settings = {"system_namespace": SYSTEM_NAMESPACE, "global_namespace": GLOBAL_NAMESPACE}
    return ApiServerOptions(port=port, bind_address="127.0.0.1", **{**settings, **changes})


@contextlib.contextmanager
def running(client, options):
    """Run an `ApiServer` on a thread, and give it once a list works through the aggregator."""
    stop = Stop()
    with InformerFactory(client) as informers, ThreadPoolExecutor(1) as pool:
        server = ApiServer(client, informers, options)
        future = pool.submit(server.run, stop)
        try:
            assert server.wait_until_ready(120)
            yield server
        finally:
            stop.set()
        future.result()


@contextlib.contextmanager
def package_api(plane, *, kubeconfig=None, **changes):
    """Register a server and run it, with the global namespace, and give its port.

    The Internal CRDs must be there. It runs as `kubeconfig`, by default the administrator, and in
    a process of its own: tests that share it would be blamed for its connections' threads.
    """
    port = free_port()
    arguments = [str(kubeconfig or plane.kubeconfig), str(port), json.dumps(changes)]
    with (
        _registered(plane, port),
        subprocess.Popen(
            [sys.executable, __file__, *arguments],
            env={**plane.environment(), "PYTHONSAFEPATH": "1", "PYTHONPATH": _TESTS},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        ) as process,
    ):
        assert process.stdout.readline() == b"ready\n", "the package API did not start"
        yield port
    assert process.returncode == 0


@contextlib.contextmanager
def _registered(plane, port):
    """Afterwards the APIService is as it was before, so that others can share the plane."""
    with plane.client() as client:
        before = client.list(API_SERVICE, field_selector={"metadata.name": API_SERVICE_KEY.name})
        # Pointed at a port that is not open yet, it would not be asked for OpenAPI for a minute.
        if before:
            client.delete(API_SERVICE, API_SERVICE_KEY)
        register(client, port)
        try:
            yield
        finally:
            if before:
                client.patch(API_SERVICE, API_SERVICE_KEY, {"spec": before[0]["spec"]})
            else:
                client.delete(API_SERVICE, API_SERVICE_KEY)


def _serve_until_stdin_closes(kubeconfig, port, changes):
    options = loopback_options(int(port), **json.loads(changes))
    with Client.connect(kubeconfig) as client, running(client, options):
        print("ready", flush=True)
        sys.stdin.read()


if __name__ == "__main__":
    _serve_until_stdin_closes(*sys.argv[1:])
