"""A span for each request. Imported only when there is a tracer, so OpenTelemetry is optional."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from opentelemetry.trace import SpanKind, StatusCode, Tracer
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from .endpoint import Endpoint

if TYPE_CHECKING:
    from .transport import Call


@contextmanager
def request_span(
    tracer: Tracer, call: "Call", endpoint: Endpoint
) -> Iterator[Callable[[int], None]]:
    """Trace `call`, and have the API server's own spans join the trace."""
    attributes = {
        "http.request.method": call.method,
        "server.address": urlsplit(endpoint.origin).hostname or "",
        "url.path": call.target.partition("?")[0],
    }
    with tracer.start_as_current_span(
        call.method, kind=SpanKind.CLIENT, attributes=attributes
    ) as span:
        headers = dict(call.headers or {})
        TraceContextTextMapPropagator().inject(headers)
        call.headers = headers

        def note_status(code: int) -> None:
            span.set_attribute("http.response.status_code", code)
            span.set_attribute("http.request.resend_count", call.attempts - 1)
            if code >= 400:
                span.set_status(StatusCode.ERROR)

        yield note_status
