"""Reads of the live cluster, as the policy engine's `Objects` and for the controllers' own use."""

import contextlib
from collections.abc import Iterator, Mapping, Sequence

from ....client import ApiError, Client
from ....informers import InformerFactory, StaleCache, SyncTimeout, drop_managed_fields
from ....machinery import Key, Kind, Object, is_path_segment
from ....policy import LookupFailed, Manifest, Resource, globs
from ...crdsync import SchemaRegistry
from ..kinds import NAMESPACE
from ..references import read


@contextlib.contextmanager
def looking_up(what: str) -> Iterator[None]:
    """The engine knows no ApiError. It stays as the cause, which decides about a retry."""
    try:
        yield
    except (ApiError, StaleCache, SyncTimeout, ValueError) as error:
        raise LookupFailed(f"cannot read {what}: {error}") from error


class Cluster:
    def __init__(self, client: Client, informers: InformerFactory, schemas: SchemaRegistry) -> None:
        self.client, self.schemas = client, schemas
        self.namespaces = informers.get(
            NAMESPACE, metadata_only=True, transform=drop_managed_fields
        )

    def read(
        self, kind: Kind, key: Key, *, subresource: str = "", metadata_only: bool = False
    ) -> Object | None:
        """None only if the server itself says that there is no such object, or none can exist."""
        if not is_path_segment(key.name):
            return None
        return read(self.client, kind, key, subresource=subresource, metadata_only=metadata_only)

    def each(
        self, kind: Kind, namespace: str = "", labels: Mapping[str, str] | None = None
    ) -> Iterator[Object]:
        """The metadata of all that match, with one page in memory at a time."""
        pages = self.client.pages(
            kind, namespace=namespace or None, label_selector=labels or "", metadata_only=True
        )
        for page in pages:
            yield from page

    def namespace(self, name: str) -> Object | None:
        return self.namespaces.lister.get(Key("", name)) or self.read(
            NAMESPACE, Key("", name), metadata_only=True
        )

    def is_going(self, namespace: str) -> bool:
        """Whether the namespace is terminating or gone. The cluster scope never is."""
        if not namespace:
            return False
        found = self.namespace(namespace)
        return found is None or found.deletion_timestamp is not None

    def refused(self, verbs: Sequence[str], kind: Kind, namespace: str = "") -> list[str]:
        """Those of the verbs that RBAC does not grant. If it will not say, the work finds out."""
        return [verb for verb in verbs if self.client.can(verb, kind, namespace=namespace) is False]

    # What the engine calls.

    def resources(self, group: str, version: str, kind: str, subresource: str) -> list[Resource]:
        with looking_up(f"which kinds are called {kind}"):
            served = self.schemas.resources(group, version, kind)
        return [
            Resource(resource.kind, resource.namespaced, name)
            for resource in served
            for name in ("", *sorted(resource.subresources))
            if globs.matches(subresource, name)
        ]

    def get(self, resource: Resource, key: Key) -> Manifest | None:
        with looking_up(f"{resource.kind.kind} {key}"):
            found = self.read(resource.kind, key, subresource=resource.subresource)
        return None if found is None else found.to_dict()

    def select(self, resource: Resource, namespace: str, label_selector: str) -> Sequence[Manifest]:
        with looking_up(f"the list of {resource.kind}"):
            found = self.client.list(
                resource.kind, namespace=namespace or None, label_selector=label_selector
            )
        return [obj.to_dict() for obj in found]

    def namespace_labels(self, name: str) -> Mapping[str, str]:
        with looking_up(f"the namespace {name}"):
            found = self.namespace(name)
        return {} if found is None else dict(found.labels)
