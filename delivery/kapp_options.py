"""The flags that an App may pass to kapp. The others could change who it acts as, or on what."""

from collections.abc import Iterable

from .results import DeliveryError

_COMMON = frozenset(
    {
        "--column",
        "--debug",
        "--json",
        "--tty",
        "--kube-api-qps",
        "--kube-api-burst",
        "--dangerous-ignore-failing-api-services",
        "--dangerous-scope-to-fallback-allowed-namespaces",
        "--filter",
        "--filter-age",
        "--filter-kind",
        "--filter-kind-name",
        "--filter-kind-ns",
        "--filter-kind-ns-name",
        "--filter-name",
        "--filter-ns",
    }
)
INSPECT = _COMMON | {"--raw", "--status", "--tree"}
DELETE = _COMMON | {
    "--diff-changes",
    "--diff-context",
    "--diff-line-numbers",
    "--diff-mask",
    "--diff-summary",
    "--diff-anchored",
    "--diff-run",
    "--diff-against-last-applied",
    "--apply-check-interval",
    "--apply-concurrency",
    "--apply-default-update-strategy",
    "--apply-ignored",
    "--apply-timeout",
    "--exit-early-on-apply-error",
    "--exit-early-on-wait-error",
    "--wait",
    "--wait-check-interval",
    "--wait-concurrency",
    "--wait-ignored",
    "--wait-timeout",
}
DEPLOY = DELETE | {
    "--dangerous-allow-empty-list-of-resources",
    "--dangerous-override-ownership-of-existing-resources",
    "--existing-non-labeled-resources-check",
    "--existing-non-labeled-resources-check-concurrency",
    "--into-ns",
    "--map-ns",
    "--logs",
    "--logs-all",
    "--app-changes-max-to-keep",
    "--labels",
    "--patch",
}


def checked(options: Iterable[str], allowed: frozenset[str]) -> list[str]:
    options = list(options)
    for option in options:
        name, equals, _ = option.partition("=")
        if not name.startswith("--") or not equals:
            raise DeliveryError(f"Expected flag '{option}' to be in '--name=val' format")
        if name not in allowed:
            raise DeliveryError(f"Unexpected flag '{name}' specified (either forbidden or unknown)")
    return options
