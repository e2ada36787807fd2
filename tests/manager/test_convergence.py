"""Whole controllers under load and faults."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from kubeloop import Client, Controller, Kind, Manager
from kubeloop.controllers import controller_of
from kubeloop.informers import InformerFactory
from kubeloop.testing import ControlPlane, eventually

SECRET = Kind("v1", "Secret")


class Copies(Controller):
    """Keeps a Secret beside each ConfigMap."""

    def __init__(self, manager, parents):
        super().__init__("copies", workers=16)
        self.client, self.children = manager.client, parents.through(manager.client, kind=SECRET)
        self.parents = manager.informers.get(parents.kind, namespace=parents.namespace)
        self.secrets = manager.informers.get(SECRET, namespace=parents.namespace)
        self.watch(self.parents)
        self.owns(self.secrets, by=self.parents)

    def reconcile(self, request):
        parent, child = self.parents.lister.get(request.key), self.secrets.lister.get(request.key)
        if child is None or child.labels != parent["data"]:
            self.client.apply(
                self.children.manifest(parent.name, {"labels": parent["data"]}), owner=parent
            )


def test_16_workers_converge_1000_objects_while_the_server_is_killed(config_maps, in_background):
    with ControlPlane() as plane, plane.client() as client, ThreadPoolExecutor(8) as pool:
        parents = config_maps.through(client, namespace="kube-public")
        list(pool.map(lambda n: parents.create(f"p{n}", data={"v": "1"}), range(1000)))
        manager = Manager(informers=InformerFactory(plane.client(), max_backoff=1))
        manager.add(controller := Copies(manager, parents))
        run = in_background(manager.run)

        eventually(lambda: controller.secrets.status().objects >= 100, interval=0.01)
        plane.kill_apiserver()
        assert controller.secrets.status().objects < 1000
        eventually(lambda: controller.status()["failing"])
        plane.start_apiserver()
        list(pool.map(lambda n: parents.patch(f"p{n}", data={"v": "2"}), range(0, 1000, 10)))

        expected = {f"p{n}": "1" if n % 10 else "2" for n in range(1000)}
        secrets = parents.through(client, kind=SECRET)
        eventually(
            lambda: {s.name: s.labels["v"] for s in secrets.list()} == expected,
            timeout=180,
            interval=0.5,
        )
        eventually(lambda: not controller.status()["failing"], timeout=90)
        run.stop.set(), run.result(30)


class Triplets(Controller):
    """Creates a child with a generated name for as long as the lister shows fewer than three."""

    def __init__(self, manager, parents):
        super().__init__("triplets", workers=8)
        self.children = parents.through(manager.client, kind=SECRET)
        self.parents = manager.informers.get(parents.kind, namespace=parents.namespace)
        self.secrets = manager.informers.get(SECRET, namespace=parents.namespace)
        self.secrets.add_index("owner", lambda obj: controller_of(obj)["uid"])
        self.watch(self.parents)
        self.owns(self.secrets, by=self.parents)

    def reconcile(self, request):
        parent = self.parents.lister.get(request.key)
        while len(self.secrets.lister.by_index("owner", parent.uid)) < 3:
            child = self.children.manifest("", {"generateName": f"{parent.name}-"})
            self.children.client.create(child, owner=parent)


@pytest.mark.parametrize(("fresh_reads", "count"), [(True, 500), (False, 10)])
def test_fresh_reads_are_what_keeps_a_slow_watch_from_causing_duplicates(
    config_maps, control_plane, fault_proxy, in_background, fresh_reads, count
):
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda n: config_maps.create(f"p{n}"), range(count)))
    client = Client.connect(control_plane.kubeconfig_for(server=fault_proxy.url))
    manager = Manager(informers=InformerFactory(client, fresh_reads=fresh_reads))
    controller = Triplets(manager, config_maps)
    run = in_background(manager.run)
    eventually(lambda: {status.state for status in manager.informers.status()} == {"watching"})
    client.close()  # the idle connections, so that only the watches are left to delay
    eventually(lambda: len(fault_proxy.connections()) == 2)
    fault_proxy.delay(0.2, only=fault_proxy.connections())
    heard = []
    controller.secrets.add_handler(on_add=heard.append)
    manager.add(controller)

    def settled():
        status = controller.status()
        idle = len(heard) >= 3 * count and not status["depth"] and not status["running"]
        return idle and len(heard) == len(controller.children.list())

    eventually(settled, timeout=180, interval=0.2)
    run.stop.set(), run.result(30)
    sizes = Counter(controller_of(child)["name"] for child in controller.children.list())
    assert len(sizes) == count
    assert set(sizes.values()) == {3} if fresh_reads else max(sizes.values()) > 3
