"""Accepts TLS connections, and gives each a thread on which cheroot speaks HTTP.

cheroot's own loop is not used. It shakes hands on the accepting thread, where one silent client
stops all others, and its fixed pool would fill up with watches. Here no client waits for another:

- A connection that is being served is counted by the handler's limits.
- Any other (shaking hands, idle, sending or receiving slowly) is waiting. When too many are, the
  one that has waited longest is closed, so a newcomer always gets in.
"""

import contextlib
import logging
import selectors
import socket
import ssl
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any, cast

from cheroot.server import Gateway, HTTPConnection, HTTPServer
from cryptography import x509

from ....machinery import KubeloopError, Stop
from .exchange import Exchange, Request
from .options import ApiServerOptions

log = logging.getLogger("kubeloop.carvel.apiserver")

_HANDSHAKE_TIMEOUT = 10.0
_SILENCE_TIMEOUT = 120.0  # the aggregator drops an idle connection after 90 s, and should be first
_LINGER = 5.0
_GRACE = 3.0  # for the requests in flight at a stop


class _Server(HTTPServer):
    """Holds the settings that cheroot's connections consult."""

    max_request_header_size = 1024 * 1024
    can_add_keepalive_connection = True

    def error_log(self, msg: Any = "", level: int = logging.INFO, traceback: bool = False) -> None:
        # Below ERROR, it is about a client that broke off.
        log.log(level if level >= logging.ERROR else logging.DEBUG, "%s", msg, exc_info=traceback)


class _Gateway(Gateway):
    def respond(self) -> None:
        self.req.conn.owner.answer(self.req)


class _Http(HTTPConnection):
    RequestHandlerClass = Request
    owner: "_Connection"


class Listener:
    def __init__(self, options: ApiServerOptions, respond: Callable[[Exchange], None]) -> None:
        self._options, self.respond = options, respond
        self.http = _Server((options.bind_address, options.port), _Gateway, server_name="kubeloop")
        vars(logging)["statistics"].pop(f"Cheroot HTTPServer {id(self.http)}", None)  # a leak
        self.stopping = Stop()
        self._lock = threading.Lock()  # guards all below, and the selector's registrations
        self._open: set[_Connection] = set()
        self._waiting: dict[_Connection, None] = {}  # the longest first
        self._ended: list[_Connection] = []  # whose threads have yet to be joined

    def connections(self) -> int:
        with self._lock:
            return len(self._open)

    @contextlib.contextmanager
    def serving(self, tls: Callable[[], ssl.SSLContext]) -> Iterator[None]:
        """Serve within the block. Afterwards no thread or socket is left."""
        self.tls = tls
        wake, waker = socket.socketpair()
        with wake, waker, selectors.DefaultSelector() as self._selector, self._bind() as entrance:
            for sock in (wake, entrance):
                self._selector.register(sock, selectors.EVENT_READ)
            thread = threading.Thread(
                target=self._listen, args=(entrance,), name="kubeloop-package-api-listener"
            )
            thread.daemon = True
            thread.start()
            try:
                yield
            finally:
                self.stopping.set()
                waker.close()
                thread.join()
                entrance.close()
                self._drain()

    @contextlib.contextmanager
    def being_served(self, connection: "_Connection") -> Iterator[None]:
        with self._lock:
            self._waiting.pop(connection, None)
        try:
            yield
        finally:
            self.now_waiting(connection)

    def now_waiting(self, connection: "_Connection") -> None:
        with self._lock:
            self._waiting.pop(connection, None)
            self._waiting[connection] = None
            if len(self._waiting) <= self._options.max_waiting_connections:
                return
            longest = next(iter(self._waiting))
            del self._waiting[longest]
        longest.stop.set()

    @contextlib.contextmanager
    def until_readable(self, sock: socket.socket, stop: Stop) -> Iterator[None]:
        with self._lock:
            self._selector.register(sock, selectors.EVENT_READ, stop)
        try:
            yield
        finally:
            self._forget(sock)

    def ended(self, connection: "_Connection") -> None:
        with self._lock:
            self._waiting.pop(connection, None)
            self._open.discard(connection)
            self._ended.append(connection)

    def _bind(self) -> socket.socket:
        host, port = self._options.bind_address, self._options.port
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        # Go's "all addresses" covers IPv6, which is all that some clusters have.
        both = host in ("", "0.0.0.0", "::") and socket.has_dualstack_ipv6()
        try:
            entrance = socket.create_server(
                ("::" if both else host, port),
                family=socket.AF_INET6 if both else family,
                backlog=socket.SOMAXCONN,
                dualstack_ipv6=both,
            )
        except OSError as error:
            raise KubeloopError(
                f"the package API cannot listen on {host}:{port}: {error.strerror}. "
                "Set KAPPCTRL_API_PORT to a free port, and --api-bind-address to a local address."
            ) from error
        entrance.setblocking(False)
        return entrance

    def _listen(self, entrance: socket.socket) -> None:
        while not self.stopping.is_set():
            for key, _ in self._selector.select():
                if key.fileobj is entrance:
                    self._accept(entrance)
                elif key.data is not None:
                    self._forget(cast(socket.socket, key.fileobj))
                    key.data.set()
            self._join_ended()

    def _forget(self, sock: socket.socket) -> None:
        with self._lock, contextlib.suppress(KeyError, ValueError):
            self._selector.unregister(sock)

    def _accept(self, entrance: socket.socket) -> None:
        connection = None
        try:
            connection = _Connection(self, entrance.accept()[0])
            with self._lock:
                self._open.add(connection)
            self.now_waiting(connection)
            connection.thread.start()
        except (BlockingIOError, ConnectionError):
            pass  # the client did not wait
        except (OSError, RuntimeError) as error:  # out of file descriptors or threads
            if connection is not None:
                connection.discard()
            log.error("the package API cannot accept a connection: %s", error)
            self.stopping.wait(0.5)

    def _join_ended(self) -> None:
        with self._lock:
            ended, self._ended = self._ended, []
        for connection in ended:
            connection.join()

    def _drain(self) -> None:
        with self._lock:
            connections = list(self._open)
        for connection in connections:
            if not connection.answering.is_set():
                connection.stop.set()
        deadline = time.monotonic() + _GRACE
        for connection in connections:
            connection.join(max(deadline - time.monotonic(), 0))
            connection.stop.set()
        for connection in connections:
            connection.join()
        self._join_ended()


class _Connection:
    def __init__(self, listener: Listener, sock: socket.socket) -> None:
        self._listener, self._socket = listener, sock
        self.stop = Stop()
        self.chain: Sequence[x509.Certificate] = ()
        self.answering = threading.Event()
        self.thread = threading.Thread(
            target=self._run, name="kubeloop-package-api-connection", daemon=True
        )

    def being_served(self) -> contextlib.AbstractContextManager[None]:
        return self._listener.being_served(self)

    @contextlib.contextmanager
    def while_client_listens(self) -> Iterator[Stop]:
        stop, listener = self.stop.child(), self._listener
        # A client that is watching has nothing more to say but goodbye.
        with listener.stopping.on_set(stop.set), listener.until_readable(self._socket, stop):
            yield stop

    def answer(self, request: Any) -> None:
        self.answering.set()
        self._listener.now_waiting(self)
        exchange = Exchange(request, self)
        self._listener.respond(exchange)
        if exchange.body_unread and not request.chunked_write:
            self._linger()

    def join(self, timeout: float | None = None) -> None:
        if self.thread.ident is not None:
            self.thread.join(timeout)

    def discard(self) -> None:
        self._socket.close()
        self._listener.ended(self)

    def _run(self) -> None:
        try:
            self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self._socket.settimeout(_HANDSHAKE_TIMEOUT)
            self._socket = sock = self._listener.tls().wrap_socket(
                self._socket, server_side=True, do_handshake_on_connect=False
            )
            with self.stop.on_set(self._interrupt):
                sock.do_handshake()
                self.chain = _verified_chain(sock)
                self._converse()
        except (OSError, ValueError) as error:
            log.debug("a connection to the package API failed: %s", error)
        finally:
            self.discard()

    def _converse(self) -> None:
        self._socket.settimeout(_SILENCE_TIMEOUT)
        http: Any = _Http(self._listener.http, self._socket)
        http.owner = self
        try:
            while not self._listener.stopping.is_set() and http.communicate():
                self.answering.clear()
        finally:
            for file in (http.rfile, http.wfile):  # each keeps the socket open
                file.raw.close()

    def _interrupt(self) -> None:
        # Not SSLSocket's own shutdown, after which it would read and write without TLS.
        with contextlib.suppress(OSError):
            socket.socket.shutdown(self._socket, socket.SHUT_RDWR)

    def _linger(self) -> None:
        """Let the client finish sending. Closing on unread data would destroy the answer."""
        self.answering.clear()
        deadline = time.monotonic() + _LINGER
        with contextlib.suppress(OSError):
            while (left := deadline - time.monotonic()) > 0:
                self._socket.settimeout(left)
                if not self._socket.recv(65536):
                    return


def _verified_chain(sock: ssl.SSLSocket) -> list[x509.Certificate]:
    """From the client's certificate up, or nothing if it showed none."""
    if sock.getpeercert(binary_form=True) is None:
        return []
    if hasattr(sock, "get_verified_chain"):
        return [x509.load_der_x509_certificate(der) for der in sock.get_verified_chain()]
    chain = cast(Any, sock)._sslobj.get_verified_chain() or ()  # public from Python 3.13
    return [x509.load_pem_x509_certificate(each.public_bytes().encode()) for each in chain]
