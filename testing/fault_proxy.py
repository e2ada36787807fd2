"""A TCP proxy on loopback that breaks connections on request.

- A fault is in force when the call that asks for it returns.
- Bytes are never reordered or changed. TLS passes through, so the API server's certificate
  stays valid behind the proxy.
- With no fault, an end of file or a reset from either side reaches the other.

A black hole swallows bytes, not packets: the kernel still answers TCP keep-alives, as it does
for a stuck load balancer. One thread moves all bytes, and sleeps when there are none.
"""

import contextlib
import math
import selectors
import socket
import threading
import time
from collections.abc import Collection, Iterator
from typing import Self
from urllib.parse import urlsplit

from ..machinery.errors import KubeloopError
from .processes import LOOPBACK
from .relay import Relay


class FaultProxy:
    """Stands before `upstream`: a port on loopback, or a URL.

    Use it in a `with` block, or call `start()` and `stop()`. A fault strikes every open
    connection, or `only` those that an earlier `connections()` returned.
    """

    def __init__(self, upstream: int | str) -> None:
        self._scheme, self._host, self._upstream_port = _parse(upstream)
        self._port: int | None = None
        # Guards everything below, and the relays. The thread holds it except while it waits.
        self._lock = threading.Lock()
        self._running = False
        self._relays: dict[int, Relay] = {}
        self._accepted = 0
        # What new connections meet.
        self._delay = 0.0
        self._swallowing = False
        self._partitioned = False

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def start(self) -> None:
        """Listen on loopback, and relay connections until `stop`. `with` does both."""
        if self._running:
            raise KubeloopError("The fault proxy is already running. Call stop() first.")
        try:
            found = socket.getaddrinfo(self._host, self._upstream_port, type=socket.SOCK_STREAM)
        except OSError as error:
            raise KubeloopError(f"Cannot resolve the upstream {self._host}: {error}") from error
        # IPv4 first: `localhost` also resolves to ::1, where few test servers listen.
        best = min(found, key=lambda one: one[0] != socket.AF_INET)
        self._family, self._address = best[0], best[4]
        self._listener = socket.create_server((LOOPBACK, 0), backlog=1024)
        self._port = self._listener.getsockname()[1]
        self._bell, self._bell_push = socket.socketpair()
        self._selector = selectors.DefaultSelector()
        for sock in (self._listener, self._bell, self._bell_push):
            sock.setblocking(False)
        self._selector.register(self._listener, selectors.EVENT_READ)
        self._selector.register(self._bell, selectors.EVENT_READ)
        self._running = True
        self._thread = threading.Thread(
            target=self._serve, name=f"fault-proxy-{self._port}", daemon=True
        )
        self._thread.start()

    def stop(self) -> None:
        """Reset every connection and close the port. Does nothing if it is not running."""
        with self._lock:
            if not self._running:
                return
            self._running = False
            self._ring()
        self._thread.join()
        with self._lock:
            for relay in self._relays.values():
                relay.reset()
            self._relays.clear()
            for resource in (self._selector, self._listener, self._bell, self._bell_push):
                resource.close()

    @property
    def port(self) -> int:
        """The port that it listens on. Raises KubeloopError if it is not running."""
        if self._port is None:
            raise _not_running()
        return self._port

    @property
    def url(self) -> str:
        """The proxy's address, with the upstream URL's scheme, or https if it was given a port."""
        return f"{self._scheme}://{LOOPBACK}:{self.port}"

    @property
    def accepted(self) -> int:
        """How many connections have arrived, including those that a partition reset."""
        with self._lock:
            self._catch_up()
            return self._accepted

    def connections(self) -> frozenset[int]:
        """The open connections, numbered from 1 in order of arrival."""
        with self._lock:
            self._catch_up()
            return frozenset(n for n, relay in self._relays.items() if not relay.closed)

    def reset(self, *, only: Collection[int] | None = None) -> None:
        """End open connections with a TCP reset to both sides."""
        with self._striking(only) as relays:
            for relay in relays:
                relay.reset()

    def black_hole(self, *, only: Collection[int] | None = None, new: bool = False) -> None:
        """Silence open connections for good: nothing more passes, not even the server's end.

        With `new`, connections that arrive before `heal()` are accepted and silenced too.
        """
        with self._striking(only) as relays:
            self._swallowing |= new
            for relay in relays:
                relay.silence()

    def delay(self, seconds: float, *, only: Collection[int] | None = None) -> None:
        """Hold each byte from the server for `seconds`. Without `only`, on new connections too."""
        if not 0 <= seconds < math.inf:
            raise ValueError(f"A delay is a finite number of seconds, 0 or more, not {seconds}.")
        with self._striking(only) as relays:
            if only is None:
                self._delay = seconds
            for relay in relays:
                relay.delay(seconds)

    def partition(self) -> None:
        """Reset open connections, and every new one until `heal()`."""
        with self._striking(None) as relays:
            self._partitioned = True
            for relay in relays:
                relay.reset()

    def heal(self) -> None:
        """Let new connections through, and deliver what is delayed. Silent ones stay silent."""
        with self._striking(None) as relays:
            self._delay, self._swallowing, self._partitioned = 0.0, False, False
            for relay in relays:
                relay.delay(0)

    @contextlib.contextmanager
    def _striking(self, only: Collection[int] | None) -> Iterator[list[Relay]]:
        with self._lock:
            if not self._running:
                raise _not_running()
            self._catch_up()
            yield [relay for n, relay in self._relays.items() if only is None or n in only]
            self._ring()

    def _catch_up(self) -> None:
        # A connection that its client sees as open must count as open, accepted yet or not.
        if self._running and self._accept():
            self._ring()

    def _ring(self) -> None:
        with contextlib.suppress(BlockingIOError):  # a full buffer wakes the thread as well
            self._bell_push.send(b"!")

    def _serve(self) -> None:
        timeout = None
        while True:
            ready = self._selector.select(timeout)
            with self._lock:
                if not self._running:
                    return
                for key, events in ready:
                    if key.fileobj is self._bell:
                        self._bell.recv(4096)
                    elif key.fileobj is self._listener:
                        self._accept()
                    else:
                        key.data.on_ready(key.fileobj, events)
                due = [at for relay in self._relays.values() if (at := relay.advance())]
                self._relays = {n: relay for n, relay in self._relays.items() if not relay.closed}
            # The selector cannot count to more than some weeks.
            timeout = min(min(due) - time.monotonic(), 86400) if due else None

    def _accept(self) -> bool:
        before = self._accepted
        while True:
            try:
                client, _ = self._listener.accept()
            except BlockingIOError:
                return self._accepted > before
            except ConnectionError:  # the client has already gone
                continue
            self._accepted += 1
            relay = self._relays[self._accepted] = Relay(client, self._selector, self._family)
            relay.delay(self._delay)
            if self._partitioned:
                relay.reset()
            elif self._swallowing:
                relay.swallow()
            else:
                relay.connect(self._address)


def _parse(upstream: int | str) -> tuple[str, str, int]:
    with contextlib.suppress(ValueError):
        url = urlsplit(f"https://{LOOPBACK}:{upstream}" if isinstance(upstream, int) else upstream)
        port = {"http": 80, "https": 443}.get(url.scheme) if url.port is None else url.port
        if url.scheme and url.hostname and port:
            return url.scheme, url.hostname, port
    raise ValueError(
        f"The upstream {upstream!r} is neither a port from 1 to 65535 "
        "nor a URL such as https://127.0.0.1:6443."
    )


def _not_running() -> KubeloopError:
    return KubeloopError("The fault proxy is not running. Call start(), or use a `with` block.")
