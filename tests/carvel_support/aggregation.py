"""Puts a package API server on loopback behind a control plane's aggregator.

While its APIService is unavailable no namespace finishes deleting. So use a `ControlPlane` of
your own, never one of the session's.
"""

import contextlib
import json
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

from kubeloop import Client, Key, Stop
from kubeloop.client import AlreadyExists
from kubeloop.controllers.carvel.apiserver import ApiServer, ApiServerOptions
from kubeloop.controllers.carvel.kinds import API_SERVICE
from kubeloop.informers import InformerFactory

SYSTEM_NAMESPACE = "kapp-controller"
SERVICE_NAME = "packaging-api"
GLOBAL_NAMESPACE = "kapp-controller-packaging-global"
API_SERVICE_KEY = Key("", "v1alpha1.data.packaging.carvel.dev")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as sock:
        return sock.getsockname()[1]


def register(client, port, *, namespace=SYSTEM_NAMESPACE, service=SERVICE_NAME):
    """Make the namespace, the Service and the APIService, or point them at another port.

    Call it before the server starts. The server adds the CA bundle.
    """
    create_namespace(client, namespace)
    client.apply(
        {
            "apiVersion": "v1",
            "kind": "Service",
            "metadata": {"namespace": namespace, "name": service},
            # Endpoints may not hold a loopback address.
            "spec": {"type": "ExternalName", "externalName": "127.0.0.1"},
        }
    )
    version, _, group = API_SERVICE_KEY.name.partition(".")
    client.apply(
        {
            "apiVersion": API_SERVICE.api_version,
            "kind": API_SERVICE.kind,
            "metadata": {"name": API_SERVICE_KEY.name},
            "spec": {
                "group": group,
                "version": version,
                "groupPriorityMinimum": 100,
                "versionPriority": 100,
                "service": {"namespace": namespace, "name": service, "port": port},
            },
        }
    )


def create_namespace(client, name):
    with contextlib.suppress(AlreadyExists):
        client.create({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}})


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
            env={**plane.environment(), "PYTHONSAFEPATH": "1"},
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
        create_namespace(client, GLOBAL_NAMESPACE)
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
