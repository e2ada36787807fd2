"""The numbered objects of one kind that are on the server, and what they should add up to.

Each variant is created once through the API server, which adds defaults and managedFields.
The objects are copies of what it stored, so object N is the same at every size and in every run.
"""

import json
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from ..errors import BenchError
from ..subjects.protocol import FIELD, GROUP, VERSION
from . import identity, pods, widgets
from .api import JSON, PROTOBUF, Api, ApiFailure
from .etcd import Etcd

VARIANTS = 24
_CATCH_UP_TIMEOUT = 300.0


@dataclass(frozen=True)
class Resource:
    kind: str
    api: str
    plural: str
    storage: str  # the prefix of its keys in etcd
    encoding: str  # how it is stored there
    manifest: Callable[[int], dict[str, Any]]

    @property
    def path(self) -> str:
        return f"{self.api}/{self.plural}"


PODS = Resource("Pod", "/api/v1", "pods", "/registry/pods", PROTOBUF, pods.pod)
WIDGETS = Resource(
    "Widget",
    f"/apis/{GROUP}/{VERSION}",
    "widgets",
    f"/registry/{GROUP}/widgets",
    JSON,
    widgets.widget,
)


class Population:
    def __init__(self, api: Api, etcd: Etcd, resource: Resource) -> None:
        self._api, self._etcd, self.resource = api, etcd, resource
        self._manifests = [resource.manifest(variant) for variant in range(VARIANTS)]

    @property
    def count(self) -> int:
        return self._etcd.count(f"{self.resource.storage}/")

    def name(self, number: int) -> str:
        name = self._manifests[number % VARIANTS]["metadata"]["name"]
        return name.replace(identity.SUFFIX, identity.suffix(number))

    def path(self, number: int) -> str:
        return f"{self._collection(identity.namespace(number))}/{self.name(number)}"

    def spec(self, number: int) -> dict[str, Any]:
        return self._manifests[number % VARIANTS]["spec"]

    def checksum(self, numbers: Iterable[int]) -> int:
        return sum(self.spec(number)[FIELD] for number in numbers)

    def resize(self, count: int) -> None:
        """Add or remove whole namespaces until objects 0 to count - 1 are being served."""
        _ = self._templates  # they pass through the server, so make them before counting
        present = self.count
        self.rewrite(range(present, count))
        # From the top, so that an interrupted run leaves no gap in the numbers.
        for first in reversed(range(count, present, identity.PER_NAMESPACE)):
            self._etcd.delete(f"{self.resource.storage}/{identity.namespace(first)}/")
        wait_until_cached(self._api, self.resource.path, self.rewrite([0]))

    def reset(self, count: int) -> None:
        """Like `resize`, and undo whatever a subject or a scenario has changed."""
        self.rewrite(range(min(count, self.count)))
        self.resize(count)

    def rewrite(self, numbers: Iterable[int]) -> int:
        """Store the objects afresh. Watchers get one event for each."""
        return self._etcd.put(map(self.entry, numbers))

    def entry(self, number: int) -> tuple[str, bytes]:
        """The object's key in etcd, and a value that differs from the last in one annotation."""
        key = f"{self.resource.storage}/{identity.namespace(number)}/{self.name(number)}"
        return key, identity.copy(
            *self._templates[number % VARIANTS], number, time.time_ns() // 1000
        )

    def sizes(self) -> dict[str, int]:
        """The bytes of JSON that the server sends for an object."""
        return size_range([len(self._api.read(self.path(n))) for n in range(VARIANTS)])

    def _collection(self, namespace: str) -> str:
        return f"{self.resource.api}/namespaces/{namespace}/{self.resource.plural}"

    @cached_property
    def _templates(self) -> list[tuple[bytes, str]]:
        ensure_namespaces(self._api, [identity.NAMESPACE])
        scratch = f"{self.resource.storage}/{identity.NAMESPACE}/"
        self._etcd.delete(scratch)
        templates = [self._template(manifest) for manifest in self._manifests]
        self._etcd.delete(scratch)
        return templates

    def _template(self, manifest: dict[str, Any]) -> tuple[bytes, str]:
        collection = self._collection(identity.NAMESPACE)
        path = f"{collection}/{manifest['metadata']['name']}"
        self._api.post(f"{collection}?fieldManager=deployer", {**manifest, "status": {}})
        self._api.patch(f"{path}/status?fieldManager=reporter", {"status": manifest["status"]})
        stored = self._api.get(path)
        del stored["metadata"]["resourceVersion"]
        if self.resource.encoding == JSON:
            return json.dumps(stored, separators=(",", ":")).encode(), stored["metadata"]["uid"]
        return self._api.read(path, accept=PROTOBUF), stored["metadata"]["uid"]


def size_range(sizes: list[int]) -> dict[str, int]:
    return {"min": min(sizes), "mean": round(sum(sizes) / len(sizes)), "max": max(sizes)}


def ensure_namespaces(api: Api, names: Iterable[str]) -> None:
    present = {item["metadata"]["name"] for item in api.get("/api/v1/namespaces")["items"]}
    for name in sorted(set(names) - present):
        api.post("/api/v1/namespaces", {"metadata": {"name": name}})


def wait_until_cached(api: Api, path: str, revision: int) -> None:
    """Return once the API server's watch cache has reached a revision that changed `path`.

    It must have changed one object only. The cache claims a revision at its first event, and a
    client that listed just then would never hear of the rest of a batch.
    """
    deadline = time.monotonic() + _CATCH_UP_TIMEOUT
    while True:
        try:
            api.read(f"{path}?resourceVersion={revision}&fieldSelector=metadata.name%3Dnone")
            return
        except ApiFailure as failure:
            if failure.status not in (429, 504):  # still filling its cache, or behind
                raise
        if time.monotonic() > deadline:
            raise BenchError(f"The API server has not caught up with {path}. Try fewer objects.")
        time.sleep(0.2)
