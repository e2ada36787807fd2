"""Finds out at the start, within seconds, what would keep a program from working.

An informer retries for ever, which is right once it runs and unhelpful after a typing mistake.
"""

import time
from collections.abc import Callable, Collection, Iterable, Iterator
from typing import NamedTuple

from ..client import ApiError, Client
from ..machinery import Kind, KubeloopError, Stop, Stopped
from ..manager import LeaderElection

_LEASE = Kind("coordination.k8s.io/v1", "Lease")
_PATIENCE = 4.0  # for a server that is out of reach: a Pod's network may come up after the Pod
_PAUSE = 0.25
_TIMEOUT = 10.0  # of one request, which may have to run a credential plugin first


class Need(NamedTuple):
    """Some verbs on a kind: in one namespace or all, on one object or all."""

    verbs: tuple[str, ...]
    kind: Kind
    namespace: str = ""
    name: str = ""
    subresource: str = ""


Needs = Collection[Need] | Callable[[Client], Iterable[Need]]
"""A function is for needs that depend on what the server serves."""


def election_needs(election: LeaderElection | None) -> list[Need]:
    if election is None:
        return []
    namespace = election.namespace or ""
    # RBAC cannot tie a create to a name.
    return [
        Need(("create",), _LEASE, namespace),
        Need(("get", "update"), _LEASE, namespace, election.name),
    ]


def check(client: Client, needs: Needs, stop: Stop, *, any_will_do: bool = False) -> None:
    """Raise unless the server answers, serves the kinds, and grants the needs.

    With `any_will_do`, one granted need is enough.
    """
    deadline = time.monotonic() + _PATIENCE
    with client.fork(timeout=_TIMEOUT, qps=None).bound(stop) as hasty:
        while True:
            try:
                wanted = list(needs(hasty) if callable(needs) else needs)
                lacking = list(_refused(hasty, wanted))
                break
            except ApiError as error:
                if not error.transient or time.monotonic() + _PAUSE >= deadline:
                    raise
            if stop.wait(_PAUSE):
                raise Stopped("stopped before the server answered")
    if lacking and not (any_will_do and len(lacking) < len(wanted)):
        raise KubeloopError(
            f"this account may not {'; '.join(_summarise(lacking))}. "
            "Grant that with an RBAC Role or ClusterRole and a binding."
        )


def _refused(client: Client, needs: list[Need]) -> Iterator[tuple[str, str]]:
    """For each need that is not met in full, what is refused, and the object's name if any."""
    for need in needs:
        about = {"namespace": need.namespace, "name": need.name, "subresource": need.subresource}
        # Where the cluster will not say, the work itself has to find out.
        if verbs := [verb for verb in need.verbs if client.can(verb, need.kind, **about) is False]:
            resource = f"{client.resource(need.kind).plural}.{need.kind.group}".rstrip(".")
            resource += f"/{need.subresource}" if need.subresource else ""
            where = f" in the namespace {need.namespace}" if need.namespace else ""
            yield f"{', '.join(verbs)} {resource}{where}", need.name


def _summarise(lacking: list[tuple[str, str]]) -> Iterator[str]:
    for what in dict.fromkeys(what for what, _ in lacking):
        names = ", ".join(name for other, name in lacking if other == what and name)
        yield f"{what} ({names})" if names else what
