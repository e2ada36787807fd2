"""One HTTP exchange at a time over pooled connections, with no retries and no redirects.

This is where urllib3's exceptions become ours.
"""

import http.client
import ssl
import threading
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from typing import Any, NoReturn
from urllib.parse import unquote, urlsplit

import urllib3
from urllib3.exceptions import ClosedPoolError, HTTPError, NewConnectionError

from ..machinery.errors import Stopped
from ..machinery.stop import Stop
from .credentials import Proof
from .endpoint import Endpoint
from .errors import CertificateError, ConnectionFailed, DeadlineExceeded
from .sockets import SOCKET_OPTIONS, Exchange, current_exchange, interruptible
from .tls import tls_context

_IDLE_CONNECTIONS = 64  # more are opened on demand, and closed after use
_NETWORK_ERRORS = (HTTPError, OSError, http.client.HTTPException)


class Connections:
    """The pool for one endpoint. It starts afresh when the certificates change."""

    def __init__(self, endpoint: Endpoint) -> None:
        self.endpoint = endpoint
        # Plain HTTP through an HTTP proxy is the one case that names the host in the request line.
        forwarded = endpoint.origin.startswith("http:") and (endpoint.proxy or "")[:4] == "http"
        self._prefix = endpoint.url if forwarded else endpoint.prefix
        self._lock = threading.Lock()  # guards the two fields below
        self._pool: urllib3.HTTPConnectionPool | None = None
        self._built_with: tuple[bytes | None, bytes | None] | None = None

    def open(
        self,
        method: str,
        target: str,
        body: bytes | None,
        headers: Mapping[str, str],
        proof: Proof,
        stop: Stop,
        deadline: float,
        before_send: Callable[[], None] | None = None,
    ) -> "Reply":
        """Send a request and return once the headers are in. The caller reads or closes it."""
        exchange = Exchange(deadline, before_send)
        with ExitStack() as cleanup:
            cleanup.enter_context(stop.on_set(exchange.interrupt))
            token = current_exchange.set(exchange)
            try:
                response = self._send(method, self._prefix + target or "/", body, headers, proof)
            except _NETWORK_ERRORS as error:
                self.fail(error, exchange, stop)
            finally:
                current_exchange.reset(token)
            return Reply(self, response, exchange, stop, cleanup.pop_all())

    def close(self) -> None:
        """Close the idle connections now, and the busy ones when their requests end."""
        with self._lock:
            pool, self._pool = self._pool, None
        if pool is not None:
            pool.close()

    def fail(self, error: BaseException, exchange: Exchange, stop: Stop) -> NoReturn:
        if stop.is_set():
            raise Stopped("the request was stopped") from None
        cause = _root(error)
        server = self.endpoint.origin + (" (through a proxy)" if self.endpoint.proxy else "")
        if isinstance(cause, ssl.SSLCertVerificationError):
            raise CertificateError(
                f"cannot verify the certificate of {server}: "
                f"{str(getattr(cause, 'verify_message', cause)).rstrip('.')}. Check that "
                "certificate-authority and tls-server-name are those of this cluster."
            ) from error
        if isinstance(cause, ssl.SSLError) and _is_refusal(cause):
            raise CertificateError(
                f"{server} refused the client certificate ({cause.reason}). "
                "Check that it is current and was issued by this cluster."
            ) from error
        cure = "" if exchange.sent else ". Check the address, and that the server is running."
        if isinstance(cause, TimeoutError | urllib3.exceptions.TimeoutError) and not isinstance(
            cause, NewConnectionError
        ):
            self.close()  # whatever silenced this connection has likely silenced the idle ones
            message = f"no answer from {server} in time{cure}"
            raise DeadlineExceeded(message, sent=exchange.sent) from error
        why = getattr(cause, "strerror", None) or str(cause) or type(cause).__name__
        if isinstance(cause, http.client.IncompleteRead):
            why = "the answer was cut short"
        what = "lost the connection to" if exchange.sent else "cannot connect to"
        raise ConnectionFailed(f"{what} {server}: {why}{cure}", sent=exchange.sent) from error

    def _send(
        self, method: str, target: str, body: bytes | None, headers: Mapping[str, str], proof: Proof
    ) -> urllib3.BaseHTTPResponse:
        while True:
            try:
                return self._pool_for(proof).urlopen(
                    method,
                    target,
                    body,
                    headers,
                    retries=False,
                    redirect=False,
                    assert_same_host=False,
                    preload_content=False,
                )
            except ClosedPoolError:
                continue  # another thread replaced the pool, and nothing was sent

    def _pool_for(self, proof: Proof) -> urllib3.HTTPConnectionPool:
        with self._lock:
            if self._pool is None or self._built_with != (proof.certificate, proof.ca):
                old, self._pool = self._pool, _new_pool(self.endpoint, proof)
                self._built_with = (proof.certificate, proof.ca)
                if old is not None:
                    old.close()
            return self._pool


class Reply:
    """An answer whose body has not been read."""

    def __init__(
        self,
        connections: Connections,
        response: urllib3.BaseHTTPResponse,
        exchange: Exchange,
        stop: Stop,
        cleanup: ExitStack,
    ) -> None:
        self.status, self.reason, self.headers = response.status, response.reason, response.headers
        self._connections, self._response, self._exchange = connections, response, exchange
        self._stop, self._cleanup = stop, cleanup
        self._plain_chunks = False

    def read(self) -> bytes:
        """Return the whole body, decompressed, and close."""
        try:
            body = self._response.read()
        except _NETWORK_ERRORS as error:
            self._connections.fail(error, self._exchange, self._stop)
        finally:
            self.close()
        if "Content-Length" not in self.headers and "Transfer-Encoding" not in self.headers:
            self._check_the_end()
        return body

    def stream(self, *, deadline: float, patience: float) -> None:
        """Replace the request's deadline with limits that suit a long answer."""
        self._exchange.deadline, self._exchange.patience = deadline, patience
        chunked = self.headers.get("Transfer-Encoding", "").lower() == "chunked"
        self._plain_chunks = chunked and "Content-Encoding" not in self.headers

    def read_some(self, limit: int = 1 << 20) -> bytes:
        """Return what has arrived, waiting for at least a byte; `b""` at the end."""
        try:
            data = self._response.read1(limit)
        except _NETWORK_ERRORS as error:
            self._connections.fail(error, self._exchange, self._stop)
        if not data:
            self._check_the_end()
        return data

    def read_chunk(self) -> bytes:
        """As `read_some`, for a caller that takes any amount and uses no other way to read.

        The API server sends each watch event as one HTTP chunk. Reading that straight off the
        socket spares every event some twenty calls through urllib3 and http.client.
        """
        file = self._exchange.file
        if file is None or not self._plain_chunks:
            return self.read_some()
        try:
            size = int(file.readline(1024).partition(b";")[0], 16)
            data = file.read(size) if size > 0 else b""
            if size and (len(data) != size or file.read(2) != b"\r\n"):
                raise ValueError
        except ValueError:
            self._connections.fail(http.client.IncompleteRead(b""), self._exchange, self._stop)
        except OSError as error:
            self._connections.fail(error, self._exchange, self._stop)
        return data

    def close(self) -> None:
        self._cleanup.close()
        if self._response.connection is not None:  # not read to its end, so of no use to others
            self._response.close()
            self._response.release_conn()

    def _check_the_end(self) -> None:
        if self._stop.is_set():  # an interrupted socket reads as one that has ended
            raise Stopped("the request was stopped")


def _new_pool(endpoint: Endpoint, proof: Proof) -> urllib3.HTTPConnectionPool:
    options: dict[str, Any] = {"maxsize": _IDLE_CONNECTIONS, "socket_options": SOCKET_OPTIONS}
    if endpoint.origin.startswith("https:"):
        context = tls_context(proof, verify=endpoint.verify)
        options |= {
            "ssl_context": context,
            "cert_reqs": context.verify_mode,
            "server_hostname": endpoint.server_name,
        }
    manager: urllib3.PoolManager
    if endpoint.proxy is None:
        manager = urllib3.PoolManager(**options)
    elif endpoint.proxy.startswith("socks"):
        from urllib3.contrib.socks import SOCKSProxyManager

        # Go has the proxy resolve the name, which urllib3 spells socks5h.
        manager = SOCKSProxyManager(endpoint.proxy.replace("socks5:", "socks5h:", 1), **options)
    else:
        login = unquote(urlsplit(endpoint.proxy).netloc.rpartition("@")[0])
        manager = urllib3.ProxyManager(
            endpoint.proxy,
            proxy_headers=urllib3.make_headers(proxy_basic_auth=login or None),
            proxy_ssl_context=(
                tls_context(Proof(ca=proof.ca), verify=endpoint.verify, trust_system=True)
                if endpoint.proxy.startswith("https:")
                else None
            ),
            **options,
        )
    pool = manager.connection_from_url(endpoint.origin)
    pool.ConnectionCls = interruptible(pool.ConnectionCls)
    return pool


def _root(error: BaseException) -> BaseException:
    """The failure that urllib3 wrapped."""
    while isinstance(error, HTTPError):
        inner = [arg for arg in error.args if isinstance(arg, BaseException)]
        if (cause := inner[-1] if inner else error.__cause__) is None:
            break
        error = cause
    return error


def _is_refusal(error: ssl.SSLError) -> bool:
    reason = getattr(error, "reason", None) or ""
    return "ALERT" in reason and ("CERTIFICATE" in reason or "UNKNOWN_CA" in reason)
