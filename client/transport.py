"""Gets one request answered: credentials, pacing, retries and fencing. Mirrors client-go's rest.

- A request has one deadline, which covers its retries.
- A request is sent again only when the server said that it did nothing (401, or 429 and 5xx with
  Retry-After), or when it is a GET whose connection broke. A write of unknown fate never is.
- A write is checked against its leadership term just before each send.
"""

import logging
import math
import re
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, cast

import tenacity
from cachetools import LRUCache
from urllib3 import HTTPHeaderDict

from ..machinery.errors import Stopped
from ..machinery.metrics import Family, Histogram, Sample
from ..machinery.stop import Stop, scope_of
from ..machinery.wait import TokenBucket
from .connections import Connections, Reply
from .errors import (
    ApiError,
    CertificateError,
    ConnectionFailed,
    CredentialsError,
    DeadlineExceeded,
    NotLeader,
)
from .settings import Settings

if TYPE_CHECKING:
    from opentelemetry.trace import Tracer

log = logging.getLogger("kubeloop.client")

_MAX_RETRIES = 10
_PAUSES_AFTER_RESET = (0.0, 1.0, 1.0)  # the first is usually just a stale pooled connection
_WARNING = re.compile(r'299 \S+ "((?:[^"\\]|\\.)*)"')

_BUCKETS = (0.005, 0.025, 0.1, 0.25, 0.5, 1.0, 2.0, 4.0, 8.0, 15.0, 30.0, 60.0)
_REQUESTS = Family("rest_client_requests", "counter", "HTTP requests to the API server.")
_RETRIES = Family("rest_client_request_retries", "counter", "Requests that were sent again.")
_DURATION = Family("rest_client_request_duration_seconds", "histogram", "Time to an answer.")
_THROTTLED = Family(
    "rest_client_rate_limiter_duration_seconds", "histogram", "Time held by the rate limit."
)


@dataclass(slots=True)
class Call:
    """One request, across its attempts."""

    method: str
    target: str  # path and query
    stop: Stop
    body: bytes | None = None
    headers: Mapping[str, str] | None = None
    timeout: float | None = None
    streaming: bool = False  # a successful answer's body is left for the caller to read
    deadline: float = math.inf
    attempts: int = 0
    resets: int = 0
    renewed: bool = False  # the credentials have had their one renewal
    pause: float | None = None  # before the next attempt; None if there is to be none

    def wants_retry(self) -> bool:
        return (
            self.pause is not None
            and self.attempts <= _MAX_RETRIES
            and time.monotonic() + self.pause < self.deadline
        )

    def check(self) -> None:
        term = scope_of(self.stop).term
        if term is not None and self.method not in ("GET", "HEAD") and term.lapsed():
            raise NotLeader(
                f"{self.method} {self.target.partition('?')[0]} was not sent: the leadership term "
                "of this work is over, and another replica may be leading"
            )
        if self.stop.is_set():
            raise Stopped("the request was stopped")


class Transport:
    def __init__(
        self,
        settings: Settings,
        *,
        timeout: float,
        limiter: TokenBucket | None,
        user_agent: str,
        on_warning: Callable[[str], None] | None,
        tracer: "Tracer | None",
    ) -> None:
        self.settings, self.timeout, self.tracer = settings, timeout, tracer
        self.user_agent, self.on_warning = user_agent, on_warning
        self.connections = Connections(settings.endpoint)
        self._limiter = limiter
        self._headers = {"User-Agent": user_agent, "Accept": "application/json"}
        if settings.compress:
            self._headers["Accept-Encoding"] = "gzip"
        self._host = settings.endpoint.origin.partition("://")[2]
        self._lock = threading.Lock()  # guards the three fields below
        self._warned: LRUCache[str, bool] = LRUCache(256)
        self._counts: Counter[tuple[Family, str, str]] = Counter()
        self._timings: dict[tuple[Family, str], Histogram] = {}

    def send(self, call: Call) -> tuple[Reply, bytes]:
        """Return the final answer and its body, whatever its status."""
        call.deadline = time.monotonic() + (call.timeout or self.timeout)
        tracer = scope_of(call.stop).tracer or self.tracer
        if tracer is None:
            return self._send(call)
        from .tracing import request_span

        with request_span(tracer, call, self.settings.endpoint) as note_status:
            reply, body = self._send(call)
            note_status(reply.status)
            return reply, body

    def _send(self, call: Call) -> tuple[Reply, bytes]:
        # Nearly every request needs one attempt, and setting tenacity up costs a tenth of one.
        try:
            answer = self._attempt(call)
            if not call.wants_retry():
                return answer
        except ApiError:
            if not call.wants_retry():
                raise
        call.stop.wait(call.pause or 0)
        return tenacity.Retrying(
            retry=lambda state: call.wants_retry(),
            wait=lambda state: call.pause or 0,
            sleep=cast(Any, call.stop.wait),  # the next attempt says why a pause was cut short
        )(self._attempt, call)

    def _attempt(self, call: Call) -> tuple[Reply, bytes]:
        call.pause = None
        call.attempts += 1
        call.check()
        if self._limiter is not None and not call.streaming:
            self._take_turn(call, self._limiter)
        credentials = self.settings.credentials
        proof = credentials.current(call.stop, call.deadline)
        code, began = "<error>", time.monotonic()
        try:
            reply = self.connections.open(
                call.method,
                call.target,
                call.body,
                self._headers_for(call, proof.authorization),
                proof,
                call.stop,
                call.deadline,
                call.check,
            )
            code = str(reply.status)
            body = b"" if call.streaming and reply.status == 200 else reply.read()
        except CertificateError:
            credentials.reject(proof, tls_only=True)  # the files may have been rotated
            if not call.renewed and credentials.current(call.stop, call.deadline) != proof:
                call.pause, call.renewed = 0.0, True
            raise
        except CredentialsError:
            credentials.reject(proof, tls_only=True)  # perhaps read halfway through a rotation
            raise
        except ConnectionFailed as error:
            broke = error.sent and not isinstance(error, DeadlineExceeded)
            if broke and call.method == "GET" and call.resets < len(_PAUSES_AFTER_RESET):
                call.pause = _PAUSES_AFTER_RESET[call.resets]
                call.resets += 1
            raise
        finally:
            self._count(call, code, time.monotonic() - began)

        self._pass_on_warnings(reply)
        if reply.status == 401 and not call.renewed:
            credentials.reject(proof)
            call.pause, call.renewed = 0.0, True
        elif reply.status == 429 or reply.status >= 500:
            asked = reply.headers.get("Retry-After", "")
            call.pause = float(asked) if asked.isdecimal() else None
        return reply, body

    def _headers_for(self, call: Call, authorization: str | None) -> Mapping[str, str]:
        headers = {**self._headers, **(call.headers or {})}
        if authorization is not None:
            headers["Authorization"] = authorization
        if not self.settings.impersonation:
            return headers
        repeatable = HTTPHeaderDict(headers)
        for name, value in self.settings.impersonation:
            repeatable.add(name, value.encode().decode("latin-1"))  # UTF-8 on the wire
        return repeatable

    def _take_turn(self, call: Call, limiter: TokenBucket) -> None:
        delay = limiter.reserve()
        with self._lock:
            self._time(_THROTTLED, call.method, delay)
        if time.monotonic() + delay >= call.deadline:
            limiter.refund()
            raise DeadlineExceeded(
                f"the client's rate limit would hold this request for {delay:.1f}s, which is "
                "past its deadline. Raise qps or timeout.",
                sent=False,
            )
        if delay and call.stop.wait(delay):
            limiter.refund()
            call.check()

    def _pass_on_warnings(self, reply: Reply) -> None:
        for quoted in _WARNING.findall(reply.headers.get("Warning", "")):
            text = re.sub(r"\\(.)", r"\1", quoted.encode("latin-1").decode(errors="replace"))
            if self.on_warning is not None:
                try:
                    self.on_warning(text)
                except Exception:  # the request has been carried out, and its caller must know
                    log.exception("on_warning failed")
                continue
            with self._lock:
                repeated, self._warned[text] = text in self._warned, True
            if not repeated:
                log.warning("the API server warns: %s", text)

    def _count(self, call: Call, code: str, seconds: float) -> None:
        with self._lock:
            self._counts[_REQUESTS, code, call.method] += 1
            if call.attempts > 1:
                self._counts[_RETRIES, code, call.method] += 1
            self._time(_DURATION, call.method, seconds)

    def _time(self, family: Family, method: str, seconds: float) -> None:
        if (family, method) not in self._timings:
            self._timings[family, method] = Histogram(_BUCKETS)
        self._timings[family, method].observe(seconds)

    def samples(self) -> Iterable[Sample]:
        found: list[Sample] = []
        with self._lock:
            for (family, code, method), count in self._counts.items():
                label = "method" if family is _REQUESTS else "verb"
                found.append((family, {"code": code, label: method, "host": self._host}, count))
            for (family, method), timing in self._timings.items():
                found.append((family, {"verb": method, "host": self._host}, timing.copy()))
        return found
