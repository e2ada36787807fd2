"""The documents that describe this API: discovery and OpenAPI v3."""

import hashlib
import logging
import threading

import msgspec

from ....client import ApiError, Client
from .resources import (
    API_PATH,
    API_VERSION,
    GROUP,
    RESOURCES,
    STORAGE_GROUP,
    STORAGE_PATH,
    VERSION,
    Json,
    in_public_terms,
)

log = logging.getLogger("kubeloop.carvel.apiserver")

_OPENAPI_INDEX = "/openapi/v3"
_OPENAPI_DOCUMENT = f"{_OPENAPI_INDEX}{API_PATH}"

_VERBS = ["create", "delete", "deletecollection", "get", "list", "patch", "update", "watch"]
_VERSION = {"groupVersion": API_VERSION, "version": VERSION}
_GROUP = {"name": GROUP, "versions": [_VERSION], "preferredVersion": _VERSION}
_DESCRIPTIONS = {
    "Package": "One version of some software, and how to fetch, template and deploy it.",
    "PackageMetadata": "What all versions of a package have in common, for people to read.",
}

_DISCOVERY: dict[str, Json] = {
    "/apis": {"apiVersion": "v1", "kind": "APIGroupList", "groups": [_GROUP]},
    f"/apis/{GROUP}": {"apiVersion": "v1", "kind": "APIGroup", **_GROUP},
    API_PATH: {
        "apiVersion": "v1",
        "kind": "APIResourceList",
        "groupVersion": API_VERSION,
        "resources": [
            {
                "name": resource.plural,
                "singularName": resource.singular,
                "shortNames": [resource.short_name],
                "kind": resource.kind.kind,
                "namespaced": True,
                "verbs": _VERBS,
            }
            for resource in RESOURCES.values()
        ],
    },
}


class Documents:
    """Each document, by its path.

    OpenAPI is loaded ahead. kube-apiserver asks for ours while it holds the lock on its own, so
    to load it on demand would deadlock.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()  # guards _by_path
        self._by_path = {path: msgspec.json.encode(value) for path, value in _DISCOVERY.items()}
        self._by_path[_OPENAPI_INDEX] = _index(b"")

    def get(self, path: str) -> bytes | None:
        with self._lock:
            return self._by_path.get(path)

    def load_openapi(self, client: Client) -> None:
        """Does nothing once it has succeeded. A failure is logged, and costs only `explain`."""
        if self.get(_OPENAPI_DOCUMENT) is not None:
            return
        try:
            document = _openapi(client.request("GET", f"{_OPENAPI_INDEX}{STORAGE_PATH}"))
        except ApiError as error:
            log.warning("cannot read the OpenAPI of %s yet: %s", STORAGE_GROUP, error)
            return
        with self._lock:
            self._by_path |= {_OPENAPI_INDEX: _index(document), _OPENAPI_DOCUMENT: document}


def _openapi(stored: bytes) -> bytes:
    """That of the Internal kinds under the served names, so it says just what storage enforces."""
    document = msgspec.json.decode(in_public_terms(stored.decode()), type=Json)
    document["info"]["title"] = "kapp-controller"
    for schema in document["components"]["schemas"].values():
        for named in schema.get("x-kubernetes-group-version-kind", ()):
            if named["kind"] in _DESCRIPTIONS:
                schema["description"] = _DESCRIPTIONS[named["kind"]]
    paths = document["paths"].items()
    document["paths"] = {path: item for path, item in paths if not path.endswith("/status")}
    return msgspec.json.encode(document)


def _index(document: bytes) -> bytes:
    digest = hashlib.sha512(document).hexdigest().upper()
    entry = {"serverRelativeURL": f"{_OPENAPI_DOCUMENT}?hash={digest}"}
    return msgspec.json.encode({"paths": {API_PATH.lstrip("/"): entry}})
