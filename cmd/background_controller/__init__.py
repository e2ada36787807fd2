"""`kubeloop-background-controller`, in place of Kyverno's background controller."""

import os
from collections.abc import Iterator, Sequence

from ...client import Client
from ...controllers.kyverno import background
from ...controllers.kyverno.services import (
    CONFIG_MAP,
    EXCEPTIONS,
    GLOBAL_ENTRIES,
    POLICIES,
    SECRET,
    UPDATE_REQUESTS,
    QueryCounter,
    ServiceOptions,
    served,
    start_services,
)
from ...machinery import Kind, KubeloopError
from ...manager import Manager
from ..flags import Flags
from ..preflight import Need
from ..serving import Serving, Wiring
from ..startup import log
from .options import Options

_LEASE = "kyverno-background-controller"
_NAMESPACE = Kind("v1", "Namespace")
_WATCH = ("list", "watch")
_READ = ("get", *_WATCH)


def main(argv: Sequence[str] | None = None) -> int:
    flags = Flags(
        "kubeloop-background-controller",
        "Runs the generate and mutate-existing rules of Kyverno's policies: beside Kyverno's\n"
        "admission controller, or with --standalone, with no other part of Kyverno.",
    )
    serving = Serving(flags, lease=_LEASE, metrics_port=8000, otlp="grpc")
    options = Options(flags, os.environ)
    flags.parse(argv)
    queries = QueryCounter()

    def wiring() -> Wiring:
        options.check()
        return Wiring(
            namespace=options.services.namespace,
            # Two processes of one identity would both lead, so there is no fixed default.
            identity=os.environ.get("KYVERNO_POD_NAME") or None,
            on_call=queries,
            events=options.events,
        )

    def needs(client: Client) -> Iterator[Need]:
        return _needs(client, options.services, standalone=options.background.standalone)

    def build(manager: Manager) -> None:
        mode = "standalone" if options.background.standalone else "beside Kyverno's webhook"
        log.info("running %s, in the namespace %s", mode, options.services.namespace)
        services = start_services(manager, options.services, queries=queries)
        background.install(manager, services, options.background)

    return serving.run(needs, build, wiring)


def _needs(client: Client, options: ServiceOptions, *, standalone: bool) -> Iterator[Need]:
    """No more than Kyverno's chart grants. What one policy lacks is reported on that policy."""
    yield from (Need(_READ, kind) for kind in (*POLICIES, _NAMESPACE))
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
