"""Turns an informer's events into keys on a controller's agenda.

A source listens only while its controller runs. Each run therefore begins with every object, and
a standby piles up nothing.
"""

import logging
import threading
from collections.abc import Callable, Iterable
from typing import Any, Generic

from ..client import ApiError
from ..informers import Informer, InformerClosed, Registration, StaleCache
from ..informers.syncing import SYNC_TIMEOUT, Patience, await_sync
from ..machinery.errors import Stopped
from ..machinery.keys import Key, group_kind
from ..machinery.objects import Object, record_of
from ..machinery.owners import kind_of_owner
from ..machinery.stop import Stop, current_stop
from ..machinery.wait import Backoff
from ..workqueue.queue import K
from .agenda import Agenda, Transition
from .predicates import Predicate
from .request import Cause

log = logging.getLogger("kubeloop.controllers")


def own_key(obj: Object) -> Iterable[Any]:
    return (obj.key,)


def owner_keys(by: Informer, *, any_owner: bool) -> Callable[[Object], Iterable[Any]]:
    """Owners match by group and kind, so that a reference made with another version counts."""
    wanted = group_kind(by.kind)

    def keys(child: Object) -> Iterable[Key]:
        namespaced = by._shared.is_namespaced()
        if namespaced is None:  # `by` is still empty, and its own adds will bring these keys
            return []
        return [
            Key(child.namespace if namespaced else "", reference.get("name", ""))
            for reference in child.at("metadata", "ownerReferences", default=())
            if kind_of_owner(reference) == wanted and (any_owner or reference.get("controller"))
        ]

    return keys


def _as_several(keys: Any) -> Iterable[Any]:
    if keys is None or keys is False:  # as from `wanted and obj.key`
        return ()
    whole = isinstance(keys, str | bytes | Object) or hasattr(keys, "_fields")
    return keys if isinstance(keys, Iterable) and not whole else (keys,)


class Source(Generic[K]):
    """What `watch` and `owns` return."""

    def __init__(
        self,
        name: str,
        agenda: Agenda[K],
        informers: tuple[Informer, ...],  # the one to listen to, then others that must be synced
        keys: Callable[[Object], Iterable[K] | K | None],
        when: Predicate | None,
        resync: float | None,
        on_close: Callable[["Source[K]"], None],
    ) -> None:
        self._name, self._agenda, self._informers = name, agenda, informers
        self._keys, self._when, self._resync, self._on_close = keys, when, resync, on_close
        self._closed = informers[0]._closed.child()
        self._lock = threading.Lock()  # guards the three fields below
        self._registration: Registration | None = None
        self._attached = Stop()  # set while there is a registration
        self._detached = Stop()  # set when that registration has ended

    def wait_for_sync(
        self, timeout: float | None = SYNC_TIMEOUT, *, stop: Stop | None = None
    ) -> bool:
        """Wait until the controller runs and has queued the keys of every existing object.

        Returns False if closed or stopped first, and raises SyncTimeout.
        """
        return self._await_sync(Patience(timeout), stop)

    def close(self) -> None:
        """Stop listening. Keys that are already queued still run, and the informer stays open."""
        self._closed.set()
        self._detach()
        self._on_close(self)

    def _await_sync(self, patience: Patience, stop: Stop | None) -> bool:
        if not await_sync(self._attached, self._closed, stop, patience, self._why_not_attached):
            return False
        registration = self._registration
        return registration is not None and registration._await_sync(patience, stop)

    def _why_not_attached(self) -> str:
        for informer in self._informers:
            if not informer.has_synced():
                return informer._shared.why_not_fresh()
        return f"the controller {self._name} is not running"

    def _attach(self) -> None:
        with self._lock:
            if self._registration is not None or self._closed.is_set():
                return
            detached = self._detached = self._closed.child()
            try:
                self._registration = self._informers[0].add_handler(
                    on_add=lambda obj: self._persist(detached, None, obj),
                    on_update=lambda old, new: self._persist(detached, old, new),
                    on_delete=lambda obj: self._persist(detached, obj, None),
                    resync=self._resync,
                    name=self._name,
                )
            except InformerClosed:
                return  # just now, which closes this too
            self._attached.set()

    def _detach(self) -> None:
        with self._lock:
            if self._registration is not None:
                self._registration.close()
                self._detached.set()
                self._registration, self._attached = None, Stop()

    def _persist(self, detached: Stop, old: Object | None, new: Object | None) -> None:
        """`keys` and `when` may read a cache or the server. An event must outlast their trouble."""
        current_stop.set(detached)  # the thread is this registration's own
        backoff = None
        while True:
            try:
                return self._handle(old, new)
            except Stopped:
                return None
            except (StaleCache, ApiError) as error:
                if isinstance(error, ApiError) and not error.transient:
                    raise
                if backoff is None:
                    log.warning("%s cannot map an event to keys yet: %s", self._name, error)
                    backoff = Backoff(base=0.05, cap=5)
                if detached.wait(backoff.step()):
                    return None

    def _handle(self, old: Object | None, new: Object | None) -> None:
        if old is not None and new is not None and record_of(old) is record_of(new):
            # Put as an add, so that a filter on changes does not undo a resync that was asked for.
            if self._when is None or self._when(None, new):
                self._trigger(Cause("resync", new.kind, new.key), None, new)
        elif self._when is not None and not self._when(old, new):
            return
        elif old is not None and new is not None:
            transition = (record_of(old), record_of(new))
            self._trigger(Cause("update", new.kind, new.key), transition, old, new)
        elif old is not None:
            self._trigger(Cause("delete", old.kind, old.key), None, old)
        elif new is not None and new.in_initial_list:
            self._trigger(Cause("initial", new.kind, new.key), None, new)
        elif new is not None:
            self._trigger(Cause("add", new.kind, new.key), (None, record_of(new)), new)

    def _trigger(self, cause: Cause, transition: Transition | None, *objects: Object) -> None:
        found: dict[K, None] = {}
        try:
            for obj in objects:
                for key in _as_several(self._keys(obj)):
                    self._agenda.check(key)
                    found[key] = None
        finally:
            for key in found:
                self._agenda.trigger(key, cause, transition)
