"""Traces and metrics over OTLP, for those who have the `otel` extra."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import TYPE_CHECKING, Any, Literal

from prometheus_client import CollectorRegistry

from ..machinery.errors import KubeloopError
from ..machinery.protocols import Runnable

if TYPE_CHECKING:
    from opentelemetry.trace import Tracer

_EXPORT_TIMEOUT = 3.0  # a collector that is down must not hold up the exit
_FLUSH_FOR = 2.0


@contextmanager
def otlp_tracer(
    service: str,
    *,
    endpoint: str | None = None,
    protocol: Literal["http", "grpc"] = "http",
    ca: bytes | None = None,
) -> Iterator["Tracer"]:
    """Yield a tracer for `Manager(tracer=…)` that sends spans over OTLP, and flush at the end.

    `endpoint` is the collector's base URL, such as `http://localhost:4318`. Without it the
    standard `OTEL_EXPORTER_OTLP_*` variables apply. `ca`, in PEM, is whom gRPC trusts at an
    `https` endpoint. The global tracer provider is left alone.
    """
    exporter = _exporter("traces", endpoint, protocol, ca)
    from opentelemetry.sdk.resources import Resource
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor, SpanExporter, SpanExportResult

    give_up_at = math.inf

    class Impatient(SpanExporter):
        def export(self, spans: Any) -> Any:
            # At the end, each batch that is waiting would take the whole timeout in turn.
            late = time.monotonic() > give_up_at
            return SpanExportResult.FAILURE if late else exporter.export(spans)

        def shutdown(self) -> None:
            exporter.shutdown()

    provider = TracerProvider(
        resource=Resource.create({"service.name": service}), shutdown_on_exit=False
    )
    provider.add_span_processor(BatchSpanProcessor(Impatient()))
    try:
        yield provider.get_tracer("kubeloop")
    finally:
        give_up_at = time.monotonic() + _FLUSH_FOR
        provider.shutdown()


def otlp_metrics(
    service: str,
    registry: CollectorRegistry,
    *,
    endpoint: str | None = None,
    protocol: Literal["http", "grpc"] = "http",
    ca: bytes | None = None,
) -> Runnable:
    """Return a runnable that pushes the metrics of `registry` over OTLP every 10 seconds.

    The options are those of `otlp_tracer`.
    """
    exporter = _exporter("metrics", endpoint, protocol, ca)
    from .pushing import MetricsPusher

    return MetricsPusher(service, registry, exporter)


def _exporter(
    signal: Literal["traces", "metrics"], endpoint: str | None, protocol: str, ca: bytes | None
) -> Any:
    """OpenTelemetry's exporter of that signal. Only now is any of it imported."""
    if endpoint is not None and not endpoint.startswith(("http://", "https://")):
        raise ValueError(f"the collector {endpoint!r} is not a URL like http://localhost:4318")
    if protocol not in ("http", "grpc"):
        raise ValueError(f"the protocol is 'http' or 'grpc', not {protocol!r}")
    if ca is not None and (protocol != "grpc" or not (endpoint or "").startswith("https://")):
        raise ValueError(
            "a CA is for gRPC at an https endpoint. Over HTTP, set OTEL_EXPORTER_OTLP_CERTIFICATE."
        )
    module, name = ("trace", "Span") if signal == "traces" else ("metric", "Metric")
    try:
        found = import_module(f"opentelemetry.exporter.otlp.proto.{protocol}.{module}_exporter")
    except ImportError as error:
        doing = "tracing" if signal == "traces" else "pushing metrics"
        raise KubeloopError(
            f"{doing} needs OpenTelemetry: install kubeloop's `otel` extra"
        ) from error
    options: dict[str, Any] = {"timeout": _EXPORT_TIMEOUT}
    if protocol == "http" and endpoint is not None:
        endpoint = endpoint.rstrip("/").removesuffix(f"/v1/{signal}") + f"/v1/{signal}"
    if ca is not None:
        options["credentials"] = import_module("grpc").ssl_channel_credentials(ca)
    return getattr(found, f"OTLP{name}Exporter")(endpoint, **options)
