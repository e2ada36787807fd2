"""Keeps a `SchemaRegistry` current. Mirrors Kyverno's CRD sync, without its polling.

- It watches the metadata of CRDs and APIServices. While they rest, it asks the server nothing.
- Discovery and OpenAPI lag behind an event, so it looks several times: often at first, and then,
  while the answers still disagree with the event, less and less often for a minute. A deleted
  CRD's kinds go at the first look, since the event says all that there is to know.
- Where RBAC forbids a watch it does without, and at each resync refreshes everything and
  tries the watch again.
"""

import logging
import math
import threading
import time
from collections.abc import Mapping, Set
from contextlib import closing
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from ...client import Client, Forbidden, UnknownKind
from ...controllers import Controller, Request, Requeue
from ...informers import Informer, InformerFactory
from ...machinery import Kind, Object, Stop
from .kinds import ServedKinds
from .registry import SchemaRegistry

log = logging.getLogger("kubeloop.crdsync")

CRD = Kind("apiextensions.k8s.io/v1", "CustomResourceDefinition")
API_SERVICE = Kind("apiregistration.k8s.io/v1", "APIService")

_GATHER = 0.05  # events this close together share a look
_STEP = 0.3
_USUAL_LAG = 1.2  # the server rebuilds its index of OpenAPI documents once a second
_LONGEST_LAG = 60.0


class Task(NamedTuple):
    """A key. Schemas have one for each API version, so that a slow API holds up only itself."""

    type: Literal["resync", "kinds", "schemas", "announce"]
    api_version: str = ""

    def __str__(self) -> str:
        return f"{self.type} {self.api_version}".strip()


@dataclass(frozen=True, eq=False)
class _Change:
    """An event that the server's answers may not reflect yet."""

    at: float
    group: str
    plural: str  # empty for an APIService
    exists: bool
    outdated: frozenset[bytes]  # after an edit, the digests of the group's schemas before it


class CrdSync(Controller[Task]):
    """Runs on standbys too. While it cannot watch, it refreshes every `resync` seconds."""

    needs_lease = False

    def __init__(
        self,
        client: Client,
        informers: InformerFactory,
        registry: SchemaRegistry,
        *,
        resync: float = 900.0,
    ) -> None:
        if not 0 < resync < math.inf:
            raise ValueError(f"resync must be a positive number of seconds, not {resync}")
        super().__init__("crd-sync", workers=3)
        self._client, self._factory, self._registry = client, informers, registry
        self._resync = resync
        self._lock = threading.Lock()  # guards the four fields below
        self._informers: dict[Kind, Informer] = {}
        self._refused: set[Kind] = set()
        self._changes: dict[tuple[Kind, str], _Change] = {}
        self._refresh_all = False

    def run(self, stop: Stop) -> None:
        """Keep the registry current until `stop` is set."""
        self._registry.set_keeper(self)
        self.enqueue(Task("resync"))
        try:
            super().run(stop)
        finally:
            self._registry.set_keeper(None)
            for kind in (CRD, API_SERVICE):
                self._unwatch(kind)

    def reconcile(self, request: Request[Task]) -> Requeue | None:
        match request.key.type:
            case "resync":
                if not self.sees_changes():
                    self._look(at_everything=True)
                for kind in (CRD, API_SERVICE):
                    self._watch_if_allowed(kind)
                return Requeue(after=self._resync)
            case "kinds":
                return self._refresh()
            case "schemas":
                self._registry.refresh_schemas(request.key.api_version)
            case "announce":
                self._registry.announce()
        return None

    def status(self) -> Mapping[str, Any]:
        with self._lock:
            awaited = sorted(name for _, name in self._changes)
        return {
            **super().status(),
            "watching": self.sees_changes(),
            "awaited": awaited,
            "schemas": sorted(self._registry.in_use()),
        }

    def sees_changes(self) -> bool:
        with self._lock:
            informers = list(self._informers.values())
        return len(informers) == 2 and all(map(_is_healthy, informers))

    def deleted(self) -> Set[tuple[str, str]]:
        since = time.monotonic() - _LONGEST_LAG
        with self._lock:
            changes = list(self._changes.values())
        return {(c.group, c.plural) for c in changes if not c.exists and c.at > since}

    def refresh_later(self, api_version: str | None, after: float) -> None:
        self.enqueue(Task("schemas", api_version) if api_version else Task("kinds"), after=after)

    def announce_later(self) -> None:
        self.enqueue(Task("announce"))

    def _watch_if_allowed(self, kind: Kind) -> None:
        """An informer that may not list would be refused, and say so, for ever."""
        with self._lock:
            informer = self._informers.get(kind)
        if informer is not None and _is_healthy(informer):
            return
        if not self._may_watch(kind):
            self._unwatch(kind)
        elif informer is None:
            informer = self._factory.get(
                kind, metadata_only=True, transform=_identity_only, essential=False
            )
            with self._lock:
                self._informers[kind] = informer
            informer.add_handler(
                on_add=lambda obj: self._notice(kind, obj),
                on_update=lambda old, new: self._notice(
                    kind, new, edited=old.generation != new.generation
                ),
                on_delete=lambda obj: self._notice(kind, obj, exists=False),
                name=self.name,
            )

    def _may_watch(self, kind: Kind) -> bool:
        try:
            version = next(self._client.pages(kind, metadata_only=True, page_size=1))
            with closing(self._client.watch(kind, resource_version=version.resource_version)):
                return True
        except (Forbidden, UnknownKind):
            with self._lock:
                news = kind not in self._refused
                self._refused.add(kind)
            if news:
                log.info(
                    "%ss cannot be watched, so changes to kinds are noticed on a miss or within "
                    "%gs. Grant list and watch on them to have changes noticed at once.",
                    kind.kind,
                    self._resync,
                )
            return False

    def _unwatch(self, kind: Kind) -> None:
        with self._lock:
            informer = self._informers.pop(kind, None)
        if informer is not None:
            informer.close()

    def _notice(
        self, kind: Kind, obj: Object, *, exists: bool = True, edited: bool = False
    ) -> None:
        if obj.in_initial_list:  # anything may have happened before the watch began
            self._look(at_everything=True)
            return
        first, _, group = obj.name.partition(".")  # plural.group, or version.group
        outdated = self._digests(group) if edited else frozenset()
        with self._lock:
            if exists and not edited and (earlier := self._changes.get((kind, obj.name))):
                outdated = earlier.outdated
            plural = first if kind == CRD else ""
            self._changes[kind, obj.name] = _Change(
                time.monotonic(), group, plural, exists, outdated
            )
        self._look(at_everything=False)

    def _look(self, *, at_everything: bool) -> None:
        with self._lock:
            self._refresh_all |= at_everything
        self.enqueue(Task("kinds"), after=_GATHER)

    def _refresh(self) -> Requeue | None:
        began = time.monotonic()
        with self._lock:
            changes = dict(self._changes)
        kinds = self._registry.refresh_kinds()
        with self._lock:
            everything, self._refresh_all = self._refresh_all, False
        groups = {change.group for change in changes.values()}
        for api_version in self._registry.in_use().keys() - kinds.failed.keys():
            if everything or Kind(api_version, "").group in groups:
                self.enqueue(Task("schemas", api_version))
        pauses = []
        for key, change in changes.items():
            age = began - change.at
            if age < _USUAL_LAG:
                pauses.append(_STEP)
            elif age < _LONGEST_LAG and not self._reflects(change, kinds):
                pauses.append(age / 2)
            else:
                with self._lock:
                    if self._changes.get(key) is change:
                        del self._changes[key]
        return Requeue(after=min(pauses)) if pauses else None

    def _reflects(self, change: _Change, kinds: ServedKinds) -> bool:
        """Some changes never show, such as a new printer column. Those wait out the minute."""
        if not change.plural:
            return True
        if not change.exists:
            return (change.group, change.plural) not in kinds.lingering
        served = [r.kind for r in kinds.of_group(change.group) if r.plural == change.plural]
        if not served:
            return False
        if change.outdated and change.outdated == self._digests(change.group):
            return False
        in_use = self._registry.in_use()
        documents = [(kind, in_use[kind.api_version]) for kind in served if kind[0] in in_use]
        return all(document and kind in document.schemas for kind, document in documents)

    def _digests(self, group: str) -> frozenset[bytes]:
        return frozenset(
            document.digest
            for api_version, document in self._registry.in_use().items()
            if document is not None and Kind(api_version, "").group == group
        )


def _is_healthy(informer: Informer) -> bool:
    status = informer.status()
    return status.synced and status.failing_seconds is None


def _identity_only(obj: Object) -> Mapping[str, Any]:
    """An annotation of kubectl's may hold the whole CRD."""
    return {"metadata": {"generation": obj.generation}}
