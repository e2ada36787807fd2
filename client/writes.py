"""Tells caches about the writes that the server has acknowledged, before the writer hears of it."""

import threading
from collections.abc import Collection
from typing import Protocol

from ..machinery.keys import Key, Kind
from ..machinery.objects import view
from ..machinery.records import Record


class WriteObserver(Protocol):
    def written(self, kind: Kind, key: Key, answer: Record) -> None:
        """The object is now at the version of `answer`, which may be a subresource's own kind."""

    def known_uids(self, kind: Kind, key: Key) -> Collection[str]:
        """Which objects have had this name, as far as it knows."""

    def deleted(self, kind: Kind, key: Key, uids: Collection[str]) -> None:
        """None of these objects exists any more."""


class Observers:
    """A `WriteObserver` that stands for any number of them."""

    def __init__(self) -> None:
        self._lock = threading.Lock()  # serialises changes; readers take the tuple as it is
        self._all: tuple[WriteObserver, ...] = ()

    def add(self, observer: WriteObserver) -> None:
        with self._lock:
            self._all += (observer,)

    def remove(self, observer: WriteObserver) -> None:
        with self._lock:
            self._all = tuple(other for other in self._all if other is not observer)

    def written(self, kind: Kind, key: Key, answer: Record) -> None:
        if is_gone(answer):  # the write removed the last finalizer
            self.deleted(kind, key, [answer.uid])
        for observer in self._all:
            observer.written(kind, key, answer)

    def known_uids(self, kind: Kind, key: Key) -> set[str]:
        return {uid for observer in self._all for uid in observer.known_uids(kind, key)}

    def deleted(self, kind: Kind, key: Key, uids: Collection[str]) -> None:
        for observer in self._all:
            observer.deleted(kind, key, uids)


def is_gone(answer: Record) -> bool:
    """Whether a returned object was being deleted, and had nothing left to wait for."""
    if answer.deletion_timestamp is None:
        return False
    obj = view(answer)
    if answer.kind == ("v1", "Namespace") and (obj.get("spec") or {}).get("finalizers"):
        return False
    return not (
        obj["metadata"].get("finalizers") or obj["metadata"].get("deletionGracePeriodSeconds")
    )
