"""A small HTTP server for metrics, probes and the debug page.

It is the standard library's, changed so that it neither polls nor outlives `close`.
"""

import contextlib
import errno
import logging
import re
import selectors
import socket
import time
from collections.abc import Callable, Mapping
from email.message import Message
from http.server import BaseHTTPRequestHandler
from typing import Any, NamedTuple
from urllib.parse import parse_qs, unquote, urlsplit

from ..client import ConfigError
from ..machinery.errors import KubeloopError
from ..machinery.stop import Stop
from ..machinery.threads import Task

log = logging.getLogger("kubeloop.manager")

_MAX_CONNECTIONS = 64
_HOST = re.compile(r"[\w.-]*|\[[\w:.%]+\]", re.ASCII)


class HttpRequest(NamedTuple):
    path: str
    query: Mapping[str, list[str]]
    headers: Message
    stop: Stop  # set when the server closes


class HttpResponse(NamedTuple):
    status: int
    body: bytes | str
    content_type: str = "text/plain; charset=utf-8"
    headers: Mapping[str, str] = {}


Route = Callable[[HttpRequest], HttpResponse | None]
"""Answers a GET, or returns None if the path is not its own."""


class Address(NamedTuple):
    host: str
    port: int

    @classmethod
    def parse(cls, text: str, what: str, default_host: str) -> "Address":
        host, colon, port = str(text).rpartition(":")
        if not (colon and _HOST.fullmatch(host) and port.isdecimal()) or int(port) > 65535:
            raise ConfigError(f"the {what} address {text!r} must be host:port or :port, like :8080")
        return cls(host.strip("[]") or default_host, int(port))

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


class HttpServer:
    """Serves from construction until `close`. A host of "" is every address, IPv4 and IPv6."""

    def __init__(self, address: Address, what: str, routes: list[Route]) -> None:
        self.routes, self.stop = routes, Stop()
        self._listener = _listen(address, what)
        self.address = Address(*self._listener.getsockname()[:2])
        self._connections: list[Task] = []  # only the accepting thread changes it
        self.task = Task(f"http-{self.address.port}", self._accept)

    def close(self) -> None:
        self.stop.set()
        self.task.join()
        deadline = time.monotonic() + 1.0  # a user's health check may be stuck
        for task in self._connections:
            task.join(deadline - time.monotonic())

    def _accept(self) -> None:
        bell, clapper = socket.socketpair()
        with self._listener, bell, clapper, selectors.DefaultSelector() as selector:
            selector.register(self._listener, selectors.EVENT_READ)
            selector.register(bell, selectors.EVENT_READ)
            with self.stop.on_set(lambda: clapper.send(b"!")):
                while selector.select() and not self.stop.is_set():
                    try:
                        self._hand_over(*self._listener.accept())
                    except (BlockingIOError, ConnectionError):
                        continue  # the client left first
                    except OSError as error:  # out of descriptors, say
                        log.warning("cannot accept a connection on %s: %s", self.address, error)
                        self.stop.wait(1.0)

    def _hand_over(self, connection: socket.socket, peer: Any) -> None:
        def hang_up() -> None:
            with contextlib.suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

        def serve() -> None:
            with connection, self.stop.on_set(hang_up), contextlib.suppress(OSError):
                _Handler(connection, peer, self)  # type: ignore[arg-type]

        self._connections = list(filter(Task.is_alive, self._connections))
        if len(self._connections) < _MAX_CONNECTIONS:
            self._connections.append(Task("http-request", serve))
        else:
            connection.close()


def _listen(address: Address, what: str) -> socket.socket:
    both = address.host == "" and socket.has_dualstack_ipv6()
    family = socket.AF_INET6 if both or ":" in address.host else socket.AF_INET
    try:
        listener = socket.create_server(address, family=family, dualstack_ipv6=both)
    except OSError as error:
        why = "the port is in use" if error.errno == errno.EADDRINUSE else error.strerror
        raise KubeloopError(
            f"cannot serve {what} on {address}: {why}. Choose another address, or free this one."
        ) from error
    listener.setblocking(False)
    return listener


class _Handler(BaseHTTPRequestHandler):
    server: HttpServer  # type: ignore[assignment]
    timeout = 10

    def do_GET(self) -> None:
        response = self._answer()
        body = response.body
        body = body.encode(errors="replace") if isinstance(body, str) else body
        self.send_response(response.status)
        headers = {
            "Content-Type": response.content_type,
            "Content-Length": str(len(body)),
            "X-Content-Type-Options": "nosniff",
            **response.headers,
        }
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    do_HEAD = do_GET

    def _answer(self) -> HttpResponse:
        try:
            url = urlsplit(self.path)
            query = parse_qs(url.query, keep_blank_values=True)
            request = HttpRequest(unquote(url.path), query, self.headers, self.server.stop)
            for route in self.server.routes:
                if (response := route(request)) is not None:
                    return response
        except Exception:
            log.exception("cannot serve %r", self.path)
            return HttpResponse(500, "internal error; see the log\n")
        return HttpResponse(404, "not found\n")

    def log_message(self, format: str, *args: Any) -> None:
        pass  # a line for every probe would drown the log
