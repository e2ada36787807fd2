"""Every `kyverno_*` metric, with Kyverno's names and labels, so that its dashboards work."""

import logging
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from prometheus_client import Metric

from ....machinery import Key, KubeloopError, Runnable, Stop
from ....manager import Manager
from ....policy import Policy, Rule, Trigger
from .exposure import Exposure, Labels
from .live import LiveConfigMap
from .options import ServiceOptions
from .policy_metrics import PolicyMetrics, policy_labels
from .queries import QueryCounter
from .series import Family, Row, Tally

log = logging.getLogger("kubeloop.kyverno")

_RESULTS = Family("kyverno_policy_results_total", "counter", "Runs of a rule, by result.")
_DURATION = Family(
    "kyverno_policy_execution_duration_seconds", "histogram", "How long a rule takes to run."
)
_REFUSALS = Family(
    "kubeloop_policy_refusals_total", "counter", "Times that a rule could not be served, by reason."
)
_REQUESTS = Family("kyverno_updaterequest_total", "gauge", "UpdateRequests that exist.")
_RECONCILES = Family("kyverno_controller_reconcile_total", "counter", "Reconciles.")
_REQUEUES = Family("kyverno_controller_requeue_total", "counter", "Retries, by failures so far.")
_DROPS = Family("kyverno_controller_drop_total", "counter", "Keys that were given up on.")
_EVENTS_DROPPED = Family("kyverno_events_dropped_total", "counter", "Events that were lost.")
_INFO = Family("kyverno_info", "gauge", "1, with this program's version.")


class Metrics(Runnable):
    """Is a collector of the manager's registry while it runs."""

    name = "kyverno-metrics"
    needs_lease = False

    def __init__(
        self, manager: Manager, options: ServiceOptions, queries: QueryCounter | None
    ) -> None:
        key = Key(options.namespace, options.metrics_config_name)
        self._manager, self._options = manager, options
        self._exposure = LiveConfigMap(manager.informers, key, Exposure.parse).get_or_default
        self._policies = PolicyMetrics(manager.informers, self._exposure)
        self._results = Tally(_RESULTS, self._exposure)
        self._durations = Tally(_DURATION, self._exposure)
        self._refusals = Tally(_REFUSALS, self._exposure)
        self._tallies = [self._results, self._durations, self._refusals]
        self._count_requests: Callable[[], int] | None = None
        if queries is not None:
            queries.exposure = self._exposure
            self._tallies.append(queries.tally)

    def rule_ran(
        self, policy: Policy, rule: Rule, trigger: Trigger, result: str, seconds: float
    ) -> None:
        """`result` is pass, skip or error."""
        metadata = trigger.object.get("metadata") or {}
        labels = (
            *_labels_of(policy),
            ("rule_name", rule.name),
            ("rule_type", "generate" if rule.generates else "mutate"),
            ("rule_result", result),
            ("rule_execution_cause", "background_scan"),
            ("resource_kind", trigger.object.get("kind") or ""),
            ("resource_namespace", metadata.get("namespace") or ""),
            ("resource_request_operation", trigger.operation.lower()),
            ("dry_run", "false"),
        )
        self._results.add(labels)
        self._durations.add(labels, seconds)

    def refused(self, policy: Policy, rule_name: str, reason: str) -> None:
        """`reason` is one of a few fixed words, never a message."""
        self._refusals.add((*_labels_of(policy), ("rule_name", rule_name), ("reason", reason)))

    def count_update_requests(self, count: Callable[[], int]) -> None:
        """Have each scrape ask `count`."""
        self._count_requests = count

    def run(self, stop: Stop) -> None:
        self._manager.registry.register(self)
        try:
            stop.wait()
        finally:
            self._manager.registry.unregister(self)

    def describe(self) -> list[Metric]:
        """Nothing, or two managers could not share a registry."""
        return []

    def collect(self) -> Iterator[Metric]:
        exposure, status = self._exposure(), self._manager.status()
        yield from (tally.render() for tally in self._tallies)
        yield from self._policies.render()
        yield from _of_controllers(exposure, [one["status"] for one in status["runnables"]])
        yield _REQUESTS.render(exposure, self._requests())
        yield _EVENTS_DROPPED.render(exposure, [((), [status["events_dropped"]])])
        yield _INFO.render(exposure, [((("version", self._options.version),), [1])])

    def _requests(self) -> list[Row]:
        if self._count_requests is None:
            return []
        try:
            return [((("resource_namespace", self._options.namespace),), [self._count_requests()])]
        except KubeloopError as error:  # which must not cost the scrape its other metrics
            log.debug("cannot count the UpdateRequests: %s", error)
            return []


def _labels_of(policy: Policy) -> Labels:
    return policy_labels(Key(policy.namespace, policy.name), policy.manifest.get("spec") or {})


def _of_controllers(exposure: Exposure, statuses: list[Mapping[str, Any]]) -> Iterator[Metric]:
    controllers = [
        ((("controller_name", one["name"]),), one) for one in statuses if "given_up" in one
    ]
    yield _RECONCILES.render(
        exposure, [(labels, [sum(one["results"].values())]) for labels, one in controllers]
    )
    yield _REQUEUES.render(
        exposure,
        [
            ((*labels, ("num_requeues", attempt)), [count])
            for labels, one in controllers
            for attempt, count in one["retries"].items()
        ],
    )
    yield _DROPS.render(exposure, [(labels, [one["given_up"]]) for labels, one in controllers])
