"""Metrics and traces as a collector on loopback receives them, over gRPC and HTTP."""

import importlib.util
import os

import pytest
import trustme
from otlp_collectors import grpc_collector, http_collector, require_grpc
from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram

from kubeloop import Stop
from kubeloop.manager import otlp_metrics, otlp_tracer


@pytest.fixture(autouse=True)
def _no_settings_from_the_environment(monkeypatch):
    for name in [name for name in os.environ if name.startswith("OTEL_")]:
        monkeypatch.delenv(name)


@pytest.fixture(params=["http", "grpc", "grpc with tls"])
def collector(request, require):
    """The options that reach it, and the bodies that it has received."""
    require(importlib.util.find_spec("opentelemetry"), "the otel extra is not installed")
    received = []
    if request.param == "http":
        serving = http_collector(received)
    else:
        require_grpc(require)
        serving = grpc_collector(received, trustme.CA() if "tls" in request.param else None)
    with serving as options:
        yield options, received


def test_spans_arrive(collector):
    options, received = collector
    with otlp_tracer("sites", **options) as tracer:
        tracer.start_span("rebuild the index").end()
    assert [b"rebuild the index" in body for body in received] == [True]


def test_each_type_of_metric_arrives_as_that_type(collector):
    from opentelemetry.proto.collector.metrics.v1 import metrics_service_pb2

    (options, received), registry, stop = collector, CollectorRegistry(), Stop()
    Counter("builds", "", ["site"], registry=registry).labels("shop").inc(3)
    Gauge("depth", "", registry=registry).set(1.5)
    sizes = Histogram("size", "", ["site"], buckets=[1, 10], registry=registry)
    for site, size in [("shop", 1), ("shop", 5), ("shop", 7), ("bank", 50)]:
        sizes.labels(site).observe(size)
    stop.set()
    otlp_metrics("sites", registry, **options).run(stop)

    (batch,) = metrics_service_pb2.ExportMetricsServiceRequest.FromString(
        *received
    ).resource_metrics
    builds, depth, size = batch.scope_metrics[0].metrics
    (point,) = builds.sum.data_points
    assert (builds.name, builds.sum.is_monotonic, point.as_double) == ("builds", True, 3)
    assert [(pair.key, pair.value.string_value) for pair in point.attributes] == [("site", "shop")]
    assert depth.gauge.data_points[0].as_double == 1.5
    assert [
        (list(one.explicit_bounds), list(one.bucket_counts), one.count, one.sum)
        for one in size.histogram.data_points
    ] == [([1, 10], [1, 2, 0], 3, 13), ([1, 10], [0, 0, 1], 1, 50)]


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"endpoint": "127.0.0.1:1"}, "not a URL"),
        ({"protocol": "udp"}, "'http' or 'grpc'"),
        ({"endpoint": "http://127.0.0.1:1", "protocol": "grpc", "ca": b"x"}, "https endpoint"),
    ],
)
def test_options_that_make_no_sense_are_refused(options, said):
    with pytest.raises(ValueError, match=said):
        otlp_metrics("sites", CollectorRegistry(), **options)
