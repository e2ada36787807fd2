"""One user's hold on a shared informer."""

import threading
from collections.abc import Callable
from typing import Self

from ..machinery.keys import Kind
from ..machinery.objects import Object
from ..machinery.stop import Stop
from .errors import InformerClosed
from .handlers import Callbacks, Delivery, Registration, check_resync
from .lister import Lister
from .shared import SharedInformer
from .status import InformerStatus
from .store import IndexFunction
from .syncing import SYNC_TIMEOUT, Patience, await_sync


class Informer:
    """A live local copy of some objects. Get one from `InformerFactory.get`."""

    def __init__(self, shared: SharedInformer, release: Callable[[SharedInformer], None]) -> None:
        self._shared, self._release = shared, release
        self._lister = Lister(shared.cache)
        self._closed = shared.stopped.child()
        self._lock = threading.Lock()  # guards _deliveries, which is None once closed
        self._deliveries: set[Delivery] | None = set()

    @property
    def kind(self) -> Kind:
        """The kind of the objects."""
        return self._shared.query.kind

    @property
    def lister(self) -> Lister:
        """Reads the cache."""
        return self._lister

    def add_handler(
        self,
        *,
        on_add: Callable[[Object], object] | None = None,
        on_update: Callable[[Object, Object], object] | None = None,
        on_delete: Callable[[Object], object] | None = None,
        resync: float | None = None,
        name: str | None = None,
    ) -> Registration:
        """Call these for every change, one at a time, on a thread of their own.

        First comes an add for each existing object, with `in_initial_list` set. Every `resync`
        seconds, `on_update` gets each cached object as both old and new, with no request made.
        An exception is logged, and that change is not delivered again. `name` is for logs and
        metrics.
        """
        callbacks = Callbacks(on_add, on_update, on_delete)
        given = [callback for callback in callbacks if callback is not None]
        if not given or not all(map(callable, given)):
            raise TypeError("add_handler needs a function as on_add, on_update or on_delete")
        check_resync(resync)
        name = name or getattr(given[0], "__qualname__", type(given[0]).__name__)
        with self._lock:
            if self._deliveries is None:
                raise InformerClosed(f"this informer for {self._shared.name} has been closed")
            delivery = self._shared.add_handler(str(name), callbacks, resync)
            self._deliveries.add(delivery)
        return Registration(delivery, self._remove, self._shared.why_not_fresh)

    def add_index(self, name: str, fn: IndexFunction) -> None:
        """File each object under what `fn` returns for it, for `lister.by_index`.

        That is a string, a Key (which stands for its text), any number of those, or None.
        It works while running. All users of the watch share its indexes, and a name that is taken
        keeps its first function. `namespace` is built in. An object on which `fn` raises is logged
        and left out of this index.
        """
        if not callable(fn):
            raise TypeError(f"the index {name!r} needs a function from an object to strings")
        self._shared.add_index(name, fn)

    def has_synced(self) -> bool:
        """Whether the first list is in the cache."""
        return self._shared.synced.is_set()

    def wait_for_sync(
        self, timeout: float | None = SYNC_TIMEOUT, *, stop: Stop | None = None
    ) -> bool:
        """Wait for `has_synced`. Returns False if closed or stopped first; raises SyncTimeout."""
        return self._await_sync(Patience(timeout), stop)

    def status(self) -> InformerStatus:
        """Say how fresh and how large the cache is."""
        return self._shared.status()

    def close(self) -> None:
        """End this object's handlers and lister. The last user to close stops the watch."""
        with self._lock:
            deliveries, self._deliveries = self._deliveries, None
        if deliveries is not None:
            self._closed.set()
            self._lister._close()
            for delivery in deliveries:
                self._shared.remove_handler(delivery)
            self._release(self._shared)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<Informer {self._shared.name}>"

    def _await_sync(self, patience: Patience, stop: Stop | None) -> bool:
        shared = self._shared
        return await_sync(shared.synced, self._closed, stop, patience, shared.why_not_fresh)

    def _require_running(self) -> None:
        """Being closed by its user is fine. Being stopped along with its factory is not."""
        if self._deliveries is not None and self._shared.stopped.is_set():
            raise InformerClosed(f"the informer for {self._shared.name} has stopped")

    def _remove(self, delivery: Delivery) -> None:
        with self._lock:
            if self._deliveries is not None:
                self._deliveries.discard(delivery)
        self._shared.remove_handler(delivery)
