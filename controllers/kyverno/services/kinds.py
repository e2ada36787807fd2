"""The kinds that the services read. Some have changed their version between Kyverno's releases."""

from collections.abc import Sequence

from ....client import Client, UnknownKind
from ....machinery import Kind

CONFIG_MAP = Kind("v1", "ConfigMap")
SECRET = Kind("v1", "Secret")
POLICIES = (Kind("kyverno.io/v1", "ClusterPolicy"), Kind("kyverno.io/v1", "Policy"))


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
