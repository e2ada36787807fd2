"""From a kind to its place in the API. Mirrors client-go's discovery and REST mapper.

- Looking up a kind asks only about that kind's group and version, so a broken API elsewhere in
  the cluster does not matter.
- Neither absence nor failure is cached: a CRD can be used the moment it is served.
"""

import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote

from cachetools import TTLCache

from ..machinery.codec import decode
from ..machinery.keys import Key, Kind, require_kind
from ..machinery.names import is_path_segment
from .errors import ApiError, DiscoveryFailed, Forbidden, NotFound, UnknownKind

_AGGREGATED = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList"

Fetch = Callable[[str, str], bytes]
"""GETs a path with an Accept header."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Resource:
    """How the server serves one kind."""

    kind: Kind
    plural: str
    namespaced: bool
    verbs: frozenset[str]
    subresources: frozenset[str]


@dataclass(frozen=True, slots=True, kw_only=True)
class Catalog:
    """Everything that the server serves. Within a group, the preferred version comes first."""

    resources: tuple[Resource, ...]
    failed: dict[str, ApiError]
    """By API version, those that could not be read. What they serve is unknown, not absent."""


def segment(text: str, what: str) -> str:
    """Make `text` exactly one segment of a path, or raise ValueError."""
    if not isinstance(text, str) or not is_path_segment(text):
        raise ValueError(
            f"{text!r} cannot be {what}: it must not be empty, '.' or '..', or contain '/' or '%'"
        )
    return quote(text, safe=":@")


def _root(api_version: str) -> str:
    group, slash, version = api_version.partition("/")
    if not slash:
        return f"/api/{segment(api_version, 'an apiVersion')}"
    return f"/apis/{segment(group, 'an API group')}/{segment(version, 'an API version')}"


def collection_path(resource: Resource, namespace: str | None) -> str:
    """A cluster-scoped kind ignores `namespace`, as it does in client-go."""
    root = _root(resource.kind.api_version)
    if namespace and resource.namespaced:
        return f"{root}/namespaces/{segment(namespace, 'a namespace')}/{resource.plural}"
    return f"{root}/{resource.plural}"


def object_path(resource: Resource, key: Key, subresource: str | None = None) -> str:
    name = segment(key.name, "a name")
    require_namespace(resource, key)
    path = f"{collection_path(resource, key.namespace)}/{name}"
    return path if subresource is None else f"{path}/{segment(subresource, 'a subresource')}"


def require_namespace(resource: Resource, key: Key) -> None:
    if resource.namespaced and not key.namespace:
        raise ValueError(f"{resource.kind.kind} {key.name!r} needs a namespace, and has none")


class Discovery:
    def __init__(self) -> None:
        self._lock = threading.Lock()  # guards _served; never held during a request
        self._served: TTLCache[str, dict[str, Resource]] = TTLCache(maxsize=1024, ttl=600)

    def resource(self, kind: Kind, fetch: Fetch) -> Resource:
        require_kind(kind)
        with self._lock:
            served = self._served.get(kind.api_version)
        if served is None or kind.kind not in served:
            served = self._load(kind.api_version, fetch)
        if kind.kind not in served:
            alike = [r.kind.kind for r in served.values() if _resembles(r, kind.kind)]
            cure = (
                f"Did you mean {alike[0]}?" if alike else "Check its spelling, or install its CRD."
            )
            raise UnknownKind(f"the server has no kind {kind.kind} in {kind.api_version}. {cure}")
        return served[kind.kind]

    def forget(self, kind: Kind) -> None:
        with self._lock:
            self._served.pop(kind.api_version, None)

    def catalog(self, fetch: Fetch) -> Catalog:
        resources: list[Resource] = []
        failed: dict[str, ApiError] = {}
        for api_version, inline in _versions(fetch):
            try:
                if inline is None:
                    resources += self._load(api_version, fetch).values()
                elif inline.get("freshness") == "Stale":
                    raise DiscoveryFailed(f"the server behind {api_version} does not answer")
                else:
                    resources += _from_aggregated(api_version, inline)
            except (DiscoveryFailed, Forbidden) as error:
                failed[api_version] = error
        return Catalog(resources=tuple(resources), failed=failed)

    def _load(self, api_version: str, fetch: Fetch) -> dict[str, Resource]:
        path = _root(api_version)
        try:
            served = _from_list(api_version, decode(fetch(path, "application/json")))
        except NotFound:
            served = {}
        except (ApiError, AttributeError, KeyError, TypeError, ValueError) as error:
            if isinstance(error, ApiError) and (error.code in (0, 401) or type(error) is Forbidden):
                raise  # the trouble is with us or with the whole server, not with this group
            raise DiscoveryFailed(
                f"cannot find out what {api_version} serves: {error}",
                code=getattr(error, "code", 0),
            ) from error
        with self._lock:
            self._served[api_version] = served
        return served


def _resembles(resource: Resource, name: str) -> bool:
    return name.lower() in (resource.kind.kind.lower(), resource.plural)


def _versions(fetch: Fetch) -> Iterator[tuple[str, dict[str, Any] | None]]:
    """Each API version, with its resources if the server speaks aggregated discovery."""
    for path in ("/api", "/apis"):
        try:
            document = decode(fetch(path, f"{_AGGREGATED},application/json"))
        except NotFound:
            continue
        except ValueError as error:
            raise DiscoveryFailed(f"the answer to {path} is not JSON") from error
        if not isinstance(document, dict):
            raise DiscoveryFailed(f"the answer to {path} is not a JSON object")
        for group in document.get("items") or ():
            name = (group.get("metadata") or {}).get("name", "")
            for version in group.get("versions") or ():
                yield f"{name}/{version['version']}".lstrip("/"), version
        for version in document.get("versions") or ():
            yield version, None
        for group in document.get("groups") or ():
            listed = [group.get("preferredVersion"), *(group.get("versions") or ())]
            for version in dict.fromkeys(entry["groupVersion"] for entry in listed if entry):
                yield version, None


def _from_list(api_version: str, document: dict[str, Any]) -> dict[str, Resource]:
    entries = document["resources"] or ()
    names = [entry["name"].partition("/") for entry in entries]
    return {
        entry["kind"]: Resource(
            kind=Kind(api_version, entry["kind"]),
            plural=entry["name"],
            namespaced=bool(entry.get("namespaced")),
            verbs=frozenset(entry.get("verbs") or ()),
            subresources=frozenset(
                child for parent, _, child in names if parent == entry["name"] and child
            ),
        )
        for entry in entries
        if "/" not in entry["name"]
    }


def _from_aggregated(api_version: str, version: dict[str, Any]) -> list[Resource]:
    return [
        Resource(
            kind=Kind(api_version, entry["responseKind"]["kind"]),
            plural=entry["resource"],
            namespaced=entry.get("scope") == "Namespaced",
            verbs=frozenset(entry.get("verbs") or ()),
            subresources=frozenset(
                child["subresource"] for child in entry.get("subresources") or ()
            ),
        )
        for entry in version.get("resources") or ()
        if (entry.get("responseKind") or {}).get("kind")
    ]
