"""Finds out at the start, within seconds, what would keep a program from working.

An informer retries for ever, which is right once it runs and unhelpful after a typing mistake.
"""

import time
from collections.abc import Callable, Collection, Iterable, Iterator
from typing import NamedTuple

from ..client import ApiError, Client, Forbidden
from ..machinery import Kind, KubeloopError, Stop, Stopped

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
        plural = client.resource(need.kind).plural
        if verbs := [verb for verb in need.verbs if not _may(client, verb, plural, need)]:
            resource = f"{plural}.{need.kind.group}".rstrip(".")
            resource += f"/{need.subresource}" if need.subresource else ""
            where = f" in the namespace {need.namespace}" if need.namespace else ""
            yield f"{', '.join(verbs)} {resource}{where}", need.name


def _may(client: Client, verb: str, plural: str, need: Need) -> bool:
    attributes = {
        "verb": verb,
        "group": need.kind.group,
        "resource": plural,
        "subresource": need.subresource,
        "namespace": need.namespace,
        "name": need.name,
    }
    review = {
        "apiVersion": "authorization.k8s.io/v1",
        "kind": "SelfSubjectAccessReview",
        "spec": {"resourceAttributes": attributes},
    }
    try:
        return bool(client.create(review)["status"]["allowed"])
    except Forbidden:
        return True  # the cluster will not say, so the work itself has to find out


def _summarise(lacking: list[tuple[str, str]]) -> Iterator[str]:
    for what in dict.fromkeys(what for what, _ in lacking):
        names = ", ".join(name for other, name in lacking if other == what and name)
        yield f"{what} ({names})" if names else what
