"""Tells this process's writes from other people's, which a watch does not.

An event can arrive before the reply to the write that caused it. So a question about an object
waits for the writes to it that are under way.
"""

import contextlib
import threading
from collections import Counter
from collections.abc import Callable, Iterator

from cachetools import LRUCache

from ....machinery import Key, Kind, Object
from ..kinds import Place, place_of

MANAGER = "kubeloop-background-controller"
APPLY_MANAGER = "kyverno-generate"  # Kyverno's own, so that either can take over the fields

# A write is looked up within moments. One that was forgotten passes for somebody else's, which
# costs a needless evaluation.
_REMEMBERED = 20_000
_DELETED = ""


class OwnWrites:
    def __init__(self) -> None:
        self._answered = threading.Condition()  # guards both fields
        self._under_way = Counter[Place]()
        self._written: LRUCache[tuple[str, str], None] = LRUCache(_REMEMBERED)  # uid and version

    def write(self, kind: Kind, key: Key, send: Callable[[], Object], *, over: str = "") -> Object:
        """Call `send`. `over` is the version that was read, if the object exists."""
        with self._sending(kind, key):
            answer = send()
            if answer.resource_version != over:  # else nothing changed, and it is another's
                self._note(answer.uid, answer.resource_version)
            return answer

    def delete(self, obj: Object, send: Callable[[], Object | None]) -> None:
        with self._sending(obj.kind, obj.key):
            if (terminating := send()) is not None:
                self._note(obj.uid, terminating.resource_version)
            else:
                self._note(obj.uid, _DELETED)

    def caused(self, obj: Object, *, deleted: bool = False) -> bool:
        """Whether this state of the object, or with `deleted` its end, is our doing."""
        place = place_of(obj.kind, obj.key)
        with self._answered:
            self._answered.wait_for(lambda: place not in self._under_way)
            if deleted and (obj.uid, _DELETED) in self._written:
                return True
            # An end that a new list revealed comes with the last state seen, which may be ours.
            return not obj.final_state_unknown and (obj.uid, obj.resource_version) in self._written

    def _note(self, uid: str, version: str) -> None:
        with self._answered:
            self._written[uid, version] = None

    @contextlib.contextmanager
    def _sending(self, kind: Kind, key: Key) -> Iterator[None]:
        place = place_of(kind, key)
        with self._answered:
            self._under_way[place] += 1
        try:
            yield
        finally:
            with self._answered:
                self._under_way[place] -= 1
                if not self._under_way[place]:
                    del self._under_way[place]
                    self._answered.notify_all()
