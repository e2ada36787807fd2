"""kubeloop, through its public API, with default settings and the metrics endpoint on.

Besides the common commands it has those for the scenarios that only kubeloop runs.
"""

import contextlib
import os
import sys
import time
from collections.abc import Sized

from prometheus_client import REGISTRY

from kubeloop import Client, Controller, Key, Kind, Manager, Request, Stop
from kubeloop.client import AlreadyExists
from kubeloop.workqueue import Queue

from .arithmetic import burn
from .protocol import (
    FIELD,
    GROUP,
    VERSION,
    Cache,
    Reply,
    Stopwatch,
    Tally,
    in_background,
    repeat,
    serve,
)

POD, CONFIG_MAP = Kind("v1", "Pod"), Kind("v1", "ConfigMap")
WIDGET = Kind(f"{GROUP}/{VERSION}", "Widget")


class Parents(Controller):
    """Gives each Widget a ConfigMap, and counts it once the child is seen in the cache."""

    def __init__(self, manager: Manager, workers: int, settled: Tally) -> None:
        super().__init__("parents", workers=workers)
        self.client, self.settled = manager.client, settled
        self.widgets = manager.informers.get(WIDGET)
        self.config_maps = manager.informers.get(CONFIG_MAP)
        self.watch(self.widgets)
        self.owns(self.config_maps, by=self.widgets)

    def reconcile(self, request: Request) -> None:
        widget = self.widgets.lister.get(request.key)
        if widget is None:
            return
        if self.config_maps.lister.get(request.key) is not None:
            self.settled.add_once(request.key)
            return
        metadata = {"namespace": widget.namespace, "name": widget.name}
        data = {"size": str(widget["spec"]["size"])}
        with contextlib.suppress(AlreadyExists):
            self.client.create(
                {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data},
                owner=widget,
            )


class Follower(Controller):
    def __init__(self, manager: Manager, workers: int, stopwatch: Stopwatch) -> None:
        super().__init__("follower", workers=workers)
        self.stopwatch = stopwatch
        self.widgets = manager.informers.get(WIDGET)
        self.watch(self.widgets)

    def reconcile(self, request: Request) -> None:
        began = time.time_ns()
        widget = self.widgets.lister.get(request.key)
        self.stopwatch.record(began_ns=began, changed_us=widget["spec"]["changedAt"])


class Burner(Controller):
    def __init__(self, manager: Manager, workers: int, done: Tally) -> None:
        super().__init__("burner", workers=workers)
        self.done = done
        self.widgets = manager.informers.get(WIDGET)
        self.watch(self.widgets)

    def reconcile(self, request: Request) -> None:
        self.done.add(burn(self.widgets.lister.get(request.key)["spec"]["size"]))


class Sleeper(Controller):
    """Has nothing to do until a ConfigMap appears in one of its namespaces."""

    def __init__(self, manager: Manager, name: str, namespaces: list[str], woken: Tally) -> None:
        super().__init__(name, workers=2)
        self.woken = woken
        for namespace in namespaces:
            self.watch(manager.informers.get(CONFIG_MAP, namespace=namespace))

    def reconcile(self, request: Request) -> None:
        self.woken.add()


class Kubeloop(Cache):
    def __init__(self) -> None:
        client = Client.connect(os.environ["KUBECONFIG"])
        self._manager = Manager(client, metrics_address="127.0.0.1:0")

    def _run(self, *controllers: Controller) -> None:
        for controller in controllers:
            self._manager.add(controller)
        in_background(lambda: self._manager.run(Stop()))

    def _start(self, kind: str, namespace: str) -> None:
        scope = {"namespace": namespace} if namespace else {}
        self._informer = self._manager.informers.get({"Pod": POD, "Widget": WIDGET}[kind], **scope)
        self._informer.add_handler(on_add=self._added, on_update=lambda _, new: self._changed(new))
        self._run()

    def _objects(self) -> Sized:
        return self._informer.lister.list()

    def list_at(self, seconds: float) -> Reply:
        """`list` with `read`, as the docs recommend for a scan."""

        def one_round() -> tuple[int, int]:
            objects = self._informer.lister.list()
            return len(objects), sum(obj.at("spec", FIELD) for obj in objects)

        return repeat(seconds, one_round)

    def index(self) -> Reply:
        self._informer.add_index("node", lambda pod: [pod["spec"]["nodeName"]])
        return {}

    def lookup(self, by: str, namespace: str, name: str, node: str, seconds: float) -> Reply:
        lister, key = self._informer.lister, Key(namespace, name)
        one_round = {
            "get": lambda: (int(lister.get(key) is not None), 0),
            "by_index": lambda: (len(lister.by_index("node", node)), 0),
            "namespace": lambda: (len(lister.list(namespace=namespace)), 0),
        }[by]
        return repeat(seconds, one_round)

    def children(self, count: int, workers: int) -> Reply:
        settled = Tally(count)
        self._run(Parents(self._manager, workers, settled))
        return settled.wait()

    def follow(self, count: int, events: int, workers: int) -> Reply:
        self._stopwatch = Stopwatch(count, events)
        self._run(Follower(self._manager, workers, self._stopwatch))
        return self._stopwatch.unchanged.wait()

    def delays(self) -> Reply:
        return self._stopwatch.wait()

    def burn(self, count: int, workers: int) -> Reply:
        done = Tally(count)
        self._run(Burner(self._manager, workers, done))
        return {**done.wait(), "gil": getattr(sys, "_is_gil_enabled", lambda: True)()}

    def idle(self, namespaces: list[str], controllers: int) -> Reply:
        self._woken = Tally(len(namespaces))
        sleepers = [
            Sleeper(self._manager, f"sleeper-{n}", namespaces[n::controllers], self._woken)
            for n in range(controllers)
        ]
        self._run(*sleepers)
        self._manager.informers.wait_for_sync(60)
        return {}

    def woken(self) -> Reply:
        return self._woken.wait()

    def queue(self, keys: int, seconds: float, metrics: bool) -> Reply:
        queue: Queue[str] = Queue(name="bench") if metrics else Queue()
        names = [f"team/object-{number}" for number in range(keys)]

        def one_round() -> tuple[int, int]:
            checksum = 0
            for name in names:
                queue.add(name)
                key = queue.get()
                checksum += len(key)
                queue.done(key)
            return len(names) - len(queue), checksum

        return {**repeat(seconds, one_round), "metered": _metered_adds("bench")}


def _metered_adds(queue: str) -> float:
    return sum(
        sample.value
        for family in REGISTRY.collect()
        for sample in family.samples
        if sample.name == "workqueue_adds_total" and sample.labels.get("name") == queue
    )


if __name__ == "__main__":
    serve(Kubeloop())
