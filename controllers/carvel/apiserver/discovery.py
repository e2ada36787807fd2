"""The documents that describe this API: discovery and OpenAPI v3."""

import hashlib

import msgspec

from ....client import Client, NotFound
from .refusals import Refusal
from .resources import (
    API_PATH,
    API_VERSION,
    GROUP,
    RESOURCES,
    STORAGE_PATH,
    VERSION,
    Json,
    in_public_terms,
)

OPENAPI_INDEX = "/openapi/v3"
OPENAPI_DOCUMENT = f"{OPENAPI_INDEX}{API_PATH}"

_VERBS = ["create", "delete", "deletecollection", "get", "list", "patch", "update", "watch"]
_VERSION = {"groupVersion": API_VERSION, "version": VERSION}
_GROUP = {"name": GROUP, "versions": [_VERSION], "preferredVersion": _VERSION}
_DESCRIPTIONS = {
    "Package": "One version of some software, and how to fetch, template and deploy it.",
    "PackageMetadata": "What all versions of a package have in common, for people to read.",
}

DISCOVERY: dict[str, Json] = {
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


def openapi_document(client: Client) -> bytes:
    """That of the Internal kinds under the served names, so it says just what storage enforces."""
    try:
        stored = client.request("GET", f"{OPENAPI_INDEX}{STORAGE_PATH}")
    except NotFound:
        raise Refusal(503, "the CRDs of the Internal kinds are not served yet") from None
    document = msgspec.json.decode(in_public_terms(stored.decode()), type=Json)
    document["info"]["title"] = "kapp-controller"
    for schema in document["components"]["schemas"].values():
        for named in schema.get("x-kubernetes-group-version-kind", ()):
            if named["kind"] in _DESCRIPTIONS:
                schema["description"] = _DESCRIPTIONS[named["kind"]]
    paths = document["paths"].items()
    document["paths"] = {path: item for path, item in paths if not path.endswith("/status")}
    return msgspec.json.encode(document)


def openapi_index(client: Client) -> bytes:
    digest = hashlib.sha512(openapi_document(client)).hexdigest().upper()
    entry = {"serverRelativeURL": f"{OPENAPI_DOCUMENT}?hash={digest}"}
    return msgspec.json.encode({"paths": {API_PATH.lstrip("/"): entry}})
