"""Sends what /metrics would serve to an OTLP collector. Importing it needs the `otel` extra."""

import time
from collections.abc import Iterator
from itertools import pairwise

from opentelemetry.sdk.metrics import export as otlp
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.util.instrumentation import InstrumentationScope
from prometheus_client import CollectorRegistry, Metric
from prometheus_client.samples import Sample

from ..machinery.protocols import Runnable
from ..machinery.stop import Stop

_PERIOD = 10.0
_CUMULATIVE = otlp.AggregationTemporality.CUMULATIVE


class MetricsPusher(Runnable):
    """Values are cumulative, so a push that fails loses nothing. The last is made at the stop."""

    name = "metrics-pusher"
    needs_lease = False

    def __init__(
        self, service: str, registry: CollectorRegistry, exporter: otlp.MetricExporter
    ) -> None:
        self._registry, self._exporter = registry, exporter
        self._resource = Resource.create({"service.name": service})
        self._began = time.time_ns()

    def run(self, stop: Stop) -> None:
        try:
            self._push()
            while not stop.is_set():
                stop.wait(_PERIOD)
                self._push()
        finally:
            self._exporter.shutdown()

    def _push(self) -> None:
        now = time.time_ns()
        metrics = [
            metric
            for family in self._registry.collect()
            if family.samples
            for metric in _convert(family, self._began, now)
        ]
        scope = otlp.ScopeMetrics(InstrumentationScope("kubeloop"), metrics, "")
        self._exporter.export(otlp.MetricsData([otlp.ResourceMetrics(self._resource, [scope], "")]))


def _convert(family: Metric, began: int, now: int) -> Iterator[otlp.Metric]:
    def points(name: str) -> list[otlp.NumberDataPoint]:
        found = (sample for sample in family.samples if sample.name == name)
        return [otlp.NumberDataPoint(one.labels, began, now, float(one.value)) for one in found]

    if family.type == "counter":
        total = otlp.Sum(points(f"{family.name}_total"), _CUMULATIVE, is_monotonic=True)
        yield otlp.Metric(family.name, family.documentation, "", total)
    elif family.type == "histogram":
        series = [_histogram(samples, began, now) for samples in _by_series(family)]
        yield otlp.Metric(
            family.name, family.documentation, "", otlp.Histogram(series, _CUMULATIVE)
        )
    else:
        for name in dict.fromkeys(sample.name for sample in family.samples):
            yield otlp.Metric(name, family.documentation, "", otlp.Gauge(points(name)))


def _by_series(family: Metric) -> list[list[Sample]]:
    series: dict[frozenset[tuple[str, str]], list[Sample]] = {}
    for sample in family.samples:
        labels = frozenset(pair for pair in sample.labels.items() if pair[0] != "le")
        series.setdefault(labels, []).append(sample)
    return list(series.values())


def _histogram(samples: list[Sample], began: int, now: int) -> otlp.HistogramDataPoint:
    """A Prometheus bucket includes those below it, and one of OTLP does not."""
    buckets = [sample for sample in samples if "le" in sample.labels]
    below = [0, *(int(bucket.value) for bucket in buckets)]
    return otlp.HistogramDataPoint(
        attributes={name: value for name, value in buckets[0].labels.items() if name != "le"},
        start_time_unix_nano=began,
        time_unix_nano=now,
        count=below[-1],
        sum=sum(sample.value for sample in samples if sample.name.endswith("_sum")),
        bucket_counts=[upper - lower for lower, upper in pairwise(below)],
        explicit_bounds=[float(bucket.labels["le"]) for bucket in buckets[:-1]],
        min=None,  # unknown, which the protocol allows
        max=None,
    )
