"""Leader election on a Lease. Interchangeable with client-go's tools/leaderelection.

- No timestamp in the Lease is ever compared with the local clock. A lease is live for its own
  duration from the moment this process last saw it change, so clock skew is harmless.
- A term runs for `renew_deadline` from when the last good renewal was *sent*. Every other
  candidate saw that renewal later and waits longer, so terms do not overlap.
- It has connections of its own and no rate limit, so other traffic cannot delay a renewal.

It assumes that clocks run at nearly the same rate, and that nobody else edits the Lease.
"""

import functools
import logging
import math
import random
import socket
import uuid
from collections.abc import Callable, Iterable
from dataclasses import KW_ONLY, dataclass
from typing import Any

from ..client import AlreadyExists, ApiError, Client, Conflict, NotFound
from ..machinery.clock import timestamp
from ..machinery.errors import Stopped, describe
from ..machinery.keys import Key, Kind
from ..machinery.metrics import Family, Sample
from ..machinery.names import is_dns_label, is_dns_subdomain
from ..machinery.objects import Object
from ..machinery.stop import Stop
from ..machinery.threads import Task
from .term import Term, now

log = logging.getLogger("kubeloop.manager")

LEASE = Kind("coordination.k8s.io/v1", "Lease")

_LEADING = Family("leader_election_master_status", "gauge", "1 while this process leads.")
_SLOW_PATH = Family("leader_election_slowpath", "counter", "Renewals that had to read the Lease.")


@dataclass(frozen=True)
class LeaderElection:
    """How to elect a leader. The account needs get, create and update on the Lease `name`."""

    name: str
    _: KW_ONLY
    namespace: str | None = None
    """By default the client's: the Pod's own, or the kubeconfig context's."""
    identity: str | None = None
    """By default the host's name and a random suffix."""
    lease_duration: float = 15.0
    """How long the others wait for a silent leader."""
    renew_deadline: float = 10.0
    """How long a leader goes on without a renewal."""
    retry_period: float = 2.0
    """How often a leader renews, and a candidate looks."""
    client: Client | None = None
    """Where the Lease is. By default with the manager's client."""

    def __post_init__(self) -> None:
        if not is_dns_subdomain(self.name):
            raise ValueError(
                f"{self.name!r} cannot name a Lease: use lower-case letters, digits, '-' and '.'"
            )
        if self.namespace and not is_dns_label(self.namespace):
            raise ValueError(
                f"{self.namespace!r} cannot name a namespace: "
                "use lower-case letters, digits and '-'"
            )
        if not math.isfinite(self.lease_duration):
            raise ValueError(
                f"lease_duration must be a number of seconds, not {self.lease_duration}"
            )
        if self.identity == "":
            raise ValueError("the identity cannot be empty, which marks a Lease as free")
        if self.renew_deadline >= self.lease_duration:
            raise ValueError(
                f"renew_deadline ({self.renew_deadline:g}s) must be shorter than lease_duration "
                f"({self.lease_duration:g}s), or two replicas could lead at once. "
                "The defaults are 10s and 15s."
            )
        if not 0 < 1.2 * self.retry_period < self.renew_deadline:
            raise ValueError(
                f"retry_period ({self.retry_period:g}s) must be above 0, and short enough that "
                f"1.2 of it fit in renew_deadline ({self.renew_deadline:g}s), or the leader "
                "could not renew in time. The defaults are 2s and 10s."
            )


class Elector:
    """`acquire`, `resign` and `release` are for one thread, and never overlap the renewing one."""

    def __init__(
        self, config: LeaderElection, client: Client, announce: Callable[[Object, str], None]
    ) -> None:
        self._config, self._announce = config, announce
        base = config.client or client
        self.key = Key(config.namespace or base.namespace, config.name)
        self.identity = config.identity or f"{socket.gethostname()}_{uuid.uuid4()}"
        # A request that stalls must leave time for others before the deadline.
        self._client = base.fork(timeout=config.renew_deadline / 3, qps=None, tracer=None)
        self._duration = math.ceil(config.lease_duration)
        self._lease: Object | None = None  # as last seen
        self._seen_at = 0.0  # when it was last seen to change
        self._missing = False  # at the last look
        self._claims: list[str] = []  # the acquireTime of our latest attempts
        self._second, self._second_began = "", 0.0
        self._slow_paths = 0
        self._error: str | None = None
        self._failing_since: float | None = None
        self.term: Term | None = None
        self.renewer: Task | None = None

    def acquire(self, stop: Stop) -> Term | None:
        """Stand until elected, and then keep renewing. Returns None if stopped first."""
        log.info("standing for the Lease %s as %s", self.key, self.identity)
        while not stop.is_set():
            began = now()
            if (until := self._try(stop, renewing=False)) is not None and now() < until:
                term = self.term = Term(until)
                self._tell("became leader")
                self.renewer = Task("lease", functools.partial(self._renew, term))
                return term
            stop.wait(began + self._config.retry_period * random.uniform(0.8, 1) - now())
        return None

    def resign(self) -> None:
        """End the term, if there is one, and stop renewing."""
        if self.term is not None and self.renewer is not None:
            self.term.ended.set()
            self.renewer.join()
            self.term = None
            self._tell("stopped leading")

    def release(self) -> None:
        """Free the Lease if it is ours. Call this only once all the leader's work has ended."""
        try:
            for _ in range(3 if self._claims else 0):  # a renewal in flight may land in between
                lease = self._client.get(LEASE, self.key)
                if not self._is_ours(lease):
                    return
                moment = timestamp(microseconds=True)
                lease["spec"] |= {
                    "holderIdentity": "",
                    "leaseDurationSeconds": 1,
                    "acquireTime": moment,
                    "renewTime": moment,
                }
                try:
                    self._lease = self._client.update(lease)
                    return
                except Conflict:
                    continue
        except ApiError as error:
            log.warning("cannot release the Lease %s, so it will expire: %s", self.key, error)

    def close(self) -> None:
        self._client.close()

    def failing_seconds(self) -> float | None:
        since = self._failing_since
        return None if since is None else now() - since

    def is_leading(self) -> bool:
        term = self.term
        return term is not None and not term.lapsed()

    def status(self) -> dict[str, Any]:
        return {
            "lease": str(self.key),
            "identity": self.identity,
            "leading": self.is_leading(),
            "holder": _spec(self._lease).get("holderIdentity") or None,
            "transitions": _spec(self._lease).get("leaseTransitions") or 0,
            "error": self._error,
        }

    def samples(self) -> Iterable[Sample]:
        labels = {"name": self._config.name}
        return [
            (_LEADING, labels, float(self.is_leading())),
            (_SLOW_PATH, labels, self._slow_paths),
        ]

    def _renew(self, term: Term) -> None:
        period = pause = self._config.retry_period
        try:
            while not term.ended.wait(min(pause, term.left())) and not term.lapsed():
                began = now()
                if (until := self._try(term.ended, renewing=True)) is not None:
                    term.extend(until)
                elif self._lease is not None and not self._is_ours(self._lease):
                    return
                pause = began + (period if until is not None else period / 4) - now()
        finally:
            term.ended.set()

    def _try(self, stop: Stop, *, renewing: bool) -> float | None:
        """One attempt to take or keep the Lease. Returns until when it is ours."""
        client, until = self._client.bound(stop), None
        try:
            if renewing:
                try:
                    until = self._write(client, self._lease)
                except (Conflict, NotFound):
                    self._slow_paths += 1
            if until is None:
                until = self._read_and_write(client)
        except Stopped:
            return None  # which says nothing of the server
        except (AlreadyExists, Conflict):
            pass  # another candidate was quicker
        except (ApiError, ValueError) as error:
            self._failing_since = self._failing_since or now()
            if (said := describe(error)) != self._error:
                self._error = said
                log.warning("cannot use the Lease %s, will retry: %s", self.key, said)
            return None
        self._error = self._failing_since = None
        return until

    def _read_and_write(self, client: Client) -> float | None:
        try:
            lease = client.get(LEASE, self.key)
        except NotFound:
            lease = None
            if not self._missing:  # its holder may have renewed it unseen, and not know it is gone
                self._seen_at = now()
        self._missing = lease is None
        if lease is not None:
            before, spec = _spec(self._lease), _spec(lease)
            if spec != before:
                self._seen_at = now()
            if spec.get("holderIdentity") not in (None, "", before.get("holderIdentity")):
                log.info("the Lease %s is held by %s", self.key, spec["holderIdentity"])
            self._lease = lease
        spec = _spec(self._lease)
        live = now() < self._seen_at + (spec.get("leaseDurationSeconds") or 0)
        if spec.get("holderIdentity") and live and not self._is_ours(self._lease):
            return None
        return self._write(client, lease)

    def _write(self, client: Client, current: Object | None) -> float:
        sent, moment = now(), timestamp(microseconds=True)
        spec: dict[str, Any] = _spec(current or self._lease) | {
            "holderIdentity": self.identity,
            "leaseDurationSeconds": self._duration,
            "renewTime": moment,
        }
        if not self._is_ours(current or self._lease):
            transitions = 0 if current is None else (spec.get("leaseTransitions") or 0) + 1
            spec |= {"acquireTime": moment, "leaseTransitions": transitions}
            self._claims = [*self._claims[-3:], moment]  # before sending: the answer may be lost
        # client-go sees a renewal only if the whole seconds of renewTime have moved.
        if moment[:19] != self._second:
            self._second, self._second_began = moment[:19], sent
        if current is None:
            metadata = {"namespace": self.key.namespace, "name": self.key.name}
            blank = {"apiVersion": LEASE.api_version, "kind": LEASE.kind, "metadata": metadata}
            self._lease = client.create({**blank, "spec": spec})
        else:
            self._lease = client.update({**current, "spec": spec})
        self._seen_at, self._missing = now(), False
        until = sent + self._config.renew_deadline
        return until if self._duration == 1 else min(until, self._second_began + self._duration)

    def _is_ours(self, lease: Object | None) -> bool:
        """The name is not enough: two processes that share one must not both lead."""
        spec = _spec(lease)
        return (
            spec.get("holderIdentity") == self.identity and spec.get("acquireTime") in self._claims
        )

    def _tell(self, what: str) -> None:
        log.info("%s (Lease %s)", what, self.key)
        if self._lease is not None:
            self._announce(self._lease, f"{self.identity} {what}")


def _spec(lease: Object | None) -> dict[str, Any]:
    return {} if lease is None else lease.get("spec") or {}
