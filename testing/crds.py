"""Installs CustomResourceDefinitions and waits until a client can use them."""

import os
import time
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any
from urllib.parse import quote

import yaml

from .errors import ControlPlaneError
from .servers import Endpoint

Manifest = str | os.PathLike[str] | Mapping[str, Any]

_CRDS = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
_AGGREGATED = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList"


def install(api: Endpoint, manifests: Iterable[Manifest], timeout: float) -> None:
    # Everything is read first, so that a bad file installs nothing.
    crds = [crd for manifest in manifests for crd in _crds_in(manifest)]
    for crd in crds:
        name = crd["metadata"]["name"]
        status, reply = api.request(
            "PATCH",
            f"{_CRDS}/{quote(name, safe='')}?fieldManager=kubeloop-testing&force=true",
            crd,
            content_type="application/apply-patch+yaml",
        )
        if status not in (200, 201):
            raise ControlPlaneError(f"Cannot install the CRD {name}: {reply['message']}")

    deadline = time.monotonic() + timeout
    for crd in crds:
        name = crd["metadata"]["name"]
        while lack := _what_is_lacking(api, name):
            if time.monotonic() > deadline:
                raise ControlPlaneError(f"After {timeout:g}s the CRD {name} is {lack}.")
            time.sleep(0.02)


def is_crd(document: Mapping[str, Any]) -> bool:
    return bool(document.get("kind") == "CustomResourceDefinition")


def read(manifest: Manifest) -> list[dict[str, Any]]:
    """The objects in a mapping, file or folder."""
    if isinstance(manifest, Mapping):
        return [dict(manifest)]
    path = Path(manifest)
    try:
        files = [path]
        if path.is_dir():
            files = sorted(p for p in path.iterdir() if p.suffix in (".json", ".yaml", ".yml"))
        documents = [doc for file in files for doc in yaml.load_all(file.read_bytes(), _Loader)]
    except (OSError, yaml.YAMLError) as error:
        cause = " ".join(str(error).split())
        raise ControlPlaneError(f"Cannot read {os.fspath(manifest)}: {cause}") from error
    return [document for document in documents if isinstance(document, dict)]


def _crds_in(manifest: Manifest) -> Iterator[dict[str, Any]]:
    source = "The mapping" if isinstance(manifest, Mapping) else os.fspath(manifest)
    crds = list(filter(is_crd, read(manifest)))
    if not crds:
        raise ControlPlaneError(f"{source} holds no object of kind CustomResourceDefinition.")
    for crd in crds:
        metadata = crd.get("metadata")
        if not isinstance(metadata, dict) or not isinstance(metadata.get("name"), str):
            raise ControlPlaneError(f"{source} holds a CRD that has no metadata.name.")
        yield crd


class _Loader(yaml.SafeLoader):
    """Reads dates and a bare `=` as the strings that they are to Kubernetes."""


for _tag in ("timestamp", "value"):
    _Loader.add_constructor(f"tag:yaml.org,2002:{_tag}", lambda _, node: node.value)


def _what_is_lacking(api: Endpoint, name: str) -> str | None:
    status, crd = api.request("GET", f"{_CRDS}/{name}")
    if status != 200:
        return f"unreadable: {crd['message']}"
    conditions = {c["type"]: c for c in crd["status"].get("conditions") or ()}
    if (names := conditions.get("NamesAccepted")) and names["status"] == "False":
        raise ControlPlaneError(f"The names of the CRD {name} are refused: {names['message']}")
    if conditions.get("Established", {}).get("status") != "True":
        return "not established"

    # The two forms of discovery are updated separately, and clients use either.
    group, plural = crd["spec"]["group"], crd["spec"]["names"]["plural"]
    aggregated = {
        version["version"]: [resource["resource"] for resource in version.get("resources", ())]
        for item in api.request("GET", "/apis", accept=_AGGREGATED)[1].get("items", ())
        if item["metadata"]["name"] == group
        for version in item["versions"]
    }
    for version in (v["name"] for v in crd["spec"]["versions"] if v["served"]):
        _, listed = api.request("GET", f"/apis/{group}/{version}")
        plain = [resource["name"] for resource in listed.get("resources", ())]
        if plural not in plain or plural not in aggregated.get(version, ()):
            return f"not in the discovery of {group}/{version}"
    return None
