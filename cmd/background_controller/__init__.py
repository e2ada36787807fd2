"""`kubeloop-background-controller`, in place of Kyverno's background controller."""

import os
from collections.abc import Iterator, Sequence

from ...client import Client
from ...controllers.kyverno import background
from ...controllers.kyverno.services import QueryCounter, start_services
from ...manager import Manager
from ..flags import Flags
from ..preflight import Need
from ..serving import Serving, Wiring
from ..startup import log
from .needs import needs_of
from .options import Options

_LEASE = "kyverno-background-controller"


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
        return needs_of(client, options.services, standalone=options.background.standalone)

    def build(manager: Manager) -> None:
        mode = "standalone" if options.background.standalone else "beside Kyverno's webhook"
        log.info("running %s, in the namespace %s", mode, options.services.namespace)
        services = start_services(manager, options.services, queries=queries)
        background.install(manager, services, options.background)

    return serving.run(needs, build, wiring)
