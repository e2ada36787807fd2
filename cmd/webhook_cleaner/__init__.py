"""`kubeloop-webhook-cleaner`, in place of Kyverno's init container."""

from collections.abc import Sequence

from ...controllers import Report
from ...controllers.kyverno.webhook_cleaner import (
    KYVERNOS,
    Configuration,
    WebhookCleaner,
    configurations_named,
)
from ...machinery import KubeloopError, Stop, Stopped
from .. import preflight
from ..flags import Flags
from ..startup import Startup, log


def main(argv: Sequence[str] | None = None) -> int:
    flags = Flags(
        "kubeloop-webhook-cleaner",
        "Deletes six of Kyverno's webhook configurations, and exits with 0 if all are gone.\n"
        "Beside a running Kyverno, that turns off its admission control.",
    )
    # Run by accident, it must not find a cluster to strip of its webhooks.
    startup = Startup(flags, find_kubeconfig=False)
    dry_run = flags.boolean("dry-run", False, "Say what would be deleted, and delete nothing.")
    names = flags.repeated(
        "name", "Also delete mutating/NAME, validating/NAME, or with NAME alone, both."
    )
    flags.parse(argv)
    try:
        further = [found for name in names.value for found in configurations_named(name)]
    except ValueError as error:
        flags.fail(f"invalid value for flag -name: {error}")
    doomed = list(dict.fromkeys([*KYVERNOS, *further]))

    def clean(stop: Stop) -> None:
        with startup.connect() as client:
            needs = [preflight.Need(("delete",), kind, name=name) for kind, name in doomed]
            try:
                preflight.check(client, needs, stop, any_will_do=True)
            except Stopped:
                raise KubeloopError("stopped before deleting anything. Run it again.") from None
            log.info("connected to %s", client.server)
            report = WebhookCleaner(client, doomed, dry_run=dry_run.value).run_until_idle(stop)
        if not report.ok:
            raise KubeloopError(_what_is_left(report))

    return startup.run(clean)


def _what_is_left(report: Report[Configuration]) -> str:
    left = ", ".join(sorted(map(str, {*report.failed, *report.unfinished})))
    if report.stopped:
        return f"stopped with work undone: {left}. Run it again."
    return f"could not delete {left}: {next(iter(report.failed.values()))}"
