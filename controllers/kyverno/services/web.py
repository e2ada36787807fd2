"""HTTP requests to anything but the API server, whose credentials this module never has.

- A request has one deadline and one size limit, whatever the peer does, and ends with the
  running reconcile. Only the look-up of a host name cannot be interrupted.
- A redirect to another origin loses the caller's headers, and none leads from HTTPS to HTTP.
- No error shows a header, a body, or the password or query of a URL.
"""

import base64
import contextlib
import functools
import http.client
import ipaddress
import socket
import ssl
import threading
import urllib.error
import urllib.request
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from email.message import Message
from typing import Any, NamedTuple
from urllib.parse import quote, unquote, urljoin, urlsplit

import msgspec

from ....machinery import Stop, Stopped
from ....policy import LookupFailed

_CONNECT_TIMEOUT = 10.0
_MAX_REDIRECTS = 10
_REDIRECTS = (301, 302, 303, 307, 308)
_KEEP_THE_METHOD = (307, 308)


class Unreachable(LookupFailed):
    """No answer came."""


@dataclass(frozen=True, repr=False)
class Call:
    url: str
    method: str = "GET"
    headers: Mapping[str, str] = field(default_factory=dict)  # for this origin alone
    body: bytes | None = None
    content_type: str = "application/json"
    accept: str = "application/json"
    ca_bundle: str = ""  # in place of the system's
    verify: bool = True
    timeout: float = 0.0  # 0 for none
    max_length: int = 0  # 0 for none

    def __str__(self) -> str:
        try:
            url = urlsplit(self.url)
        except ValueError:
            return f"{self.method} of a malformed URL"
        return f"{self.method} {url.scheme}://{url.netloc.rpartition('@')[2]}{url.path}"


class Answer(NamedTuple):
    call: Call  # the last one, after any redirects
    status: int
    headers: Message
    body: bytes  # empty unless it is a success

    def content(self) -> bytes:
        if not 200 <= self.status < 300:
            phrase = http.client.responses.get(self.status, "")
            raise LookupFailed(f"{self.call} was answered with {self.status} {phrase}".rstrip())
        return self.body

    def json(self) -> Any:
        return parse_json(self.content(), f"the answer to {self.call}")


def parse_json(text: bytes, what: str) -> Any:
    try:
        return msgspec.json.decode(text)
    except (ValueError, RecursionError):
        raise LookupFailed(f"{what} is not JSON") from None


def basic(username: str, password: str) -> str:
    return "Basic " + base64.b64encode(f"{username}:{password}".encode()).decode()


def fetch(call: Call) -> Answer:
    """Raises LookupFailed if there is no whole answer, and Stopped."""
    stop = Stop.current()
    with _deadline(stop, call.timeout) as ended:
        try:
            answer = _follow(call, ended)
            if not ended.is_set():  # an interrupted socket reads as one that has ended
                return answer
        except (OSError, http.client.HTTPException) as error:
            if not ended.is_set():
                raise Unreachable(f"{call} failed: {_why(error)}") from None
        except ValueError:  # its message would quote the value
            raise LookupFailed(f"{call} has a malformed URL, header or redirect") from None
    if stop.is_set():
        raise Stopped(f"{call} was stopped")
    raise Unreachable(f"{call} took more than {call.timeout:g}s")


@contextlib.contextmanager
def _deadline(stop: Stop, seconds: float) -> Iterator[Stop]:
    """A socket's own timeout is for each read, and a trickle of bytes never trips it."""
    ended = stop.child()

    def expire() -> None:
        ended.wait(seconds or None)
        ended.set()

    timer = threading.Thread(target=expire, name="kubeloop-call-deadline", daemon=True)
    timer.start()
    try:
        yield ended
    finally:
        ended.set()
        timer.join()


def _follow(call: Call, ended: Stop) -> Answer:
    first = call
    for _ in range(_MAX_REDIRECTS + 1):
        answer = _exchange(call, ended)
        if answer.status not in _REDIRECTS or "Location" not in answer.headers:
            return answer
        url = urljoin(call.url, answer.headers["Location"])
        here, there = urlsplit(call.url), urlsplit(url)
        if here.scheme == "https" and there.scheme != "https":
            raise LookupFailed(f"{call} was redirected away from HTTPS")
        if (here.scheme, here.hostname, here.port) != (there.scheme, there.hostname, there.port):
            call = replace(call, headers={})
        if answer.status not in _KEEP_THE_METHOD:
            call = replace(call, method="GET", body=None)
        call = replace(call, url=url)
    raise LookupFailed(f"{first} was redirected more than {_MAX_REDIRECTS} times")


def _exchange(call: Call, ended: Stop) -> Answer:
    request = _request(call)
    with contextlib.ExitStack() as cleanup:
        # Built from nothing, so that it knows no other scheme and follows no redirect.
        opener = urllib.request.OpenerDirector()
        opener.add_handler(_Handler(call, ended, cleanup))
        if not _is_loopback(urlsplit(call.url).hostname or ""):
            opener.add_handler(urllib.request.ProxyHandler())
        with opener.open(request) as response:
            body = _read(call, response) if 200 <= response.status < 300 else b""
            return Answer(call, response.status, response.headers, body)


def _request(call: Call) -> urllib.request.Request:
    url = urlsplit(call.url)
    if url.scheme not in ("http", "https") or not url.hostname or url.port == 0:
        raise LookupFailed(f"cannot call {call}: a URL begins with http:// or https:// and a host")
    headers = {"User-Agent": "kubeloop", "Accept": call.accept}
    if call.body is not None:
        headers["Content-Type"] = call.content_type
    if url.username is not None:
        headers["Authorization"] = basic(unquote(url.username), unquote(url.password or ""))
    bare = url._replace(netloc=url.netloc.rpartition("@")[2], fragment="").geturl()
    escaped = quote(bare, safe="!$%&'()*+,/:;=?@[]")
    return urllib.request.Request(
        escaped, call.body, headers | {**call.headers}, method=call.method
    )


def _read(call: Call, response: http.client.HTTPResponse) -> bytes:
    body = bytearray()
    while chunk := response.read(64 * 1024):
        body += chunk
        if 0 < call.max_length < len(body):
            raise LookupFailed(f"the answer to {call} is over the limit of {call.max_length} bytes")
    if response.length:
        raise ConnectionError("the answer was cut short")
    return bytes(body)


class _Handler(urllib.request.AbstractHTTPHandler):
    """Opens connections that are shut when `ended` is set."""

    def __init__(self, call: Call, ended: Stop, cleanup: contextlib.ExitStack) -> None:
        super().__init__()
        self._call, self._ended, self._cleanup = call, ended, cleanup

    def http_open(self, request: urllib.request.Request) -> http.client.HTTPResponse:
        return self._open(request, http.client.HTTPConnection)

    def https_open(self, request: urllib.request.Request) -> http.client.HTTPResponse:
        context = _tls(self._call.ca_bundle, self._call.verify)
        return self._open(request, functools.partial(http.client.HTTPSConnection, context=context))

    def _open(self, request: urllib.request.Request, make: Any) -> http.client.HTTPResponse:
        def connection(host: str, **options: Any) -> Any:
            made = make(host, **options)
            made._create_connection = self._dial  # http.client's seam for how to connect
            return made

        return self.do_open(connection, request)

    def _dial(self, address: tuple[str, int], *_: object) -> socket.socket:
        failure = OSError("the host has no address")
        for family, kind, _p, _c, where in socket.getaddrinfo(*address, type=socket.SOCK_STREAM):
            try:
                return self._connect(
                    self._cleanup.enter_context(socket.socket(family, kind)), where
                )
            except OSError as error:
                failure = error
        raise failure

    def _connect(self, sock: socket.socket, address: Any) -> socket.socket:
        def hang_up() -> None:
            with contextlib.suppress(OSError):
                sock.shutdown(socket.SHUT_RDWR)

        self._cleanup.enter_context(self._ended.on_set(hang_up))
        sock.settimeout(_CONNECT_TIMEOUT)
        if not self._ended.is_set():
            sock.connect(address)
        if self._ended.is_set():
            raise ConnectionAbortedError
        sock.settimeout(None)
        return sock.dup()  # TLS takes the descriptor away from the socket that it is given


@functools.lru_cache(maxsize=8)
def _tls(ca_bundle: str, verify: bool) -> ssl.SSLContext:
    # Not create_default_context, which from Python 3.13 rejects CAs that Go accepts.
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    if not verify:
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    elif not ca_bundle:
        context.load_default_certs()
    else:
        try:
            context.load_verify_locations(cadata=ca_bundle)
        except (ssl.SSLError, TypeError):
            raise LookupFailed("caBundle holds no certificate in PEM form") from None
    return context


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _why(error: BaseException) -> str:
    cause = error.reason if isinstance(error, urllib.error.URLError) else error
    if isinstance(cause, ssl.SSLCertVerificationError):
        return f"its certificate cannot be verified ({cause.verify_message.rstrip('.')})"
    if isinstance(cause, ssl.SSLError):
        return f"the TLS handshake failed ({cause.reason})"
    if isinstance(cause, OSError):
        return cause.strerror or str(cause) or type(cause).__name__
    return "the answer is not valid HTTP"  # the error would quote it
