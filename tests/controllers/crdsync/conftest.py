import contextlib
import itertools
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from builders import CRD, crd
from prometheus_client import CollectorRegistry

from kubeloop import Client, Kind, Manager, Stop
from kubeloop.controllers.crdsync import CrdSync, SchemaRegistry
from kubeloop.testing import eventually


class Crds:
    """Makes CRDs, each in a group of its own unless told otherwise, and deletes them at the end."""

    _numbers = itertools.count()

    def __init__(self, client):
        self.client, self.names = client, set()

    def new_kind(self, name="Thing"):
        return Kind(f"g{next(self._numbers)}.crdsync.test/v1", name)

    def apply(self, kind, spec, *, also=()):
        """`spec` is the schema of the objects' spec. It does not wait."""
        definition = crd(kind, also=also, subresources={})
        for version in definition["spec"]["versions"]:
            version["schema"]["openAPIV3Schema"] = {"type": "object", "properties": {"spec": spec}}
        self.names.add(self.client.apply(definition).name)

    def delete(self, kind):
        self.names.remove(name := f"{kind.kind.lower()}s.{kind.group}")
        self.client.delete(CRD, name)


@pytest.fixture(scope="module")
def crds(control_plane):
    with control_plane.client() as client:
        crds = Crds(client)
        yield crds
        for name in crds.names:
            client.delete(CRD, name)


class Spy(Client):
    """Records the requests that a registry or its controller makes, and can hold one up."""

    def __init__(self, *arguments, **options):
        super().__init__(*arguments, **options)
        self.calls, self.before_request = [], lambda path: None

    def discover(self):
        self.calls.append("discover")
        return super().discover()

    def pages(self, kind, **options):
        self.calls.append(f"list {kind.kind}")
        return super().pages(kind, **options)

    def request(self, method, path, **options):
        if path.startswith("/openapi"):
            self.calls.append(path)
            self.before_request(path)
        return super().request(method, path, **options)


@pytest.fixture
def spy(control_plane):
    with Spy.connect(control_plane.kubeconfig) as client:
        yield client


class Synced:
    """A registry, and the manager and controller that keep it current."""

    def __init__(self, kubeconfig, **options):
        self.client = Spy.connect(kubeconfig, registry=CollectorRegistry())
        self.manager = Manager(self.client)
        self.registry = SchemaRegistry(self.client)
        self.sync = CrdSync(self.client, self.manager.informers, self.registry, **options)
        self.manager.add(self.sync)
        self.changed = threading.Event()
        self.registry.subscribe(self.changed.set)


@pytest.fixture(scope="session")
def synced():
    """`with synced(kubeconfig, **options)` runs a `Synced`."""

    @contextlib.contextmanager
    def run(kubeconfig, **options):
        running, stop = Synced(kubeconfig, **options), Stop()
        with ThreadPoolExecutor(1) as pool:
            done = pool.submit(running.manager.run, stop)
            try:
                eventually(lambda: "discover" in running.client.calls)
                yield running
            finally:
                stop.set()
        done.result()

    return run
