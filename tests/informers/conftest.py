import contextlib
import threading

import pytest

from kubeloop import Client
from kubeloop.informers import InformerFactory
from kubeloop.testing import eventually


class Heard(list):
    """What a handler was told, as (event, name), with the objects in `objects`."""

    def __init__(self, informer, **options):
        self.objects, self._lock = [], threading.Lock()
        self.registration = informer.add_handler(
            on_add=lambda obj: self._note("add", obj),
            on_update=lambda old, new: self._note("update", new),
            on_delete=lambda obj: self._note("delete", obj),
            **options,
        )

    def _note(self, event, obj):
        self.objects.append(obj)
        self.append((event, obj.name))

    def becomes(self, *expected):
        eventually(lambda: len(self) >= len(expected))
        assert self == list(expected)


@pytest.fixture
def listen():
    return Heard


@pytest.fixture
def factory_on():
    """`factory_on(client_or_kubeconfig, **options)` gives a running factory."""
    with contextlib.ExitStack() as stack:

        def start(client, **options):
            if not isinstance(client, Client):
                client = stack.enter_context(Client.connect(client))
            return stack.enter_context(InformerFactory(client, **options))

        yield start


@pytest.fixture
def factory(factory_on, control_plane):
    """On a client of its own, so that it hears of the test's writes only through its watches."""
    return factory_on(control_plane.kubeconfig, max_backoff=0.2)


@pytest.fixture
def watching(factory):
    """`watching(things, **options)` gives an informer whose watch is open."""

    def get(things, *, on=factory, **options):
        informer = on.get(things.kind, **{"namespace": things.namespace, **options})
        informer.wait_for_sync(30)
        eventually(lambda: informer.status().state == "watching")
        return informer

    return get
