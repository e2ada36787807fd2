"""All that a rule can learn about the world beyond its trigger.

The engine calls these on demand, from any thread, after it has checked that the policy may ask.
Each raises LookupFailed if it cannot answer. A failure never passes for an absence.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

from ..machinery import Key, Kind
from .manifests import Manifest


@dataclass(frozen=True)
class Resource:
    """A kind that the cluster serves, or one of its subresources."""

    kind: Kind
    namespaced: bool
    subresource: str = ""


@dataclass(frozen=True)
class Service:
    """An HTTP endpoint other than the API server."""

    url: str
    ca_bundle: str = ""
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)


class Objects(Protocol):
    """The cluster's objects, for match, clone and targets. The caller may change each result."""

    def resources(self, group: str, version: str, kind: str, subresource: str) -> list[Resource]:
        """What these globs select. A version of `*` gives each kind once, as preferred."""

    def get(self, resource: Resource, key: Key) -> Manifest | None:
        """None if the server says that it does not exist."""

    def select(self, resource: Resource, namespace: str, label_selector: str) -> Sequence[Manifest]:
        """An empty namespace means all of them, and an empty selector every object."""

    def namespace_labels(self, name: str) -> Mapping[str, str]: ...


class ContextSources(Protocol):
    """What `context` entries load. Each result is JSON data, before any `jmesPath`."""

    def config_map(self, key: Key) -> Manifest:
        """The whole object. A missing one is a failure."""

    def api_call(self, method: str, path: str, body: Manifest | None) -> Any:
        """`path` may carry a query."""

    def service_call(self, method: str, service: Service, body: Manifest | None) -> Any: ...

    def image(self, reference: str, credentials: Manifest | None) -> Manifest:
        """`credentials` is the entry's `imageRegistryCredentials`."""

    def global_entry(self, name: str, projection: str) -> Any:
        """The entry's data, or with a projection's name that projection of it."""

    def addresses(self, host: str) -> Sequence[str]:
        """The IP addresses of a host name, for `is_external_url`."""
