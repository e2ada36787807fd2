"""The flags that say where metrics, traces and profiles go, and what they set up.

OpenTelemetry is imported only if a flag asks for it.
"""

import base64
import contextlib
from collections.abc import Iterator
from typing import TYPE_CHECKING, Literal, NamedTuple

from prometheus_client import CollectorRegistry

from ..client import ApiError, Client
from ..machinery import Key, Kind, KubeloopError, Runnable, Stop
from ..manager import otlp_metrics, otlp_tracer
from . import preflight
from .flags import Flag, Flags
from .literals import join_address
from .program import UsageError

if TYPE_CHECKING:
    from opentelemetry.trace import Tracer


Protocol = Literal["http", "grpc"]

_SECRET = Kind("v1", "Secret")
_PORTS = {"http": 4318, "grpc": 4317}
_CA_KEYS = ("ca.pem", "ca.crt")


class _Collector(NamedTuple):
    endpoint: str | None
    protocol: Protocol
    ca_secret: str


class Telemetry:
    """`protocol` is how traces go to a collector that is named by its host. A URL means HTTP."""

    def __init__(self, flags: Flags, *, metrics_port: int, protocol: Protocol) -> None:
        self._name, self._protocol = flags.name, protocol
        self._metrics_port = flags.port(
            "metricsPort", metrics_port, "Serve /metrics on this port, or push to it."
        )
        self._metrics_host = flags.string(
            "metricsHost", "", "Serve /metrics on this address, not on all."
        )
        self._metrics_address = flags.string(
            "metricsAddress",
            "",
            "host:port, in place of --metricsHost and --metricsPort. Port 0 takes a free one.",
        )
        self._no_metrics = flags.boolean("disableMetrics", False, "Neither serve nor push metrics.")
        self._export = flags.choice(
            "otelConfig",
            "prometheus",
            "Serve metrics, or push them over OTLP, which needs the otel extra.",
            choices=("prometheus", "grpc"),
        )
        self._metrics_collector = flags.string(
            "otelCollector",
            "opentelemetrycollector.kyverno.svc.cluster.local",
            "The host that metrics are pushed to, or the URL of an OTLP/HTTP collector.",
        )
        self._metrics_ca = flags.string(
            "transportCreds", "", "A Secret with that host's CA as ca.pem. Without it, no TLS."
        )
        self._tracing = flags.boolean(
            "enableTracing", False, "Send traces over OTLP. Needs the otel extra."
        )
        self._tracing_collector = flags.string(
            "tracingAddress",
            "",
            "The collector's host, or the URL of an OTLP/HTTP one. "
            "Without it, OTEL_EXPORTER_OTLP_* apply.",
        )
        self._tracing_port = flags.port(
            "tracingPort", _PORTS[protocol], f"That host's port for OTLP/{protocol}.", minimum=1
        )
        self._tracing_ca = flags.string(
            "tracingCreds", "", "A Secret with the CA of a gRPC collector as ca.pem."
        )
        self._debug = flags.string(
            "debugAddress", "", "Serve the debug page at host:port, or on loopback at :port."
        )
        self._profile = flags.boolean(
            "profile", False, "Serve the debug page, with its profiles, on --profilePort."
        )
        self._profile_host = flags.string(
            "profileAddress", "", "Serve it on this address, not on loopback."
        )
        self._profile_port = flags.port("profilePort", 6060, "The port for --profile.")

    def metrics_address(self) -> str | None:
        if self._no_metrics.value or self._export.value != "prometheus":
            return None
        host, port = self._metrics_host.value, self._metrics_port.value
        return self._metrics_address.value or (join_address(host, port) if port else None)

    def debug_address(self) -> str | None:
        if self._debug.value or not self._profile.value:
            return self._debug.value
        return join_address(self._profile_host.value, self._profile_port.value)

    @contextlib.contextmanager
    def tracer(self, client: Client, namespace: str, stop: Stop) -> Iterator["Tracer | None"]:
        """`namespace` has the Secret with the CA."""
        if (collector := self._for_traces()) is None:
            yield None
            return
        endpoint, protocol, secret = collector
        ca = _read_ca(client, Key(namespace, secret), stop)
        with otlp_tracer(self._name, endpoint=endpoint, protocol=protocol, ca=ca) as tracer:
            yield tracer

    def pusher(
        self, client: Client, namespace: str, stop: Stop, registry: CollectorRegistry
    ) -> Runnable | None:
        if (collector := self._for_metrics()) is None:
            return None
        endpoint, protocol, secret = collector
        ca = _read_ca(client, Key(namespace, secret), stop)
        return otlp_metrics(self._name, registry, endpoint=endpoint, protocol=protocol, ca=ca)

    def _for_traces(self) -> _Collector | None:
        if not self._tracing.value:
            return None
        host, port, ca = self._tracing_collector, self._tracing_port, self._tracing_ca
        if not (host.value or port.given or ca.value):
            return _Collector(None, self._protocol, "")
        return _collector(host, port, ca, self._protocol)

    def _for_metrics(self) -> _Collector | None:
        if self._no_metrics.value or self._export.value == "prometheus":
            return None
        return _collector(self._metrics_collector, self._metrics_port, self._metrics_ca, "grpc")


def _collector(host: Flag[str], port: Flag[int], ca: Flag[str], protocol: Protocol) -> _Collector:
    address = host.value or "localhost"
    if address.startswith(("http://", "https://")):
        protocol = "http"
    elif "/" in address or address.count(":") == 1 or not port.value:
        raise UsageError(
            f"--{host.name} {address!r} must be an http(s) URL, "
            f"or a host whose port is in --{port.name}."
        )
    else:
        address = f"{'https' if ca.value else 'http'}://{join_address(address, port.value)}"
    if ca.value and protocol == "http":
        raise UsageError(
            f"--{ca.name} is for gRPC. Over HTTP, give --{host.name} an https URL, "
            "and name the CA's file in OTEL_EXPORTER_OTLP_CERTIFICATE."
        )
    return _Collector(address, protocol, ca.value)


def _read_ca(client: Client, key: Key, stop: Stop) -> bytes | None:
    if not key.name:
        return None
    preflight.check(client, [preflight.Need(("get",), _SECRET, *key)], stop)
    try:
        data = client.bound(stop).get(_SECRET, key).at("data", default={})
    except (ApiError, ValueError) as error:
        raise KubeloopError(
            f"cannot read the collector's CA in the Secret {key}: {error}"
        ) from error
    for name in _CA_KEYS:
        if b"-----BEGIN CERTIFICATE-----" in (ca := base64.b64decode(data.get(name, ""))):
            return ca
    raise KubeloopError(f"the Secret {key} has no certificate under {' or '.join(_CA_KEYS)}")
