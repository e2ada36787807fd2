"""The controller's end of the sidecar, where fetching and templating run without its credentials.

Each command names the settings that it expects. A sidecar that has restarted lacks them and runs
nothing, so no program ever starts without the current proxies and certificate authorities.
"""

import contextlib
import functools
import logging
import math
import os
import site
import socket
import subprocess
import threading
import time
from collections.abc import Callable, Sequence
from typing import Self

from ..machinery import Stop
from . import wire
from .network import Network
from .process_groups import ProcessGroup
from .programs import (
    ALREADY_CANCELED,
    CANCELED,
    Command,
    Outcome,
    scrubbed_environment,
)
from .results import DeliveryError
from .wire import SOCKET_VARIABLE
from .workdirs import WorkDirs

log = logging.getLogger("kubeloop.delivery")

_REPLY_MARGIN = 30.0  # beyond a command's own timeout, which the sidecar enforces
_CANCEL_GRACE = 5.0
_CONFIGURE_ATTEMPTS = 3


class Sidecar:
    """Talks to the sidecar at the Unix socket `path`. It connects anew for each call.

    A call waits up to `patience` for a sidecar that is starting.
    """

    def __init__(self, path: str | os.PathLike[str], *, patience: float = 30.0) -> None:
        self._path, self._patience = os.fspath(path), patience
        self._lock = threading.Lock()  # guards _settings
        self._settings = (Network(), Network().digest)
        self._sending = threading.Lock()  # keeps older settings from overtaking newer ones

    def configure(self, network: Network, stop: Stop) -> None:
        """Put `network` into effect for every later command, also after a restart of the sidecar.

        Raises DeliveryError if the sidecar cannot be told now. It then learns before the next run.
        """
        with self._lock:
            self._settings = (network, network.digest)
        try:
            self._send_settings(stop)
        except OSError as error:
            raise DeliveryError(f"Configuring the sidecar: {error}") from error

    def run(self, command: Command, stop: Stop) -> Outcome:
        """Run one of vendir, ytt, kbld, sops, helm and cue. Every failure is an Outcome."""
        if stop.is_set():
            return Outcome(error=ALREADY_CANCELED)
        try:
            for _ in range(_CONFIGURE_ATTEMPTS):
                with self._lock:
                    request = wire.Request(command=command, digest=self._settings[1])
                talk = functools.partial(_exchange, request=request, stop=stop)
                if outcome := self._call(talk, stop).outcome:
                    if outcome.error in (CANCELED, ALREADY_CANCELED) and not stop.is_set():
                        raise ConnectionError("the sidecar is stopping")
                    return outcome
                self._send_settings(stop)
            raise ConnectionError("the sidecar keeps losing its settings: is it shared?")
        except OSError as error:
            return Outcome(error=CANCELED if stop.is_set() else f"Internal run comm: {error}")

    def close(self) -> None:
        """Release what it owns. No call may be under way."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _send_settings(self, stop: Stop) -> None:
        def send(connection: socket.socket) -> wire.Reply:
            # Connected already, so that nobody holds the lock while a sidecar starts.
            with self._sending:
                with self._lock:
                    request = wire.Request(network=self._settings[0])
                return _exchange(connection, request, stop)

        if failure := self._call(send, stop).outcome:
            raise ConnectionError(failure.error)

    def _call(self, talk: Callable[[socket.socket], wire.Reply], stop: Stop) -> wire.Reply:
        # A dying sidecar's socket still takes connections. These errors say that it never read
        # the request, so that nothing has run.
        unread = contextlib.suppress(ConnectionResetError, BrokenPipeError)
        with unread, self._dial(stop) as connection:
            return talk(connection)
        with self._dial(stop) as connection:
            return talk(connection)

    def _dial(self, stop: Stop) -> socket.socket:
        deadline, pause = time.monotonic() + self._patience, 0.01
        while True:
            connection = socket.socket(socket.AF_UNIX)
            try:
                connection.settimeout(self._patience)
                connection.connect(self._path)
                return connection
            except OSError as error:
                connection.close()
                absent = isinstance(error, FileNotFoundError | ConnectionError | BlockingIOError)
                if not absent or time.monotonic() >= deadline or stop.wait(pause):
                    raise ConnectionError(
                        f"no sidecar answers at {self._path}: {error.strerror or error}"
                    ) from error
            self._check_alive()
            pause = min(pause * 2, 0.25)

    def _check_alive(self) -> None:
        """Raise ConnectionError if it is known that waiting for the sidecar is of no use."""


def _exchange(connection: socket.socket, request: wire.Request, stop: Stop) -> wire.Reply:
    timers: list[threading.Timer] = []

    def shut(how: int) -> None:
        with contextlib.suppress(OSError):
            connection.shutdown(how)

    def hang_up() -> None:
        # Our half first: the reply then says that the program is gone and writes no more files.
        shut(socket.SHUT_WR)
        timer = threading.Timer(_CANCEL_GRACE, shut, [socket.SHUT_RDWR])
        timer.name = "kubeloop-sidecar-cancel"
        timer.start()
        timers.append(timer)

    timeout = _REPLY_MARGIN + (request.command.timeout if request.command else 0)
    connection.settimeout(None if timeout == math.inf else timeout)
    try:
        with stop.on_set(hang_up):
            wire.send(connection, request)
            return wire.receive(connection, wire.Reply)
    finally:
        for timer in timers:
            timer.cancel()
            timer.join()


class OwnSidecar(Sidecar):
    """A sidecar that is this process's child, and is started again when it has died.

    `argv` must call `serve` on the socket that SOCKET_VARIABLE names. It gets an empty home and
    no credentials in its environment, and writes to this process's stderr.
    """

    def __init__(self, argv: Sequence[str], *, patience: float = 30.0) -> None:
        log.warning(
            "%s is not set, so the sidecar runs as a child of this process. That isolates less: "
            "fetching and templating can read any file that the controller can.",
            SOCKET_VARIABLE,
        )
        self._argv = argv
        self._home = WorkDirs()
        super().__init__(self._home.root / "sock", patience=patience)
        self._child_lock = threading.Lock()  # guards _child
        try:
            self._child: ProcessGroup | None = self._start()
        except OSError as error:
            self._home.close()
            raise DeliveryError(f"Cannot start the sidecar: {error}") from error

    @property
    def pid(self) -> int | None:
        with self._child_lock:
            return self._child.process.pid if self._child else None

    def close(self) -> None:
        with self._child_lock:
            child, self._child = self._child, None
        if child:
            child.process.terminate()
            with contextlib.suppress(subprocess.TimeoutExpired):
                child.process.wait(_CANCEL_GRACE)
            child.close()
        self._home.close()

    def _start(self) -> ProcessGroup:
        env = scrubbed_environment("PYTHONPATH", "PYTHONHOME")
        home = str(self._home.root)
        env |= {SOCKET_VARIABLE: self._path, "HOME": home, "TMPDIR": home}
        # With another HOME, Python would miss what `pip install --user` has installed.
        env["PYTHONUSERBASE"] = site.getuserbase()
        return ProcessGroup(self._argv, env)

    def _dial(self, stop: Stop) -> socket.socket:
        self._revive()
        try:
            return super()._dial(stop)
        except _Exited:  # it may have been dying a moment ago
            self._revive()
            return super()._dial(stop)

    def _revive(self) -> None:
        with self._child_lock:
            if self._child is None:
                raise ConnectionError("the sidecar has been closed")
            if (status := self._child.process.poll()) is not None:
                log.warning("the sidecar exited with status %d: starting it again", status)
                dead, self._child = self._child, self._start()
                dead.close()

    def _check_alive(self) -> None:
        with self._child_lock:
            status = self._child.process.poll() if self._child else 0
        if status is not None:
            raise _Exited(f"the sidecar exited with status {status}; its log says why")


class _Exited(ConnectionError):
    pass
