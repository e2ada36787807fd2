"""A process around controllers. Mirrors controller-runtime's manager.

It starts: HTTP endpoints, the event recorder, the caches (and waits for them), the runnables that
need no lease, the election, and the runnables that do. It stops: every runnable, the Lease, the
caches, the recorder, and last the endpoints, so that probes are answered to the end.
"""

import logging
import threading
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import asdict
from typing import TYPE_CHECKING, Any, cast

from prometheus_client import CollectorRegistry

from ..client import Client
from ..informers import InformerFactory, InformerStatus, SyncTimeout
from ..informers.syncing import SYNC_TIMEOUT, Patience
from ..machinery.errors import KubeloopError, describe
from ..machinery.metrics import export
from ..machinery.objects import Object
from ..machinery.protocols import Recorder, Runnable, Runs
from ..machinery.scope import Scope
from ..machinery.stop import Stop, derive
from .crew import name_of
from .election import Elector, LeaderElection
from .endpoints import Endpoints
from .lifecycle import Lifecycle, needs_lease
from .recorder import EventOptions, EventRecorder, EventSink
from .signals import stop_on_signals

if TYPE_CHECKING:
    from opentelemetry.trace import Tracer

log = logging.getLogger("kubeloop.manager")

# Long enough for RBAC or a CRD that was applied along with the Deployment to take effect.
_PATIENCE_WITH_FAILURE = 15.0


class Manager:
    """Runs controllers and other runnables on one client and one set of caches.

    `client` is by default `Client.connect()`. `informers` is a factory of your own on that client.
    `leader_election` is a Lease's name or a `LeaderElection`; without it, everything runs.
    `metrics_address`, `health_address` and `debug_address` are `host:port` or `:port`, which for
    the debug page is on loopback. No port is opened unless it is named.
    `grace_period` is how long running work gets after a stop, before it is interrupted.
    `sync_timeout` is how long `run` waits for the caches: by default 120 s, or 15 s for one
    that is failing and not just slow.
    `stale_after` is how long an informer or the election may fail before /readyz does; None: ever.
    `events` says how many Events may wait, and how fast they are written.
    `registry` and `tracer` are by default the client's.
    """

    def __init__(
        self,
        client: Client | None = None,
        *,
        leader_election: str | LeaderElection | None = None,
        informers: InformerFactory | None = None,
        metrics_address: str | None = None,
        health_address: str | None = None,
        debug_address: str | None = None,
        grace_period: float = 25.0,
        sync_timeout: float | None = None,
        stale_after: float | None = 10.0,
        events: EventOptions | None = None,
        registry: CollectorRegistry | None = None,
        tracer: "Tracer | None" = None,
    ) -> None:
        if min(grace_period, sync_timeout or 0, stale_after or 0) < 0:
            raise ValueError("a Manager's times cannot be negative")
        if isinstance(leader_election, str):
            leader_election = LeaderElection(leader_election)
        if not isinstance(leader_election, LeaderElection | None):
            raise TypeError(
                "leader_election is the name of a Lease, such as 'widgets', a LeaderElection, "
                f"or None for no election, not {leader_election!r}"
            )
        self._client = _choose_client(client, informers, registry)
        if tracer is not None:
            self._client._transport.tracer = tracer
        self._informers = informers or InformerFactory(self._client)
        self._sync_timeout, self._stale_after = sync_timeout, stale_after
        self._once = threading.Lock()  # taken by run(), for good
        self._state = "new"

        registry = self._registry = registry or self._client._registry
        self._events = EventSink(self._client, events or EventOptions())
        self._elector: Elector | None = None
        if leader_election is not None:
            self._elector = Elector(leader_election, self._client, self._announce)
        scope = Scope(registry=registry, tracer=self._client._transport.tracer)
        self._lifecycle = Lifecycle(self._elector, scope, grace_period)
        addresses = {"metrics": metrics_address, "health": health_address, "debug": debug_address}
        self._endpoints = Endpoints(addresses, registry, self.status)

        for source in (
            self._client._transport.samples,
            self._informers._samples,
            self._events.samples,
        ):
            export(source, registry)
        self.add_health_check("threads", self._check_threads)
        self.add_ready_check("informers", self._check_informers)
        if self._elector is not None:
            export(self._elector.samples, registry)
            self.add_health_check("leader", self._lifecycle.check_not_stuck)
            self.add_ready_check("election", self._check_election)

    @property
    def client(self) -> Client:
        """Talks to the server. What is written through it shows in the listers at once."""
        return self._client

    @property
    def informers(self) -> InformerFactory:
        """The shared caches. They run on standbys too."""
        return self._informers

    @property
    def registry(self) -> CollectorRegistry:
        """What /metrics serves. Register collectors of your own here."""
        return self._registry

    @property
    def is_leader(self) -> bool:
        """Whether this process holds the Lease, or with no election, is running."""
        return self._state == "running" if self._elector is None else self._elector.is_leading()

    @property
    def addresses(self) -> Mapping[str, str]:
        """Where `metrics`, `health` and `debug` are being served, with any port 0 resolved."""
        return self._endpoints.bound

    def recorder(self, name: str) -> Recorder:
        """Return a recorder of Events that are reported by `name`."""
        return EventRecorder(self._events, name)

    def add(self, runnable: Runs) -> None:
        """Have a controller or other `Runnable` run. It can be called while running."""
        self._lifecycle.add(cast(Runnable, runnable))

    def add_health_check(self, name: str, check: Callable[[], object]) -> None:
        """Fail /healthz, and so restart the Pod, while `check` raises or returns False."""
        self._endpoints.liveness.add(name, check)

    def add_ready_check(self, name: str, check: Callable[[], object]) -> None:
        """Fail /readyz while `check` raises or returns False."""
        self._endpoints.readiness.add(name, check)

    def run(self, stop: Stop | None = None) -> None:
        """Run until `stop` is set or, on the main thread, SIGTERM or SIGINT arrives.

        Losing the Lease does not end it: the process stands again. Raises SyncTimeout if a cache
        cannot be filled, and whatever a runnable raises. A manager runs once.
        """
        if not self._once.acquire(blocking=False):
            raise RuntimeError("a Manager runs only once: make a new one")
        stop = derive(stop)
        with ExitStack() as stack:
            stack.enter_context(stop_on_signals(stop))
            stack.callback(self._set_state, "stopped")
            stack.callback(self._client.close)
            if self._elector is not None:
                stack.callback(self._elector.close)
            stack.callback(self._endpoints.close)
            self._set_state("syncing")
            self._endpoints.start()
            self._events.start()
            stack.callback(self._events.close)
            stack.enter_context(self._informers)
            if self._wait_for_caches(stop):
                self._set_state("running")
                with stop.on_set(lambda: self._set_state("stopping")):
                    self._lifecycle.run(stop)
        log.info("stopped")

    def status(self) -> Mapping[str, Any]:
        """A snapshot of plain JSON data, as the debug page shows it."""
        return {
            "state": self._state,
            "server": self._client.server,
            "leader": self._elector and self._elector.status(),
            "healthz": self._endpoints.liveness.results(),
            "readyz": self._endpoints.readiness.results(),
            "runnables": [_status_of(runnable) for runnable in self._lifecycle.runnables()],
            "informers": [asdict(status) for status in self._informers.status()],
            "events_dropped": self._events.dropped(),
        }

    def _wait_for_caches(self, stop: Stop) -> bool:
        if self._sync_timeout is not None:
            return self._informers.wait_for_sync(self._sync_timeout, stop=stop)
        brief, full = Patience(_PATIENCE_WITH_FAILURE), Patience(SYNC_TIMEOUT)
        try:
            return self._informers._await_sync(brief, stop)
        except SyncTimeout:
            if any(s.state == "failing" and not s.synced for s in self._essential_informers()):
                raise
        return self._informers._await_sync(full, stop)

    def _essential_informers(self) -> list[InformerStatus]:
        return [status for status in self._informers.status() if status.essential]

    def _set_state(self, state: str) -> None:
        self._state = state

    def _announce(self, lease: Object, note: str) -> None:
        self.recorder("kubeloop").normal(lease, "LeaderElection", note, action="Elect")

    def _check_threads(self) -> None:
        """An outage does not fail this: a restart would not cure it."""
        tasks = [*self._events.tasks, self._elector and self._elector.renewer]
        tasks += [server.task for server in self._endpoints.servers]
        dead = [f"{task.name} died of {task.crash!r}" for task in tasks if task and task.crash]
        dead += [str(s.last_error) for s in self._informers.status() if s.state == "dead"]
        if dead:
            raise KubeloopError("; ".join(dead))

    def _check_informers(self) -> None:
        statuses = self._essential_informers()
        if self._state in ("new", "syncing"):
            waiting = [status for status in statuses if not status.synced]
            said = "; ".join(f"{s.name}: {s.last_error or s.state}" for s in waiting)
            raise KubeloopError(f"the caches are not filled yet. {said}")
        for status in statuses:
            self._tolerate(status.name, status.failing_seconds, status.last_error)

    def _check_election(self) -> None:
        if self._elector is not None:
            error = self._elector.status()["error"]
            self._tolerate("the election", self._elector.failing_seconds(), error)

    def _tolerate(self, what: str, failing_seconds: float | None, error: str | None) -> None:
        limit = self._stale_after
        if failing_seconds is not None and limit is not None and failing_seconds >= limit:
            raise KubeloopError(f"{what} has been failing for {failing_seconds:.0f}s: {error}")


def _choose_client(
    client: Client | None, informers: InformerFactory | None, registry: CollectorRegistry | None
) -> Client:
    if client is not None and not isinstance(client, Client):
        raise TypeError(f"expected a Client, as from Client.connect(kubeconfig), not {client!r}")
    if informers is None:
        return client or (Client.connect(registry=registry) if registry else Client.connect())
    if client is not None and client._observers is not informers._client._observers:
        raise ValueError(
            "`informers` was made with another client, so its listers would miss this one's writes"
        )
    return client or informers._client


def _status_of(runnable: Runnable) -> dict[str, Any]:
    try:
        details = dict(runnable.status()) if hasattr(runnable, "status") else {}
    except Exception as error:
        details = {"error": f"its status() failed: {describe(error)}"}
    return {"name": name_of(runnable), "needs_lease": needs_lease(runnable), "status": details}
