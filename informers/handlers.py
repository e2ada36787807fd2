"""Delivers an informer's changes to one handler, in order, on a thread of the handler's own.

A slow or failing handler therefore delays neither the cache nor any other handler. Its backlog
has no bound, because dropping a change would break the promise that every add gets its delete.
"""

import contextlib
import logging
import math
import time
from collections.abc import Callable, Iterable
from queue import Empty, SimpleQueue
from typing import NamedTuple

from ..machinery.objects import Object, view
from ..machinery.records import Record
from ..machinery.stop import Stop
from ..machinery.threads import Task
from ..machinery.wait import jittered
from .syncing import SYNC_TIMEOUT, Patience, await_sync

log = logging.getLogger("kubeloop.informers")

_WARN_AT_BACKLOG = 1000

Change = tuple[Record | None, Record | None, bool]
"""Old, new and a flag: for an add `in_initial_list`, and for a delete `final_state_unknown`."""

_Item = Change | Callable[[], None] | None  # a change, a marker's action, or the end


class Callbacks(NamedTuple):
    on_add: Callable[[Object], object] | None
    on_update: Callable[[Object, Object], object] | None
    on_delete: Callable[[Object], object] | None


def check_resync(resync: float | None) -> None:
    if resync is not None and not 0 <= resync < math.inf:
        raise ValueError(f"resync must be a number of seconds, or None for never, not {resync}")


class Delivery:
    """The informer's side of a handler. The informer's lock is held for every call in."""

    def __init__(
        self,
        name: str,
        informer: str,
        callbacks: Callbacks,
        resync: float | None,
        replay: Callable[["Delivery"], None],
    ) -> None:
        self.name = name
        self.synced, self.closed = Stop(), Stop()
        self.task: Task | None = None
        self._informer, self._callbacks = informer, callbacks
        self._resync, self._replay = resync, replay
        self._resync_at = math.inf  # only its own thread uses this
        self._pending: SimpleQueue[_Item] = SimpleQueue()
        self._closing = False
        self._warn_at = _WARN_AT_BACKLOG

    def start(self) -> None:
        self.task = Task(f"handler-{self.name}", self._run)

    def close(self) -> None:
        self.closed.set()
        self._closing = True
        self._pending.put(None)

    def backlog(self) -> int:
        return self._pending.qsize()

    def push(self, change: Change) -> None:
        backlog = self._pending.qsize()
        self._pending.put(change)
        if backlog == 0:
            self._warn_at = _WARN_AT_BACKLOG
        elif backlog >= self._warn_at:
            self._warn_at = 2 * backlog
            log.warning(
                "the handler %s is %d changes behind its informer, %s. "
                "A handler should only queue work for a Controller to do.",
                self.name,
                backlog,
                self._informer,
            )

    def push_all(self, changes: Iterable[Change]) -> None:
        """A snapshot arrives all at once, which is not the handler's fault."""
        for change in changes:
            self._pending.put(change)
            self._warn_at += 1

    def end_of_first_list(self) -> None:
        self._pending.put(self.synced.set)
        self._pending.put(self._schedule_resync)

    def end_of_replay(self) -> None:
        self._pending.put(self._schedule_resync)

    def _schedule_resync(self) -> None:
        # Counted from the end of the last one, so that a slow handler's resyncs cannot pile up.
        if self._resync:
            self._resync_at = time.monotonic() + jittered(self._resync, 0.05)

    def _run(self) -> None:
        while True:
            item = self._pending.get() if self._resync_at == math.inf else self._next_or_resync()
            if item is None or self._closing:
                break
            if isinstance(item, tuple):
                self._deliver(*item)
            else:
                item()
        self._pending = SimpleQueue()  # let go of the backlog

    def _next_or_resync(self) -> _Item:
        if (left := self._resync_at - time.monotonic()) > 0:
            with contextlib.suppress(Empty):
                return self._pending.get(timeout=left)
        self._resync_at = math.inf
        self._replay(self)
        return self._pending.get()

    def _deliver(self, old: Record | None, new: Record | None, flag: bool) -> None:
        on_add, on_update, on_delete = self._callbacks
        try:
            if old is not None and new is not None:
                if on_update is not None:
                    on_update(view(old), view(new))
            elif new is not None:
                if on_add is not None:
                    obj = view(new)
                    obj.in_initial_list = flag
                    on_add(obj)
            elif old is not None and on_delete is not None:
                obj = view(old)
                obj.final_state_unknown = flag
                on_delete(obj)
        except Exception:
            record = new or old
            log.exception("the handler %s failed on %s", self.name, record and record.key)


class Registration:
    """A handler that has been added to an informer."""

    def __init__(
        self, delivery: Delivery, remove: Callable[[Delivery], None], why_not: Callable[[], str]
    ) -> None:
        self._delivery, self._remove, self._why_not = delivery, remove, why_not

    def has_synced(self) -> bool:
        """Whether the handler has returned from the add of every object in the first list."""
        return self._delivery.synced.is_set()

    def wait_for_sync(
        self, timeout: float | None = SYNC_TIMEOUT, *, stop: Stop | None = None
    ) -> bool:
        """Wait for `has_synced`. Returns False if closed or stopped first; raises SyncTimeout."""
        return self._await_sync(Patience(timeout), stop)

    def _await_sync(self, patience: Patience, stop: Stop | None) -> bool:
        delivery = self._delivery

        def why_not() -> str:
            if backlog := delivery.backlog():
                return f"the handler {delivery.name} still has {backlog} changes to get through"
            return self._why_not()

        return await_sync(delivery.synced, delivery.closed, stop, patience, why_not)

    def close(self) -> None:
        """Remove the handler and drop its backlog. A call in progress is not waited for."""
        self._remove(self._delivery)
