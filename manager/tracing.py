"""Traces over OTLP, for those who have the `otel` extra."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from ..machinery.errors import KubeloopError

if TYPE_CHECKING:
    from opentelemetry.trace import Tracer

_EXPORT_TIMEOUT = 3.0  # a collector that is down must not hold up the exit
_FLUSH_FOR = 2.0


@contextmanager
def otlp_tracer(service: str, *, endpoint: str | None = None) -> Iterator["Tracer"]:
    """Yield a tracer for `Manager(tracer=…)` that sends spans over OTLP/HTTP, and flush at the end.

    `endpoint` is the collector's base URL, such as `http://localhost:4318`. Without it the
    standard `OTEL_EXPORTER_OTLP_*` variables apply. The global tracer provider is left alone.
    """
    try:
        from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
        from opentelemetry.sdk.resources import Resource
        from opentelemetry.sdk.trace import TracerProvider
        from opentelemetry.sdk.trace.export import BatchSpanProcessor, SpanExportResult
    except ImportError as error:
        raise KubeloopError(
            "tracing needs OpenTelemetry: install kubeloop's `otel` extra"
        ) from error

    if endpoint is not None and not endpoint.startswith(("http://", "https://")):
        raise ValueError(f"the collector {endpoint!r} is not a URL like http://localhost:4318")
    url = endpoint and endpoint.rstrip("/").removesuffix("/v1/traces") + "/v1/traces"
    give_up_at = math.inf

    class Exporter(OTLPSpanExporter):
        def export(self, spans: Any) -> SpanExportResult:
            # At the end, each batch that is waiting would take the whole timeout in turn.
            late = time.monotonic() > give_up_at
            return SpanExportResult.FAILURE if late else super().export(spans)

    provider = TracerProvider(
        resource=Resource.create({"service.name": service}), shutdown_on_exit=False
    )
    provider.add_span_processor(BatchSpanProcessor(Exporter(url, timeout=_EXPORT_TIMEOUT)))
    try:
        yield provider.get_tracer("kubeloop")
    finally:
        give_up_at = time.monotonic() + _FLUSH_FOR
        provider.shutdown()
