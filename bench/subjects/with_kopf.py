"""A kopf operator, embedded in a thread as its documentation shows.

kopf has no cache of objects, so the handler keeps each body in a dict: the least that is one.
"""

import asyncio
import os
import time
from collections.abc import Sized
from typing import Any

import kopf

from .protocol import GROUP, VERSION, Cache, Reply, Stopwatch, Tally, in_background, serve

RESOURCES = {"Pod": ("", "v1", "pods"), "Widget": (GROUP, VERSION, "widgets")}


class Kopf(Cache):
    def __init__(self) -> None:
        self._settings = kopf.OperatorSettings()
        self._settings.posting.enabled = False  # no other subject writes Events
        self._settings.scanning.disabled = True  # or watches CRDs and namespaces
        kopf.on.login()(kopf.login_with_kubeconfig)

    def _run(self, namespace: str = "") -> None:
        operator = kopf.operator(
            settings=self._settings,
            standalone=True,
            clusterwide=not namespace,
            namespaces=[namespace] if namespace else [],
        )
        in_background(lambda: asyncio.run(operator))

    def _start(self, kind: str, namespace: str) -> None:
        # Each object's task lingers for 5s by default, and would end inside the next measurement.
        self._settings.queueing.idle_timeout = 0.1

        self._bodies: dict[str, kopf.RawBody] = {}

        # An async handler runs in the event loop, which spares kopf a hand-over to a thread.
        @kopf.on.event(*RESOURCES[kind])
        async def handle(event: kopf.RawEvent, uid: str, **_: Any) -> None:
            body = self._bodies[uid] = event["object"]
            (self._changed if event["type"] == "MODIFIED" else self._added)(body)

        self._run(namespace)

    def _objects(self) -> Sized:
        return list(self._bodies.values())

    def connect(self, workers: int) -> Reply:
        """Load the client that handlers write with. kopf has none, and a cache needs none."""
        from kubernetes import client, config

        configuration = client.Configuration()
        config.load_kube_config(os.environ["KUBECONFIG"], client_configuration=configuration)
        configuration.connection_pool_maxsize = workers
        self._core = client.CoreV1Api(client.ApiClient(configuration))
        return {}

    def children(self, count: int, workers: int) -> Reply:
        created = Tally(count)
        self._settings.execution.max_workers = workers

        @kopf.on.create(*RESOURCES["Widget"])
        def create(name: str, namespace: str, spec: kopf.Spec, **_: Any) -> None:
            child = {
                "apiVersion": "v1",
                "kind": "ConfigMap",
                "metadata": {"name": name},
                "data": {"size": str(spec["size"])},
            }
            kopf.adopt(child)
            self._core.create_namespaced_config_map(namespace, child)
            created.add()

        self._run()
        return created.wait()

    def follow(self, count: int, events: int, workers: int) -> Reply:
        del workers  # async handlers need none
        self._stopwatch = Stopwatch(count, events)

        @kopf.on.event(*RESOURCES["Widget"])
        async def handle(spec: kopf.Spec, **_: Any) -> None:
            self._stopwatch.record(began_ns=time.time_ns(), changed_us=spec["changedAt"])

        self._run()
        return self._stopwatch.unchanged.wait()

    def delays(self) -> Reply:
        return self._stopwatch.wait()


if __name__ == "__main__":
    serve(Kopf())
