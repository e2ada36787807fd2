"""Keeps the data of each GlobalContextEntry: a watched list, or a call that is repeated.

- A rule that asks for an entry that is still loading waits a little, so order does not matter.
- A broken entry fails only the rules that use it, with the reason, and is tried again.
"""

import contextlib
import threading
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import msgspec

from ....client import ApiError
from ....informers import (
    Informer,
    InformerClosed,
    InformerFactory,
    StaleCache,
    drop_managed_fields,
)
from ....machinery import Key, KubeloopError, Object, Stop, Stopped, parse_duration
from ....manager import Manager
from ....policy import LookupFailed, PolicyError, Service, expressions
from ....workqueue import ExponentialBackoff
from ... import Controller, Request, Requeue, TerminalError, generation_changed
from ..kinds import GLOBAL_ENTRIES, served
from .calls import Calls

_PATIENCE = 5.0  # of a rule, with an entry's first load
_LONGEST_PAUSE = 30.0  # between tries of a broken entry


class _Pair(msgspec.Struct):
    key: str
    value: Any = None


class _Service(msgspec.Struct, rename="camel"):
    url: str
    ca_bundle: str = ""
    headers: list[_Pair] = []


class _Call(msgspec.Struct, rename="camel"):
    url_path: str = ""
    service: _Service | None = None
    method: str = "GET"
    data: list[_Pair] = []
    refresh_interval: str = "10m"
    retry_limit: int = 3


class _Resource(msgspec.Struct):
    version: str
    resource: str
    group: str = ""
    namespace: str = ""


class _Projection(msgspec.Struct, rename="camel"):
    name: str
    jmes_path: str


class _Spec(msgspec.Struct, rename="camel"):
    kubernetes_resource: _Resource | None = None
    api_call: _Call | None = None
    projections: list[_Projection] = []


@dataclass(frozen=True)
class _Loaded:
    """One generation of an entry. It has an informer, an answer or an error."""

    version: tuple[str, int]
    projections: Mapping[str, str] = field(default_factory=dict)
    informer: Informer | None = None
    answer: bytes | None = field(default=None, repr=False)  # JSON, so each reader gets a copy
    error: str = ""

    def data(self) -> Any:
        if self.informer is not None:
            status = self.informer.status()
            if status.state == "failing" and not status.synced:  # the lister would wait in vain
                raise LookupFailed(status.last_error)
            found = sorted(self.informer.lister.list(), key=lambda obj: obj.key)
            return [obj.to_dict() for obj in found]
        if self.answer is None:
            raise LookupFailed(self.error)
        return msgspec.json.decode(self.answer)


class GlobalContext(Controller[Key]):
    def __init__(self, manager: Manager, calls: Calls, *, limit: int) -> None:
        super().__init__(
            "global-context",
            workers=2,
            rate_limiter=ExponentialBackoff(base=0.25, cap=_LONGEST_PAUSE),
            needs_lease=False,
        )
        self._client, self._calls, self._limit = manager.client, calls, limit
        # Not the manager's, or one entry that may not be listed would make the Pod unready.
        self._informers = InformerFactory(manager.client)
        self._changed = threading.Condition()  # guards _loaded
        self._loaded: dict[str, _Loaded] = {}
        entries = manager.informers.get(
            served(manager.client, GLOBAL_ENTRIES) or GLOBAL_ENTRIES[0],
            transform=drop_managed_fields,
            optional=True,
        )
        self._entries = entries.lister
        self.watch(entries, keys=self._affected, when=generation_changed)

    def run(self, stop: Stop) -> None:
        with self._informers:
            super().run(stop)

    def get(self, name: str, projection: str) -> Any:
        try:
            loaded = self._await(name)
            if not projection:
                return loaded.data()
            data = loaded.data()
            if projection not in loaded.projections:
                raise LookupFailed(f"it has no projection {projection!r}")
            return expressions.search(loaded.projections[projection], data)
        except (LookupFailed, PolicyError, StaleCache, InformerClosed) as error:
            raise LookupFailed(f"cannot read the GlobalContextEntry {name}: {error}") from error

    def reconcile(self, request: Request[Key]) -> Requeue | None:
        entry = self._entries.get(request.key)
        if entry is None:
            self._put(request.key.name, None)
            self.cancel(request.key)
            return None
        blank = _Loaded(_version(entry))
        try:
            spec = self._admit(entry)
            blank = replace(blank, projections={p.name: p.jmes_path for p in spec.projections})
            if spec.api_call is not None:
                return self._refresh(request, spec.api_call, blank)
            if spec.kubernetes_resource is not None:
                informer = self._watch(spec.kubernetes_resource)
                self._put(entry.name, replace(blank, informer=informer))
        except (TerminalError, ApiError) as error:
            self._put(entry.name, replace(blank, error=str(error)))
            raise
        return None

    def _affected(self, entry: Object) -> Iterable[Key]:
        """Under a limit, one entry's coming or going decides whether another has room."""
        return {entry.key, *(self._entries.keys() if self._limit else ())}

    def _admit(self, entry: Object) -> _Spec:
        if self._limit:
            # By age, so that every replica keeps the same ones.
            ranked = sorted(
                (other.at("metadata", "creationTimestamp"), other.name)
                for other in self._entries.list()
            )
            if entry.name not in [name for _, name in ranked[: self._limit]]:
                raise TerminalError(f"--maxGlobalContextEntries allows only {self._limit}")
        try:
            spec = msgspec.convert(entry.at("spec", default={}), _Spec)
        except ValueError as error:
            raise TerminalError(f"its spec is malformed: {error}") from None
        if (spec.api_call is None) == (spec.kubernetes_resource is None):
            raise TerminalError("it needs either kubernetesResource or apiCall")
        return spec

    def _watch(self, wanted: _Resource) -> Informer:
        api_version = f"{wanted.group}/{wanted.version}".lstrip("/")
        catalog = self._client.discover()
        for resource in catalog.resources:
            if (resource.kind.api_version, resource.plural) == (api_version, wanted.resource):
                try:
                    return self._informers.get(
                        resource.kind,
                        namespace=wanted.namespace,
                        transform=drop_managed_fields,
                        essential=False,
                    )
                except ValueError as error:
                    raise TerminalError(str(error)) from error
        unknown = ApiError(f"the server has no resource {wanted.resource} in {api_version}")
        raise catalog.failed.get(api_version, unknown)

    def _refresh(self, request: Request[Key], call: _Call, blank: _Loaded) -> Requeue:
        name, interval = request.key.name, _interval(call)
        try:
            answer = msgspec.json.encode(self._fetch(call))
        except LookupFailed as error:
            with self._changed:
                last = self._loaded.get(name, blank)
            # The last answer stands while there are tries left.
            usable = last.version == blank.version and last.answer is not None
            if not usable or request.attempt >= call.retry_limit:
                self._put(name, replace(blank, error=str(error)))
            raise KubeloopError(str(error)) from error
        self._put(name, replace(blank, answer=answer))
        return Requeue(after=interval)

    def _fetch(self, call: _Call) -> Any:
        body = {pair.key: pair.value for pair in call.data}
        if call.service is None:
            return self._calls.api(call.method, call.url_path, body)
        headers = {pair.key: str(pair.value) for pair in call.service.headers}
        service = Service(call.service.url, call.service.ca_bundle, headers)
        return self._calls.service(call.method, service, body)

    def _put(self, name: str, loaded: _Loaded | None) -> None:
        with self._changed:
            old = self._loaded.pop(name, None)
            if loaded is not None:
                self._loaded[name] = loaded
            self._changed.notify_all()
        if old is not None and old.informer is not None:
            old.informer.close()

    def _await(self, name: str) -> _Loaded:
        entry = self._entries.get(Key("", name))
        if entry is None:
            raise LookupFailed("it does not exist")
        stop, (uid, generation) = Stop.current(), _version(entry)

        def ready() -> _Loaded | None:
            loaded = self._loaded.get(name)
            current = loaded and loaded.version[0] == uid and loaded.version[1] >= generation
            return loaded if current else None

        def wake() -> None:
            with self._changed:
                self._changed.notify_all()

        with stop.on_set(wake), self._changed:
            self._changed.wait_for(lambda: ready() or stop.is_set(), _PATIENCE)
            if loaded := ready():
                return loaded
        if stop.is_set():
            raise Stopped(f"stopped while waiting for the GlobalContextEntry {name}")
        raise LookupFailed("it has not been loaded yet")


def _version(entry: Object) -> tuple[str, int]:
    return entry.uid, entry.generation


def _interval(call: _Call) -> float:
    if bool(call.url_path) == (call.service is not None):
        raise TerminalError("its apiCall needs either urlPath or service")
    with contextlib.suppress(ValueError):
        if (seconds := parse_duration(call.refresh_interval)) > 0:
            return seconds
    raise TerminalError(f"refreshInterval {call.refresh_interval!r} is not a duration above 0")
