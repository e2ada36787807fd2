"""An informer's account of itself, as data and as metrics."""

import operator
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Literal

from ..machinery.metrics import Family, Sample

State = Literal["new", "listing", "watching", "absent", "failing", "dead", "stopped"]


@dataclass(frozen=True, slots=True, kw_only=True)
class InformerStatus:
    """A snapshot. With several namespaces, it speaks of the one that is worst off."""

    name: str
    state: State
    """`absent`: an optional kind is not served. `dead`: one of its threads has crashed."""
    essential: bool
    """Whether the start and readiness depend on it."""
    synced: bool
    """The first list is in. It never turns false again, so it says nothing of freshness."""
    seconds_since_contact: float | None
    """Since the server last said anything. A healthy, quiet watch gets to 70."""
    failing_seconds: float | None
    """Seconds since it lost its watch and could not get another; None while all is well."""
    last_error: str | None
    """It stays after a recovery. A routine reconnect or relist is no error."""
    errors: int
    lists: int
    objects: int
    bytes: int
    """The size of the JSON held."""
    backlogs: dict[str, int]
    """By handler name, the changes not yet delivered."""


def _family(
    name: str,
    kind: Literal["counter", "gauge"],
    text: str,
    merge: Callable[[float, float], float] = operator.add,
) -> Family:
    return Family(f"kubeloop_informer_{name}", kind, text, merge)


_SYNCED = _family("synced", "gauge", "1 once the first list is in.", min)
_CONTACT = _family("seconds_since_contact", "gauge", "Since the server last spoke.", max)
_FAILING = _family("failing_seconds", "gauge", "Time without a watch; 0 if healthy.", max)
_ERRORS = _family("errors", "counter", "Lists and watches that failed.")
_LISTS = _family("lists", "counter", "Snapshots taken.")
_OBJECTS = _family("objects", "gauge", "Objects in the cache.")
_BYTES = _family("bytes", "gauge", "Bytes of JSON in the cache.")
_BACKLOG = _family("handler_backlog", "gauge", "Changes that a handler has yet to be given.")


def samples_of(status: InformerStatus) -> Iterator[Sample]:
    labels = {"informer": status.name}
    yield _SYNCED, labels, float(status.synced)
    if status.seconds_since_contact is not None:
        yield _CONTACT, labels, status.seconds_since_contact
    yield _FAILING, labels, status.failing_seconds or 0.0
    yield _ERRORS, labels, status.errors
    yield _LISTS, labels, status.lists
    yield _OBJECTS, labels, status.objects
    yield _BYTES, labels, status.bytes
    for handler, backlog in status.backlogs.items():
        yield _BACKLOG, {**labels, "handler": handler}, backlog
