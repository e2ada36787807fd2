"""Turns an informer's events into keys on a controller's agenda.

A source listens only while its controller runs. Each run therefore begins with every object, and
a standby piles up nothing.
"""

import threading
from collections.abc import Callable, Iterable
from typing import Any, Generic

from ..informers import Informer, InformerClosed, Registration
from ..informers.errors import SYNC_TIMEOUT, await_sync
from ..machinery.keys import Key, group_kind
from ..machinery.objects import Object, record_of
from ..machinery.owners import kind_of_owner, owner_references
from ..machinery.stop import Stop
from ..workqueue.queue import K
from .agenda import Agenda, Transition
from .predicates import Predicate
from .request import Cause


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
            for reference in owner_references(child)
            if kind_of_owner(reference) == wanted and (any_owner or reference.get("controller"))
        ]

    return keys


class Source(Generic[K]):
    """What `watch` and `owns` return."""

    def __init__(
        self,
        name: str,
        agenda: Agenda[K],
        informers: tuple[Informer, ...],  # the one to listen to, then others that must be synced
        keys: Callable[[Object], Iterable[K]],
        when: Predicate | None,
        resync: float | None,
        on_close: Callable[[], object],
    ) -> None:
        self._name, self._agenda, self._informers = name, agenda, informers
        self._keys, self._when, self._resync, self._on_close = keys, when, resync, on_close
        self._closed = informers[0]._closed.child()
        self._lock = threading.Lock()  # guards the two fields below
        self._registration: Registration | None = None
        self._attached = Stop()  # set while there is a registration

    def wait_for_sync(
        self, timeout: float | None = SYNC_TIMEOUT, *, stop: Stop | None = None
    ) -> bool:
        """Wait until the controller runs and has queued the keys of every existing object.

        Returns False if closed or stopped first, and raises SyncTimeout.
        """
        if not await_sync(self._attached, self._closed, stop, timeout, self._why_not_attached):
            return False
        registration = self._registration
        return registration is not None and registration.wait_for_sync(timeout, stop=stop)

    def close(self) -> None:
        """Stop listening. Keys that are already queued still run, and the informer stays open."""
        self._closed.set()
        self._detach()
        self._on_close()

    def _why_not_attached(self) -> str:
        for informer in self._informers:
            if not informer.has_synced():
                return informer._shared.why_not_fresh()
        return f"the controller {self._name} is not running"

    def _attach(self) -> None:
        with self._lock:
            if self._registration is not None or self._closed.is_set():
                return
            try:
                self._registration = self._informers[0].add_handler(
                    on_add=self._on_add,
                    on_update=self._on_update,
                    on_delete=self._on_delete,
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
                self._registration, self._attached = None, Stop()

    def _on_add(self, obj: Object) -> None:
        if self._when is None or self._when(None, obj):
            if obj.in_initial_list:
                self._trigger(Cause("initial", obj.kind, obj.key), None, obj)
            else:
                self._trigger(Cause("add", obj.kind, obj.key), (None, record_of(obj)), obj)

    def _on_update(self, old: Object, new: Object) -> None:
        if record_of(old) is record_of(new):
            # Put as an add, so that a filter on changes does not undo a resync that was asked for.
            if self._when is None or self._when(None, new):
                self._trigger(Cause("resync", new.kind, new.key), None, new)
        elif self._when is None or self._when(old, new):
            transition = (record_of(old), record_of(new))
            self._trigger(Cause("update", new.kind, new.key), transition, old, new)

    def _on_delete(self, obj: Object) -> None:
        if self._when is None or self._when(obj, None):
            self._trigger(Cause("delete", obj.kind, obj.key), None, obj)

    def _trigger(self, cause: Cause, transition: Transition | None, *objects: Object) -> None:
        found: dict[K, None] = {}
        try:
            for obj in objects:
                keys = self._keys(obj)
                if isinstance(keys, Key | str):  # both are iterable, which would hide the slip
                    keys = [keys]  # type: ignore[list-item]
                found.update(dict.fromkeys(keys or ()))
        finally:
            for key in found:
                self._agenda.trigger(key, cause, transition)
