"""One watch request, as a stream of events. It does not reconnect: informers do."""

import logging
import threading
from collections.abc import Iterator
from typing import NamedTuple, Self

from ..machinery.codec import encode
from ..machinery.errors import Stopped
from ..machinery.keys import Kind
from ..machinery.objects import Object, view
from ..machinery.stop import Stop
from .connections import Reply
from .decoding import EventDecoder
from .errors import ConnectionFailed, from_status

log = logging.getLogger("kubeloop.client")

_CHANGES = frozenset({"ADDED", "MODIFIED", "DELETED"})


class WatchEvent(NamedTuple):
    """`type` is ADDED, MODIFIED, DELETED, or BOOKMARK, whose object has only a resource version."""

    type: str
    object: Object


class Watch:
    """Iterate over it, within `with`. It ends when the server ends it or `close` is called.

    An ERROR event is raised as its ApiError, such as Gone; too long a silence as DeadlineExceeded.
    """

    def __init__(self, reply: Reply, kind: Kind, partial: bool, stop: Stop) -> None:
        self._reply, self._kind, self._stop = reply, kind, stop
        self._decode = EventDecoder(kind, partial).decode
        self._closed = False
        self._reading = threading.Lock()  # held during a read, when only the reader may close
        self._events = self._read()

    def __iter__(self) -> Iterator[WatchEvent]:
        return self._events

    def __next__(self) -> WatchEvent:
        return next(self._events)

    def close(self) -> None:
        """End the watch. Any thread may call this, and so may a signal handler."""
        self._closed = True
        self._stop.set()
        # The Stop has interrupted any read, and its reader closes the reply on the way out.
        if self._reading.acquire(blocking=False):
            try:
                self._reply.close()
            finally:
                self._reading.release()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _read(self) -> Iterator[WatchEvent]:
        pending: list[bytes] = []  # the start of a line, which may run to megabytes
        try:
            while data := self._receive():
                *lines, rest = data.split(b"\n")
                if lines and pending:
                    lines[0] = b"".join([*pending, lines[0]])
                    pending.clear()
                if rest:
                    pending.append(rest)
                for line in lines:
                    if self._closed:
                        return
                    if self._stop.is_set() and not self._closed:  # close() sets it too
                        raise Stopped("the watch was stopped")
                    if line and not line.isspace() and (event := self._event(line)) is not None:
                        yield event
            if not self._closed and (last := b"".join(pending).strip()):
                if not last.endswith(b"}"):
                    raise ConnectionFailed(f"the watch of {self._kind} ended within an event")
                if (event := self._event(last)) is not None:
                    yield event
        finally:
            self.close()

    def _receive(self) -> bytes:
        with self._reading:
            try:
                return b"" if self._closed else self._reply.read_chunk()
            except Stopped:
                if self._closed:
                    return b""
                raise

    def _event(self, line: bytes) -> WatchEvent | None:
        change, record = self._decode(line)
        if record.kind is self._kind and (
            record.name if change in _CHANGES else change == "BOOKMARK"
        ):
            return tuple.__new__(WatchEvent, (change, view(record)))  # skips a Python call
        if change == "ERROR":
            raise from_status(500, encode(view(record)))
        log.warning("skipped a %s event for %s in a watch of %s", change, record.kind, self._kind)
        return None
