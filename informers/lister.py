"""Reads from an informer's cache. Mirrors client-go's listers.

- Every object returned is the caller's own: changing it cannot affect the cache.
- No read makes a request, and none widens what is watched.
- What this process has written through the factory's client is never shown in an older state.
- A cache that is not filled yet does not pass for an empty one. The read waits a few seconds,
  then raises StaleCache.
"""

import builtins

from ..machinery.keys import Key, as_key
from ..machinery.objects import Object, view, views
from ..machinery.selectors import LabelSelector, Selector
from .cache import Cache
from .errors import InformerClosed


class Lister:
    """Looks objects up in a cache. Results come in no particular order."""

    def __init__(self, cache: Cache) -> None:
        self._store = cache.store
        self._require_fresh = cache.require_fresh

    def get(self, key: Key | str) -> Object | None:
        """Return the object, or None if it is absent or outside what the informer watches."""
        key = as_key(key)
        self._require_fresh(key.namespace, key.name)
        record = self._store.get(key)
        return None if record is None else view(record)

    def list(
        self, *, namespace: str | None = None, label_selector: Selector = ""
    ) -> builtins.list[Object]:
        """Return the matching objects. Naming a namespace makes the others cost nothing."""
        if not isinstance(namespace, str | None):
            raise TypeError(f"a lister takes one namespace, or None for all, not {namespace!r}")
        self._require_fresh(namespace or None)
        records = self._store.records(namespace or None)
        if label_selector == "":  # not None: an object's absent selector must not match everything
            return views(records)
        matches = LabelSelector.parse(label_selector).matches
        return views(record for record in records if matches(record.labels))

    def by_index(self, name: str, value: Key | str) -> builtins.list[Object]:
        """Return the objects that the index `name` files under `value`. Raises KeyError."""
        value = str(value) if isinstance(value, Key) else value
        self._require_fresh(value if name == "namespace" else None)
        return views(self._store.by_index(name, value))

    def keys(self) -> builtins.list[Key]:
        """Return the key of every object."""
        self._require_fresh()
        return [record.key for record in self._store.records()]

    def _close(self) -> None:
        def refuse(namespace: str | None = None, name: str | None = None) -> None:
            raise InformerClosed("this lister's informer has been closed: get another")

        self._require_fresh = refuse
