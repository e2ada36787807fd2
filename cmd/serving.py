"""The set-up that long-running programs add: endpoints, tracing and leader election.

Each is off, and no port is open, unless a flag asks for it.
"""

import contextlib
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING

from ..client import Client
from ..machinery import Kind, Runnable, Stop, Stopped
from ..manager import LeaderElection, Manager, otlp_tracer
from . import preflight, program
from .flags import Flags
from .literals import parse_namespace
from .preflight import Need
from .startup import Startup, log

if TYPE_CHECKING:
    from opentelemetry.trace import Tracer

_LEASE = Kind("coordination.k8s.io/v1", "Lease")
_MAX_PORT = 65535


class Serving:
    """Declares the flags of `Startup`, and those of a Manager."""

    def __init__(self, flags: Flags) -> None:
        self._name = flags.name
        self._startup = Startup(flags)
        self._metrics_port = flags.integer(
            "metricsPort", 0, "Serve /metrics on this port.", minimum=0, maximum=_MAX_PORT
        )
        self._metrics_host = flags.string(
            "metricsHost", "", "Serve /metrics on this address, not on all."
        )
        self._no_metrics = flags.boolean("disableMetrics", False, "Overrides --metricsPort.")
        self._health = flags.string(
            "healthAddress", "", "Serve /healthz and /readyz at host:port or :port."
        )
        self._debug = flags.string(
            "debugAddress", "", "Serve the debug page at host:port, or on loopback at :port."
        )
        self._tracing = flags.boolean(
            "enableTracing", False, "Send traces over OTLP/HTTP. Needs the otel extra."
        )
        self._collector_host = flags.string(
            "tracingAddress",
            "",
            "The collector's host, or its whole URL. Without it, OTEL_EXPORTER_OTLP_* apply.",
        )
        self._collector_port = flags.integer(
            "tracingPort", 4318, "The port on that host.", minimum=1, maximum=_MAX_PORT
        )
        self._elect = flags.boolean(
            "leaderElection", False, f"Work only while holding the Lease {flags.name}."
        )
        self._lease_namespace = flags.custom(
            "leaderElectionNamespace",
            "",
            "Where the Lease is. Without it, in the Pod's or the context's namespace.",
            parse=parse_namespace,
        )
        self._retry_period = flags.duration(
            "leaderElectionRetryPeriod",
            2,
            "How often the Lease is renewed. A leader stops after 5 periods without a renewal, "
            "and is replaced after 6.",
            minimum=0.1,
        )

    def run(self, needs: Iterable[Need], build: Callable[[Manager], Runnable]) -> int:
        """Check the `needs`, run what `build` makes until a signal, and return the exit code."""

        def serve(stop: Stop) -> None:
            with self._startup.connect() as client, self._tracer() as tracer:
                election = self._election(client)
                manager = self._manager(client, election, tracer)
                try:
                    preflight.check(client, [*needs, *_needs_of(election)], stop)
                except Stopped:
                    return
                log.info("connected to %s", client.server)
                manager.add(build(manager))
                manager.run(stop)

        return self._startup.run(serve)

    def _manager(
        self, client: Client, election: LeaderElection | None, tracer: "Tracer | None"
    ) -> Manager:
        metrics = None
        if self._metrics_port.value and not self._no_metrics.value:
            metrics = _join(self._metrics_host.value, self._metrics_port.value)
        try:
            return Manager(
                client,
                leader_election=election,
                metrics_address=metrics,
                health_address=self._health.value,
                debug_address=self._debug.value,
                tracer=tracer,
            )
        except ValueError as error:  # a malformed address
            raise program.UsageError(str(error)) from error

    def _election(self, client: Client) -> LeaderElection | None:
        if not self._elect.value:
            return None
        period = self._retry_period.value
        return LeaderElection(
            self._name,
            namespace=self._lease_namespace.value or client.namespace,
            retry_period=period,
            renew_deadline=5 * period,
            lease_duration=6 * period,
        )

    def _tracer(self) -> contextlib.AbstractContextManager["Tracer | None"]:
        if not self._tracing.value:
            return contextlib.nullcontext()
        address = self._collector_host.value
        if address and not address.startswith(("http://", "https://")):
            if "/" in address or address.count(":") == 1:
                raise program.UsageError(
                    f"--tracingAddress {address!r} is neither a host nor an http(s) URL. "
                    "A port goes in --tracingPort."
                )
            address = f"http://{_join(address, self._collector_port.value)}"
        return otlp_tracer(self._name, endpoint=address or None)


def _needs_of(election: LeaderElection | None) -> list[Need]:
    if election is None:
        return []
    namespace = election.namespace or ""
    # RBAC cannot tie a create to a name.
    return [
        Need(("create",), _LEASE, namespace),
        Need(("get", "update"), _LEASE, namespace, election.name),
    ]


def _join(host: str, port: int) -> str:
    return f"[{host.strip('[]')}]:{port}" if ":" in host else f"{host}:{port}"
