"""Decides which Event an occurrence belongs to. Mirrors client-go's EventCorrelator.

- A repeat within six minutes raises the count of the Event that it repeats.
- From the tenth different note for one object and reason, the rest share one Event.
- An object gets 25 new Events of a type at once and one every five minutes after that. Normal and
  Warning have a budget each, so chatter cannot hide a warning. `limit_per_object=False` lifts them.
"""

import socket
import time
import uuid
from dataclasses import dataclass
from typing import Any, NamedTuple

from cachetools import LRUCache, TTLCache

from ..machinery.clock import timestamp
from ..machinery.codec import truncate
from ..machinery.names import is_dns_subdomain
from ..machinery.objects import Object
from ..machinery.wait import TokenBucket

_REMEMBERED = 4096
_DISTINCT_NOTES = 10


class Reference(NamedTuple):
    api_version: str
    kind: str
    namespace: str
    name: str
    uid: str

    @classmethod
    def to(cls, obj: Object) -> "Reference":
        return cls(*obj.kind, obj.namespace, obj.name, obj.uid)

    def as_json(self) -> dict[str, str]:
        names = ("apiVersion", "kind", "namespace", "name", "uid")
        return {name: value for name, value in zip(names, self, strict=True) if value}


class Topic(NamedTuple):
    """All that two occurrences must share to be folded, but for the note."""

    reporter: str
    type: str
    regarding: Reference
    reason: str
    action: str
    related: Reference | None


@dataclass(eq=False, slots=True)
class Series:
    """One Event in the cluster, and how far it is behind."""

    type: str
    event: dict[str, Any]
    count: int = 0
    last_seen: str = ""
    written: int = 0  # the count that the server has, or that was given up on
    exists: bool = False
    failures: int = 0
    pause: float = 0.0  # between updates; it grows, so that a long series costs few writes
    due: float = 0.0


class Folder:
    """Its owner's lock guards it."""

    def __init__(self, *, limit_per_object: bool = True) -> None:
        self._limit_per_object = limit_per_object
        self._series: TTLCache[tuple[Topic, str | None], Series] = TTLCache(_REMEMBERED, ttl=360)
        self._notes: TTLCache[Topic, set[str]] = TTLCache(_REMEMBERED, ttl=600)
        self._budgets: LRUCache[tuple[str, str, Reference], TokenBucket] = LRUCache(_REMEMBERED)
        self._host = socket.gethostname()

    def series_for(self, topic: Topic, note: str, resource_version: str) -> Series | None:
        """Return the series to count this against, or None if its budget is spent."""
        note = truncate(note, 1024)  # before it is remembered, or compared
        notes = self._notes[topic] = self._notes.get(topic, set())
        key: tuple[Topic, str | None] = (topic, note)
        if note not in notes and len(notes) >= _DISTINCT_NOTES - 1:
            key, note = (topic, None), f"(combined from similar events): {note}"
        else:
            notes.add(note)
        series = self._series.get(key)
        if series is None:
            if self._limit_per_object and not self._budget(topic).take():
                return None
            series = Series(topic.type, self._event(topic, note, resource_version))
        self._series[key] = series  # which restarts its six minutes
        return series

    def _budget(self, topic: Topic) -> TokenBucket:
        whose = (topic.reporter, topic.type, topic.regarding)
        if whose not in self._budgets:
            self._budgets[whose] = TokenBucket(1 / 300, 25)
        return self._budgets[whose]

    def _event(self, topic: Topic, note: str, resource_version: str) -> dict[str, Any]:
        name = f"{topic.regarding.name}.{time.time_ns():x}"
        if not is_dns_subdomain(name):
            name = str(uuid.uuid4())
        return {
            "apiVersion": "events.k8s.io/v1",
            "kind": "Event",
            "metadata": {"namespace": topic.regarding.namespace or "default", "name": name},
            "eventTime": timestamp(microseconds=True),
            "type": topic.type,
            "reason": truncate(topic.reason, 128),
            "action": truncate(topic.action, 128),
            "note": truncate(note, 1024),
            "regarding": topic.regarding.as_json() | {"resourceVersion": resource_version},
            "related": topic.related and topic.related.as_json(),
            "reportingController": topic.reporter,
            "reportingInstance": truncate(f"{topic.reporter}-{self._host}", 128),
        }
