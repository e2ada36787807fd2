"""Keeps tokens, client certificates and CA bundles current.

- Credentials that are configured and cannot be produced are an error, never an anonymous request.
- One thread renews a source while the others wait for it, or go on with a value that is still good.
"""

import logging
import math
import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from ..machinery.errors import Stopped
from ..machinery.stop import Stop
from .errors import CredentialsError, DeadlineExceeded

log = logging.getLogger("kubeloop.client")

# The kubelet replaces a token well over a minute before it expires.
REREAD_FILES_AFTER = 50.0
_RETRY_RENEWAL_AFTER = 2.0


@dataclass(frozen=True, slots=True, repr=False)  # no repr, so no secret in a log
class Proof:
    """What goes on the wire, or the part of it that one source provides."""

    authorization: str | None = None
    certificate: bytes | None = None  # PEM, followed by its key
    ca: bytes | None = None
    parts: tuple["Proof", ...] = field(default=(), compare=False)


class Loaded(NamedTuple):
    proof: Proof
    renew_after: float = math.inf  # in seconds from now, as is the next
    expires_after: float = math.inf  # until then it stands in for a renewal that failed


def expiring(proof: Proof, expiry: float) -> Loaded:
    """Renew a little before the wall-clock time `expiry`, however short the lifetime."""
    left = max(expiry - time.time(), 1.0)
    return Loaded(proof, left - min(left / 10, 60.0), left)


Loader = Callable[[Stop, float], Loaded]
"""Given a Stop and the seconds that it may take. Raises CredentialsError."""


class Source:
    """Caches what a loader produces."""

    def __init__(self, load: Loader) -> None:
        self._load = load
        self._changed = threading.Condition()  # guards all below
        self._proof: Proof | None = None
        self._renew_at = self._expires_at = 0.0
        self._loading = False
        self._failure: CredentialsError | None = None  # of the last load

    def get(self, stop: Stop, deadline: float) -> Proof:
        with self._changed:
            usable_until = self._expires_at if self._loading else self._renew_at
            if self._proof is not None and time.monotonic() < usable_until:
                return self._proof
        with stop.on_set(self._wake), self._changed:
            while self._loading:
                if stop.is_set():
                    raise Stopped("stopped while waiting for credentials")
                if not self._changed.wait(deadline - time.monotonic()):
                    raise DeadlineExceeded("timed out waiting for credentials", sent=False)
                if not self._loading and self._failure is not None:
                    raise CredentialsError(str(self._failure))
            if self._proof is not None and time.monotonic() < self._renew_at:
                return self._proof
            self._loading, self._failure = True, None
        try:
            return self._renew(stop, deadline)
        finally:
            with self._changed:
                self._loading = False
                self._changed.notify_all()

    def reject(self, proof: Proof) -> None:
        """Have the next `get` load again, unless `proof` has been replaced already."""
        with self._changed:
            if self._proof is proof:
                self._renew_at = self._expires_at = 0.0

    def _renew(self, stop: Stop, deadline: float) -> Proof:
        try:
            loaded = self._load(stop, deadline - time.monotonic())
        except CredentialsError as error:
            with self._changed:
                now = time.monotonic()
                if self._proof is None or now >= self._expires_at:
                    self._failure = error
                    raise
                log.warning("keeping the credentials in use: %s", error)
                pause = REREAD_FILES_AFTER if self._expires_at == math.inf else _RETRY_RENEWAL_AFTER
                self._renew_at = min(now + pause, self._expires_at)
                return self._proof
        with self._changed:
            now = time.monotonic()
            self._proof = loaded.proof
            self._renew_at, self._expires_at = now + loaded.renew_after, now + loaded.expires_after
            return loaded.proof

    def _wake(self) -> None:
        with self._changed:
            self._changed.notify_all()


class Credentials:
    """Everything that identifies the two ends of a connection."""

    def __init__(self, sources: Sequence[Source]) -> None:
        self._sources = tuple(sources)

    def current(self, stop: Stop, deadline: float) -> Proof:
        parts = tuple(source.get(stop, deadline) for source in self._sources)
        authorization = certificate = ca = None
        for part in parts:
            authorization = authorization or part.authorization
            certificate = certificate or part.certificate
            ca = ca or part.ca
        return Proof(authorization, certificate, ca, parts)

    def reject(self, proof: Proof, *, tls_only: bool = False) -> None:
        """The server turned `proof` down, or its certificate did not match `proof`'s CA."""
        for source, part in zip(self._sources, proof.parts, strict=True):
            if part.certificate or part.ca or not tls_only:
                source.reject(part)


def fixed(proof: Proof) -> Source:
    return Source(lambda stop, timeout: Loaded(proof))


def reread(read: Callable[[], Proof]) -> Source:
    """A source backed by files that may be replaced. It fails now if it cannot be read now."""
    source = Source(lambda stop, timeout: Loaded(read(), REREAD_FILES_AFTER))
    source.get(Stop(), math.inf)
    return source


def read_file(path: Path, what: str) -> bytes:
    try:
        content = path.read_bytes().removeprefix(b"\xef\xbb\xbf")
    except OSError as error:
        raise CredentialsError(f"cannot read the {what} {path}: {error.strerror}") from error
    if not content.strip():
        raise CredentialsError(f"the {what} {path} is empty")
    return content


def bearer(token: str, origin: str) -> str:
    """The header for `token`. The HTTP library's complaint about a bad one would quote it."""
    token = token.strip()
    if not token or not token.isascii() or not token.isprintable():
        raise CredentialsError(f"the token from {origin} is not one line of ASCII text")
    return f"Bearer {token}"


def token_file(path: Path) -> Source:
    def read() -> Proof:
        return Proof(bearer(read_file(path, "token file").decode(errors="replace"), str(path)))

    return reread(read)


def ca_file(path: Path) -> Source:
    return reread(lambda: Proof(ca=read_file(path, "CA file")))


def key_pair(certificate: Path | bytes, key: Path | bytes) -> Source:
    def read() -> Proof:
        pems = [
            read_file(pem, what) if isinstance(pem, Path) else pem
            for pem, what in ((certificate, "client certificate"), (key, "client key"))
        ]
        return Proof(certificate=b"\n".join(pems))

    return reread(read)
