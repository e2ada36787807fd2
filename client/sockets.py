"""Gives urllib3's connections a total deadline, and lets another thread interrupt them.

urllib3 has only a timeout for each read, which a trickle of bytes never trips, and no way to wake
a blocked call. Name resolution, and the handshake with a SOCKS proxy, cannot be interrupted.
"""

import contextlib
import errno
import functools
import http.client
import io
import math
import os
import selectors
import socket
import ssl
import threading
import time
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

from urllib3.connection import HTTPConnection

CONNECT_TIMEOUT = 10.0

# The kernel gives up on a peer that has vanished after 45 s, as Go's HTTP/2 pings do.
SOCKET_OPTIONS: list[tuple[int, int, int | bytes]] = [
    (socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1),
    *(
        (socket.IPPROTO_TCP, getattr(socket, name), value)
        for name, value in [
            ("TCP_NODELAY", 1),
            ("TCP_KEEPIDLE", 30),
            ("TCP_KEEPALIVE", 30),  # macOS's name for it
            ("TCP_KEEPINTVL", 5),
            ("TCP_KEEPCNT", 3),
        ]
        if hasattr(socket, name)
    ),
]


class Exchange:
    """One request's hold on a socket, from connecting to the last byte of the answer."""

    def __init__(self, deadline: float, before_send: Callable[[], None] | None) -> None:
        self.deadline = deadline
        self.patience = math.inf  # the longest silence allowed
        self.before_send = before_send
        self.sent = False
        self.file: io.BufferedReader | None = None  # the answer, where http.client has left off
        self._lock = threading.RLock()  # guards the two fields below
        self._socket: socket.socket | None = None
        self._interrupted = False

    def time_left(self) -> float:
        left = min(self.deadline - time.monotonic(), self.patience)
        if left <= 0:
            raise TimeoutError
        return left

    def hold(self, sock: Any) -> None:
        sock = getattr(sock, "socket", sock)  # TLS within TLS, to an HTTPS proxy, is no socket
        with self._lock:
            self._socket = sock
            if self._interrupted:
                raise ConnectionAbortedError

    def let_go(self) -> None:
        """From here on the socket may belong to another request."""
        with self._lock:
            self._socket = None

    def interrupt(self) -> None:
        with self._lock, contextlib.suppress(OSError):
            self._interrupted = True
            if self._socket is not None:
                # SSLSocket's own shutdown would pull its state from under the blocked reader.
                socket.socket.shutdown(self._socket, socket.SHUT_RDWR)


current_exchange: ContextVar[Exchange] = ContextVar("kubeloop.exchange")


class _Reader(io.RawIOBase):
    """What http.client reads an answer from."""

    def __init__(self, sock: socket.socket, exchange: Exchange) -> None:
        self._socket, self._exchange, self._timeout = sock, exchange, 0.0
        self._file = sock.makefile("rb", buffering=0)  # keeps the socket open as long as this is

    def makefile(self, mode: str) -> io.BufferedReader:
        file = self._exchange.file = io.BufferedReader(self, 32 * 1024)
        return file

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        exchange = self._exchange
        # On a watch the timeout stays the same, and setting it is a system call.
        if (
            self._timeout != exchange.patience
            or exchange.deadline - time.monotonic() < self._timeout
        ):
            self._timeout = exchange.time_left()
            self._socket.settimeout(self._timeout)
        if isinstance(self._socket, ssl.SSLSocket):
            return self._socket.read(len(buffer), buffer)  # type: ignore[return-value]
        return self._socket.recv_into(buffer)

    def close(self) -> None:
        if self._exchange.sent:  # before that, this was a proxy's answer to CONNECT
            self._exchange.let_go()
        self._exchange.file = None  # which refers back to this
        self._file.close()
        super().close()


class _Response(http.client.HTTPResponse):
    def __init__(self, sock: socket.socket, *args: Any, **kwargs: Any) -> None:
        super().__init__(_Reader(sock, current_exchange.get()), *args, **kwargs)  # type: ignore[arg-type]


class _Interruptible(HTTPConnection):
    response_class = _Response
    _handle: socket.socket | None = None
    _unsent: list[bytes] | None = None

    def connect(self) -> None:
        try:
            super().connect()
        finally:
            current_exchange.get().let_go()
            if self._handle is not None:
                self._handle.close()
                self._handle = None

    def _new_conn(self) -> socket.socket:
        exchange = current_exchange.get()
        self.timeout = min(exchange.time_left(), CONNECT_TIMEOUT)
        through_socks = hasattr(self, "_socks_options")
        sock = super()._new_conn() if through_socks else self._dial(exchange, self.timeout)
        # The TLS handshake takes the descriptor away from `sock`, so hold it by a duplicate.
        self._handle = socket.socket(fileno=os.dup(sock.fileno()))
        sock.settimeout(self.timeout)
        exchange.hold(self._handle)
        return sock

    def _dial(self, exchange: Exchange, timeout: float) -> socket.socket:
        addresses = socket.getaddrinfo(self.host.strip("[]"), self.port, type=socket.SOCK_STREAM)
        failure = OSError(f"{self.host} has no address")
        for family, kind, protocol, _, address in addresses:
            try:
                with contextlib.ExitStack() as on_failure:
                    sock = on_failure.enter_context(socket.socket(family, kind, protocol))
                    on_failure.callback(exchange.let_go)
                    _connect(sock, address, exchange, timeout / len(addresses))
                    on_failure.pop_all()
                    return sock
            except OSError as error:
                failure = error
        raise failure

    def request(self, *args: Any, **kwargs: Any) -> None:
        exchange = current_exchange.get()
        if self.sock is None:
            self.connect()
        exchange.hold(self.sock)
        self.timeout = exchange.time_left()
        # Headers and body leave in one write, which spares both ends a packet and a wake-up.
        parts = self._unsent = []
        try:
            super().request(*args, **kwargs)
        finally:
            self._unsent = None
        if exchange.before_send is not None:
            exchange.before_send()
        exchange.sent = True
        self.send(b"".join(parts))

    def send(self, data: Any) -> None:
        if self._unsent is None:
            super().send(data)
        else:
            self._unsent.append(data)


@functools.cache
def interruptible(connection_class: Any) -> Any:
    """Mix all this into whichever connection class a pool uses."""
    if connection_class is HTTPConnection:
        return _Interruptible
    return type(connection_class.__name__, (_Interruptible, connection_class), {})


def _connect(sock: socket.socket, address: Any, exchange: Exchange, timeout: float) -> None:
    for option in SOCKET_OPTIONS:
        sock.setsockopt(*option)
    sock.setblocking(False)
    code = sock.connect_ex(address)
    exchange.hold(sock)  # only a connect that has begun can be aborted
    if code == errno.EINPROGRESS:
        with selectors.DefaultSelector() as selector:
            selector.register(sock, selectors.EVENT_WRITE)
            if not selector.select(timeout):
                raise TimeoutError
        code = sock.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR)
    if code:
        raise OSError(code, os.strerror(code))
