"""The set-up that long-running programs add: endpoints, telemetry and leader election.

Each is off, and no port is open, unless a flag or the program asks for it.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from ..client import Client
from ..machinery import Runnable, Stop, Stopped
from ..manager import EventOptions, LeaderElection, Manager
from . import preflight, program
from .election import Election
from .flags import Flags
from .preflight import Need, Needs
from .startup import OnCall, Startup, log
from .telemetry import Protocol, Telemetry

if TYPE_CHECKING:
    from opentelemetry.trace import Tracer


@dataclass(frozen=True, kw_only=True)
class Wiring:
    """What a program's own flags and variables decide about its client and its manager."""

    namespace: str = ""  # of the Lease and the collectors' Secrets; by default the client's
    identity: str | None = None  # in the election
    on_call: OnCall | None = None
    events: EventOptions | None = None


class Serving:
    """Declares the flags of `Startup` and `Telemetry`, and those of a Manager.

    With a `lease`, the election is always on, under that name.
    """

    def __init__(
        self, flags: Flags, *, lease: str = "", metrics_port: int = 0, otlp: Protocol = "http"
    ) -> None:
        self._startup = Startup(flags)
        self._telemetry = Telemetry(flags, metrics_port=metrics_port, protocol=otlp)
        self._health = flags.string(
            "healthAddress", "", "Serve /healthz and /readyz at host:port or :port."
        )
        self._election = Election(flags, lease=lease)

    def run(
        self,
        needs: Needs,
        build: Callable[[Manager], Runnable | None],
        wiring: Callable[[], Wiring] = Wiring,
    ) -> int:
        """Check the `needs`, run what `build` returns or adds, and give the exit code.

        `wiring` is called first, and like `build` may raise a KubeloopError.
        """

        def serve(stop: Stop) -> None:
            wired = wiring()
            with self._startup.connect(on_call=wired.on_call) as client:
                try:
                    self._serve(client, wired, needs, build, stop)
                except Stopped:
                    if not stop.is_set():
                        raise

        return self._startup.run(serve)

    def _serve(
        self,
        client: Client,
        wiring: Wiring,
        needs: Needs,
        build: Callable[[Manager], Runnable | None],
        stop: Stop,
    ) -> None:
        namespace = wiring.namespace or client.namespace
        election = self._election.chosen(namespace, wiring.identity)

        def all_needs(asking: Client) -> list[Need]:
            return [
                *(needs(asking) if callable(needs) else needs),
                *preflight.election_needs(election),
            ]

        with self._telemetry.tracer(client, namespace, stop) as tracer:
            manager = self._manager(client, wiring, election, tracer)
            pusher = self._telemetry.pusher(client, namespace, stop, manager.registry)
            preflight.check(client, all_needs, stop)
            log.info("connected to %s", client.server)
            for runnable in (build(manager), pusher):
                if runnable is not None:
                    manager.add(runnable)
            manager.run(stop)

    def _manager(
        self,
        client: Client,
        wiring: Wiring,
        election: LeaderElection | None,
        tracer: "Tracer | None",
    ) -> Manager:
        try:
            return Manager(
                client,
                leader_election=election,
                metrics_address=self._telemetry.metrics_address(),
                health_address=self._health.value,
                debug_address=self._telemetry.debug_address(),
                events=wiring.events,
                tracer=tracer,
            )
        except ValueError as error:  # a malformed address
            raise program.UsageError(str(error)) from error
