"""Everything that scenarios put on the server, and read back from it."""

import json
import time
from collections.abc import Iterable, Iterator
from typing import Any

from . import identity
from .api import Api
from .etcd import Etcd
from .plane import Plane
from .population import PODS, WIDGETS, Population, ensure_namespaces, wait_until_cached

_CONFIG_MAPS = "/api/v1/configmaps"


class Cluster:
    def __init__(self, plane: Plane) -> None:
        self.kubeconfig = plane.kubeconfig
        self._api, self._etcd = Api(plane.kubeconfig), Etcd(plane.etcd_url)
        self.version: str = self._api.get("/version")["gitVersion"]
        self.pods = Population(self._api, self._etcd, PODS)
        self.widgets = Population(self._api, self._etcd, WIDGETS)

    def object_sizes(self) -> dict[str, dict[str, int]]:
        """Of each kind that was loaded."""
        return {p.resource.kind: p.sizes() for p in (self.pods, self.widgets) if p.count}

    def fresh_widgets(self, count: int) -> None:
        """Widgets that no controller has touched, in namespaces that accept writes."""
        ensure_namespaces(self._api, map(identity.namespace, range(count)))
        self.widgets.reset(count)
        self._remove_config_maps()

    def empty_namespaces(self, count: int) -> list[str]:
        names = [identity.namespace(n * identity.PER_NAMESPACE) for n in range(count)]
        ensure_namespaces(self._api, names)
        self._remove_config_maps()
        return names

    def add_config_map(self, namespace: str) -> None:
        self._api.post(f"/api/v1/namespaces/{namespace}/configmaps", {"metadata": {"name": "wake"}})

    def children(self) -> dict[str, Any]:
        """The data of each ConfigMap that has an owner, by that owner's uid."""
        return {
            owner["uid"]: item["data"]
            for item in self._api.get(_CONFIG_MAPS)["items"]
            for owner in item["metadata"].get("ownerReferences", [])
        }

    def stamp_widget(self, number: int) -> int:
        """Change a Widget's spec to hold the present time, and return that, in microseconds."""
        key, stored = self.widgets.entry(number)
        widget = json.loads(stored)
        widget["metadata"]["generation"] += 1
        now = widget["spec"]["changedAt"] = time.time_ns() // 1000
        self._etcd.put([(key, json.dumps(widget).encode())])
        return now

    def _remove_config_maps(self) -> None:
        self._etcd.delete("/registry/configmaps/team-")
        self.add_config_map(identity.namespace(0))  # so that the last change is a single one
        wait_until_cached(self._api, _CONFIG_MAPS, self._etcd.delete("/registry/configmaps/team-"))


def paced(numbers: Iterable[int], rate: float) -> Iterator[int]:
    start = time.monotonic()
    for position, number in enumerate(numbers):
        time.sleep(max(0.0, start + position / rate - time.monotonic()))
        yield number
