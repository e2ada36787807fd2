"""One connection through a FaultProxy: two non-blocking sockets and the bytes between them.

Nothing here locks. The proxy calls it with its own lock held.
"""

import contextlib
import enum
import errno
import selectors
import socket
import struct
import time
from collections import deque
from typing import Any

_CHUNK = 256 << 10
# Far above what loopback carries in a usual delay, so that a delay is no throughput limit.
# Beyond it the sender has to wait.
_MAX_HELD = 64 << 20
# Bytes that are due and yet unsent have a slow reader, whose sender should feel that.
_MAX_HELD_UNDELAYED = 1 << 20


class _End(enum.Enum):
    CLOSED = enum.auto()
    RESET = enum.auto()


class _Flow:
    """One direction. The source's end queues behind its data, and is delayed like it."""

    def __init__(self, source: socket.socket, sink: socket.socket) -> None:
        self.source, self.sink = source, sink
        self.delay = 0.0
        self.held: deque[tuple[float, memoryview | _End]] = deque()  # with the time of arrival
        self.size = 0  # of the data in `held`
        self.ended = False  # the source has no more to give

    @property
    def due(self) -> float | None:
        return self.held[0][0] + self.delay if self.held else None

    @property
    def wants_to_read(self) -> bool:
        return not self.ended and self.size < (_MAX_HELD if self.delay else _MAX_HELD_UNDELAYED)

    def read(self) -> None:
        item: memoryview | _End
        try:
            data = self.source.recv(_CHUNK)
            item = memoryview(data) if data else _End.CLOSED
            self.size += len(data)
        except BlockingIOError:
            return
        except OSError:
            item = _End.RESET
        self.ended = isinstance(item, _End)
        self.held.append((time.monotonic(), item))

    def write(self) -> bool:
        """Deliver what is due. False if it is time to pass on a reset."""
        while (due := self.due) is not None and due <= time.monotonic():
            arrival, item = self.held[0]
            if item is _End.RESET:
                return False
            try:
                if item is _End.CLOSED:
                    self.sink.shutdown(socket.SHUT_WR)
                else:
                    sent = self.sink.send(item)
                    self.size -= sent
                    if sent < len(item):
                        self.held[0] = (arrival, item[sent:])
                        break
                self.held.popleft()
            except BlockingIOError:
                break
            except OSError:
                # The sink is gone, but its last words may still be on their way back.
                self.discard()
                self.ended = True
        return True

    def discard(self) -> None:
        self.held.clear()
        self.size = 0


class Relay:
    def __init__(self, client: socket.socket, selector: selectors.BaseSelector, family: int):
        self._selector = selector
        self._client, self._server = client, socket.socket(family)
        self._events = {self._client: 0, self._server: 0}  # as registered with the selector
        self._up = _Flow(self._client, self._server)
        self._down = _Flow(self._server, self._client)
        self._connecting = False
        self._silent = False
        self.closed = False
        for sock in self._events:
            sock.setblocking(False)
            with contextlib.suppress(OSError):  # macOS refuses it once the peer has reset
                sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    def connect(self, address: Any) -> None:
        self._connecting = True
        if self._server.connect_ex(address) not in (0, errno.EINPROGRESS):
            self.reset()

    def swallow(self) -> None:
        """In place of `connect`: keep the client waiting, and never tell the server."""
        self._down.ended = True
        self.silence()

    def delay(self, seconds: float) -> None:
        self._down.delay = seconds

    def silence(self) -> None:
        self._silent = True

    def reset(self) -> None:
        for sock in self._events:
            with contextlib.suppress(OSError):  # closing with no time to linger sends RST
                sock.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        self._close()

    def on_ready(self, sock: object, events: int) -> None:
        if self.closed:
            return
        if self._connecting and sock is self._server:
            self._connecting = False
            if self._server.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR):
                self._down.ended = True
                self._down.held.append((time.monotonic(), _End.RESET))
        elif events & selectors.EVENT_READ:
            (self._up if sock is self._client else self._down).read()

    def advance(self) -> float | None:
        """Deliver what is due and choose what to wait for. Returns when more falls due."""
        if self.closed:
            return None
        flows = [self._down] if self._connecting else [self._up, self._down]
        if self._silent:
            self._up.discard()
            self._down.discard()
            finished = self._up.ended  # only a client that gives up ends it
        elif all(flow.write() for flow in flows):
            finished = all(flow.ended and not flow.held for flow in (self._up, self._down))
        else:
            self.reset()
            return None
        if finished:
            self._close()
            return None

        wanted = {self._client: 0, self._server: 0}
        later = []
        for flow in (self._up, self._down):
            if flow.wants_to_read:
                wanted[flow.source] |= selectors.EVENT_READ
            if (due := flow.due) is not None and due > time.monotonic():
                later.append(due)
            elif due is not None:
                wanted[flow.sink] |= selectors.EVENT_WRITE
        if self._connecting:
            wanted[self._server] = selectors.EVENT_WRITE
        for sock, events in wanted.items():
            self._wait_for(sock, events)
        return min(later, default=None)

    def _wait_for(self, sock: socket.socket, events: int) -> None:
        if events != self._events[sock]:
            if self._events[sock]:
                self._selector.unregister(sock)
            if events:
                self._selector.register(sock, events, self)
            self._events[sock] = events

    def _close(self) -> None:
        self.closed = True
        for sock in self._events:
            self._wait_for(sock, 0)
            sock.close()
