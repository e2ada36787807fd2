"""The kinds that these controllers read. Some change their version between Kyverno's releases."""

from collections.abc import Sequence

from ...client import Client, UnknownKind
from ...machinery import Key, Kind

CONFIG_MAP = Kind("v1", "ConfigMap")
NAMESPACE = Kind("v1", "Namespace")
SECRET = Kind("v1", "Secret")
CLUSTER_POLICY = Kind("kyverno.io/v1", "ClusterPolicy")
POLICIES = (CLUSTER_POLICY, Kind("kyverno.io/v1", "Policy"))

Place = tuple[str, str, Key]


def _versions(kind: str, *versions: str) -> tuple[Kind, ...]:
    return tuple(Kind(f"kyverno.io/{version}", kind) for version in versions)


UPDATE_REQUESTS = _versions("UpdateRequest", "v2", "v1beta1")
EXCEPTIONS = _versions("PolicyException", "v2", "v2beta1", "v2alpha1")
GLOBAL_ENTRIES = _versions("GlobalContextEntry", "v2", "v2beta1", "v2alpha1")


def served(client: Client, versions: Sequence[Kind]) -> Kind | None:
    """The first of `versions` that the cluster serves."""
    for kind in versions:
        try:
            return client.resource(kind).kind
        except UnknownKind:
            continue
    return None


def group_kind(kind: Kind) -> tuple[str, str]:
    """What stays the same across the versions of a kind."""
    return kind.group, kind.kind


def place_of(kind: Kind, key: Key) -> Place:
    """Where an object is, whichever version it was read in."""
    return *group_kind(kind), key
