"""`kubeloop-gr-cleanup`, in place of Kyverno's GenerateRequest cleanup controller."""

import os
from collections.abc import Sequence

from ...controllers.kyverno.gr_cleanup import GENERATE_REQUEST, RESYNC, GenerateRequestCleanup
from ...controllers.kyverno.kinds import CLUSTER_POLICY, NAMESPACE
from ...manager import Manager
from ..flags import Flags
from ..literals import parse_namespace
from ..preflight import Need
from ..serving import Serving
from ..startup import log


def main(argv: Sequence[str] | None = None) -> int:
    flags = Flags(
        "kubeloop-gr-cleanup",
        "Deletes each GenerateRequest whose trigger is gone, along with what it generated,\n"
        "and each whose policy is gone, keeping what it generated.",
    )
    serving = Serving(flags)
    given = flags.string(
        "namespace",
        os.environ.get("KYVERNO_NAMESPACE") or "kyverno",
        "Where the requests are; empty for everywhere. KYVERNO_NAMESPACE sets the default.",
    )
    workers = flags.integer("workers", 1, "Requests handled at once.", minimum=1, maximum=1000)
    resync = flags.duration(
        "resyncPeriod", RESYNC, "How often every request's trigger is looked for.", minimum=1
    )
    flags.parse(argv)
    try:
        namespace = parse_namespace(given.value)
    except ValueError as error:
        source = "flag -namespace" if given.given else "KYVERNO_NAMESPACE"
        flags.fail(f'invalid value "{given.value}" for {source}: {error}')

    def build(manager: Manager) -> GenerateRequestCleanup:
        log.info("cleaning up the GenerateRequests in %s", namespace or "every namespace")
        return GenerateRequestCleanup(
            manager.client,
            manager.informers,
            namespace=namespace,
            workers=workers.value,
            resync=resync.value,
        )

    read = ("get", "list", "watch")
    needs = [
        Need((*read, "delete"), GENERATE_REQUEST, namespace),
        Need(read, CLUSTER_POLICY),
        Need(read, NAMESPACE),
    ]
    return serving.run(needs, build)
