"""From the loose references that Kyverno records to the objects that they may mean.

A reference has no uid and often no API group. So a search tries every group that fits, and says
"absent" only when the server has said so for each. Whatever it cannot settle, it raises.
"""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from ...client import ApiError, Catalog, Client, DiscoveryFailed, NotFound, Resource
from ...machinery import Key, Kind, Object, is_path_segment
from .. import TerminalError


class Undecidable(TerminalError):
    """A reference cannot be followed, so its object is not known to be either there or gone."""


class Reference(NamedTuple):
    api_version: str
    kind: str
    namespace: str
    name: str

    @classmethod
    def of(cls, fields: Mapping[str, Any] | None) -> "Reference":
        names = ("apiVersion", "kind", "namespace", "name")
        return cls(*(str((fields or {}).get(name) or "") for name in names))

    def may_be_in(self, api_version: str) -> bool:
        """Versions do not count: an object outlives the one that it was recorded under."""
        return not self.api_version or _group(self.api_version) == _group(api_version)

    def __str__(self) -> str:
        key = Key(self.namespace, self.name)
        return " ".join(filter(None, (self.api_version, self.kind, str(key))))


def _group(api_version: str) -> str:
    return Kind(api_version, "").group


def confirms_absence(error: ApiError, name: str) -> bool:
    """A proxy, or a server that is still starting, also answers 404, but names no object."""
    return isinstance(error, NotFound) and error.details.get("name") == name


def read(
    client: Client, kind: Kind, key: Key, *, subresource: str = "", metadata_only: bool = False
) -> Object | None:
    """A live read. None only if the server itself says that there is no such object."""
    try:
        return client.get(kind, key, subresource=subresource or None, metadata_only=metadata_only)
    except NotFound as error:
        if confirms_absence(error, key.name) or confirms_absence(error, key.namespace):
            return None
        raise


def candidates(catalog: Catalog, reference: Reference) -> list[Resource]:
    """The resources that the object may be among, one for each API group."""
    by_group: dict[str, Resource] = {}
    for resource in catalog.resources:
        if (
            resource.kind.kind == reference.kind
            and reference.may_be_in(resource.kind.api_version)
            and (reference.namespace or not resource.namespaced)
        ):
            by_group.setdefault(resource.kind.group, resource)
    return list(by_group.values())


def search(client: Client, catalog: Catalog, reference: Reference) -> Iterator[Object]:
    """Yield the metadata of each object that fits. It ends without an error only if that is all."""
    if not is_path_segment(reference.name) or not is_path_segment(reference.namespace or "none"):
        raise Undecidable(f"{str(reference)!r} names no object. Correct or delete the request.")
    resources = candidates(catalog, reference)
    for resource in resources:
        # An admission request gives a Namespace its own name as its namespace.
        key = Key(reference.namespace if resource.namespaced else "", reference.name)
        if (found := read(client, resource.kind, key, metadata_only=True)) is not None:
            yield found
    if silent := sorted(filter(reference.may_be_in, catalog.failed)):
        raise DiscoveryFailed(
            f"cannot rule out that {reference} is in {', '.join(silent)}, whose server does not "
            "answer. Repair or delete that APIService."
        )
    if not resources:
        scope = "" if reference.namespace else " outside a namespace"
        raise Undecidable(
            f"cannot look for {reference}: the server has no such kind{scope}. "
            "Install its CRD, or correct or delete the request."
        )
