"""The kinds and rights without which the background controller does not start."""

from collections.abc import Iterator

from ...client import Client
from ...controllers.kyverno.kinds import (
    CONFIG_MAP,
    EXCEPTIONS,
    GLOBAL_ENTRIES,
    NAMESPACE,
    POLICIES,
    SECRET,
    UPDATE_REQUESTS,
    served,
)
from ...controllers.kyverno.services import ServiceOptions
from ...machinery import KubeloopError
from ..preflight import Need

_WATCH = ("list", "watch")
_READ = ("get", *_WATCH)


def needs_of(client: Client, options: ServiceOptions, *, standalone: bool) -> Iterator[Need]:
    """No more than Kyverno's chart grants. What one policy lacks is reported on that policy."""
    yield from (Need(_READ, kind) for kind in (*POLICIES, NAMESPACE))
    yield Need(_READ, CONFIG_MAP, "" if options.cache_config_maps else options.namespace)
    yield Need(("create", "patch", "delete"), CONFIG_MAP, options.namespace)  # the records
    yield from (Need(_WATCH, SECRET, *key) for key in options.pull_secrets)
    if entries := served(client, GLOBAL_ENTRIES):
        yield Need(_WATCH, entries)
    if options.exception_namespace and (exceptions := served(client, EXCEPTIONS)):
        yield Need(_WATCH, exceptions, options.exception_namespace.strip("*"))
    if standalone:
        yield from (Need(("patch",), kind, subresource="status") for kind in POLICIES)
        return
    requests = served(client, UPDATE_REQUESTS)
    if requests is None:
        raise KubeloopError(
            "the cluster lacks the CRD updaterequests.kyverno.io, through which Kyverno's "
            "admission controller hands over work. Install Kyverno, or pass --standalone."
        )
    yield Need((*_READ, "delete"), requests, options.namespace)
    yield Need(("patch",), requests, options.namespace, subresource="status")
