"""The base of every worker pool. Mirrors controller-runtime's controller and builder.

- A key is reconciled by one worker at a time, and once more if it is triggered meanwhile.
- No worker starts until every watched cache is filled.
- A real change overtakes the keys of the first list and of resyncs, which keep a share.
- An exception is retried with back-off and never ends a worker.

`reconcile` is told which key, not what happened: events merge, and some are never seen.
"""

import math
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Generic

from prometheus_client import CollectorRegistry

from ..informers import Informer, InformerClosed
from ..informers.handlers import check_resync
from ..informers.syncing import SYNC_TIMEOUT
from ..machinery.objects import Object
from ..machinery.stop import Stop
from ..workqueue import ExponentialBackoff, RateLimiter
from ..workqueue.queue import K
from .engine import Engine, Report
from .pool import Limits
from .predicates import Predicate
from .request import Cause, Request, Requeue
from .sources import Source, own_key, owner_keys

_ENQUEUE = Cause("enqueue")


class Controller(Generic[K]):
    """Subclass it, say what to `watch`, and write `reconcile`.

    `name` labels its logs and metrics, and is the field manager of its writes.
    `rate_limiter` spaces out retries; by default from 5 ms, doubling up to 1000 s.
    `max_retries` gives up on a key after that many retries; by default it never does.
    `timeout` sets `request.stop` on a reconcile that runs longer, logs its stack, and retries it.
    `grace_period` is how long running reconciles get once it is stopped; by default the
    manager's, or 25 s. `sync_timeout` is how long `run` waits for the caches and their keys.
    `registry` takes its metrics; by default the manager's, or Prometheus's global one.
    `needs_lease=False`, here or as a class attribute, has it run on standbys too, unfenced.
    """

    needs_lease: bool = True
    """Whether a manager runs it only while this process leads, with its writes fenced."""

    def __init__(
        self,
        name: str,
        *,
        workers: int = 1,
        rate_limiter: RateLimiter | None = None,
        max_retries: int | None = None,
        timeout: float | None = None,
        grace_period: float | None = None,
        sync_timeout: float = SYNC_TIMEOUT,
        needs_lease: bool | None = None,
        registry: CollectorRegistry | None = None,
    ) -> None:
        if not isinstance(name, str) or not 0 < len(name) <= 128 or not name.isprintable():
            raise ValueError(f"a controller needs a name of 1 to 128 characters, not {name!r}")
        if not isinstance(workers, int) or workers < 1:
            raise ValueError(f"the controller {name} needs at least 1 worker, not {workers!r}")
        if min(max_retries or 0, grace_period or 0) < 0:
            raise ValueError("max_retries and grace_period cannot be negative")
        if sync_timeout <= 0 or (timeout is not None and not 0 < timeout < math.inf):
            raise ValueError("timeout and sync_timeout must be a positive number of seconds")
        if type(self).reconcile is Controller.reconcile:
            raise TypeError(f"{type(self).__name__} must define reconcile(self, request)")
        self.name = name
        if needs_lease is not None:
            self.needs_lease = needs_lease
        self.__engine = Engine[K](
            name,
            Limits(workers, timeout, grace_period),
            ExponentialBackoff() if rate_limiter is None else rate_limiter,
            max_retries,
            sync_timeout,
            registry,
        )

    def reconcile(self, request: Request[K]) -> Requeue | None:
        """Bring the world in line with what `request.key` should be, which may be absent.

        Return None when done, or `Requeue(after=…)` to look again later. Raise to be retried with
        back-off, or raise TerminalError not to be.
        """
        raise NotImplementedError

    def watch(
        self,
        informer: Informer,
        *,
        keys: Callable[[Object], Iterable[K] | K | None] | None = None,
        when: Predicate | None = None,
        resync: float | None = None,
    ) -> Source[K]:
        """Reconcile an object's key, or the `keys` that it maps to, whenever it changes.

        `keys` returns any number of keys, one key or None. A named tuple is one key, and a plain
        tuple several. On an update, it is asked about both the old and the new object.
        `when(old, new)` filters the events. Every `resync` seconds each object counts as added
        again. It can be called while running.
        """
        _check(informer, keys, when, resync)
        self.__engine.agenda.holds_objects |= keys is None
        return self.__engine.add_source((informer,), keys or own_key, when, resync)

    def owns(
        self,
        informer: Informer,
        *,
        by: Informer,
        when: Predicate | None = None,
        any_owner: bool = False,
    ) -> Source[K]:
        """When an object changes, reconcile its controlling owner, if that is of `by`'s kind.

        With `any_owner`, references that are not marked as the controller count too.
        """
        _check(informer, None, when, None)
        _check(by, None, None, None)
        self.__engine.agenda.holds_objects = True
        keys = owner_keys(by, any_owner=any_owner)
        return self.__engine.add_source((informer, by), keys, when, None)

    def enqueue(self, key: K, *, after: float = 0.0, low_priority: bool = False) -> None:
        """Reconcile `key`, now or `after` a delay. Of two timers for a key, the earlier wins.

        Any thread may call it, at any time; the key waits until the controller runs.
        `low_priority` is for a sweep of your own: real changes overtake it, as they do a resync.
        """
        if after:
            self.__engine.agenda.trigger_after(key, _ENQUEUE, after, low=low_priority)
        else:
            self.__engine.agenda.trigger(key, _ENQUEUE, low=low_priority)

    def postpone(self, key: K, *, after: float) -> None:
        """Reconcile `key` after a delay, in place of any timer that it has."""
        self.__engine.agenda.trigger_after(key, _ENQUEUE, after, replace=True)

    def cancel(self, key: K) -> bool:
        """Withdraw the key's pending requeue or retry, and say whether it had one."""
        return self.__engine.agenda.cancel(key)

    def run(self, stop: Stop) -> None:
        """Reconcile until `stop` is set, and return when the last worker has ended.

        It can be run again, and then starts with every watched object and any keys left over.
        Like a restarted process, it does not learn of objects that were deleted in between.
        Raises SyncTimeout if a cache is not filled in time.
        """
        self.__engine.run(self.reconcile, stop, until_idle=False)

    def run_until_idle(self, stop: Stop | None = None) -> Report[K]:
        """As `run`, but also return once no key is waiting, running or on a timer.

        Retries count as waiting, so set `max_retries` if a key may fail for good.
        """
        return self.__engine.run(self.reconcile, stop or Stop(), until_idle=True)

    def status(self) -> Mapping[str, Any]:
        """A snapshot for people: the queue's depth, the running keys, and those being retried."""
        return self.__engine.status()


def _check(informer: object, keys: object, when: object, resync: float | None) -> None:
    if not isinstance(informer, Informer):
        raise TypeError(f"expected an Informer, as from manager.informers.get(…), not {informer!r}")
    if informer._closed.is_set():
        raise InformerClosed(f"{informer!r} has been closed or stopped, so it cannot be watched")
    if not all(function is None or callable(function) for function in (keys, when)):
        raise TypeError("keys and when must be functions")
    check_resync(resync)
