"""The sidecar: runs the fetch and template programs for whoever can open its socket.

Each call has a thread of its own, so the controller's concurrency is the only limit. A caller
cancels by hanging up.
"""

import contextlib
import logging
import os
import selectors
import socket
import stat
import threading
from collections.abc import Iterator

from ..machinery import Stop
from . import network, programs, wire
from .programs import Command, Outcome
from .results import DeliveryError
from .workdirs import WorkDirs

log = logging.getLogger("kubeloop.delivery")

ALLOWED = frozenset({"vendir", "ytt", "kbld", "sops", "helm", "cue"})

_IO_TIMEOUT = 60.0
_WITHHELD = ("KUBECONFIG", "KUBERNETES_", "KAPP", "HELM_KUBE", *network.PROXY_VARIABLES)


def serve(path: str | os.PathLike[str], stop: Stop) -> None:
    """Serve at the Unix socket `path` until `stop` is set, which also ends the running programs.

    They get this process's environment, less its proxies and whatever leads to a cluster.
    Raises DeliveryError if the socket cannot be opened.
    """
    with _listening(os.fspath(path)) as listener, WorkDirs() as dirs:
        log.info("the sidecar is serving at %s", os.fspath(path))
        _accept_calls(listener, _Executor(dirs), stop.child())


@contextlib.contextmanager
def _listening(path: str) -> Iterator[socket.socket]:
    with socket.socket(socket.AF_UNIX) as listener:
        try:
            _remove_stale(path)
            listener.bind(path)
            os.chmod(path, 0o600)
            listener.listen(socket.SOMAXCONN)
        except OSError as error:
            raise DeliveryError(
                f"The sidecar cannot listen at {path}: {error.strerror or error}. "
                "Name a short path in a writable directory."
            ) from error
        try:
            yield listener
        finally:
            with contextlib.suppress(FileNotFoundError):
                os.unlink(path)


def _remove_stale(path: str) -> None:
    with contextlib.suppress(FileNotFoundError), socket.socket(socket.AF_UNIX) as probe:
        if stat.S_ISSOCK(os.lstat(path).st_mode):
            try:
                probe.connect(path)
            except ConnectionRefusedError:
                os.unlink(path)


class _Executor:
    def __init__(self, dirs: WorkDirs) -> None:
        self._dirs = dirs
        self._inherited = {k: v for k, v in os.environ.items() if not k.startswith(_WITHHELD)}
        self._lock = threading.Lock()  # guards the two below
        self._digest: bytes | None = None
        self._variables: dict[str, str] = {}

    def answer(self, request: wire.Request, caller: int, stop: Stop) -> wire.Reply:
        try:
            with self._lock:
                if request.network is not None:
                    self._variables = network.install(request.network, self._dirs.root)
                    self._digest = request.network.digest
                if request.command is None or request.digest != self._digest:
                    return wire.Reply()
                environment = self._inherited | self._variables
            return wire.Reply(self._run(request.command, environment, caller, stop))
        except OSError as error:
            return wire.Reply(Outcome(error=f"The sidecar cannot write its files: {error}"))

    def _run(self, command: Command, env: dict[str, str], caller: int, stop: Stop) -> Outcome:
        if command.program not in ALLOWED:
            return Outcome(error=f"Command '{command.program}' is not allowed")
        with self._dirs.new() as temporary:  # a program that is killed cannot clean up
            return programs.run(command, env | {"TMPDIR": str(temporary)}, stop, caller=caller)


def _accept_calls(listener: socket.socket, executor: _Executor, stop: Stop) -> None:
    calls: list[threading.Thread] = []
    woken, wake = socket.socketpair()
    with woken, wake, stop.on_set(wake.close), selectors.PollSelector() as selector:
        selector.register(listener, selectors.EVENT_READ)
        selector.register(woken, selectors.EVENT_READ)
        try:
            while selector.select() and not stop.is_set():
                calls = [call for call in calls if call.is_alive()]
                if not calls:
                    _reap_orphans()
                connection, _ = listener.accept()
                args = (connection, executor, stop)
                call = threading.Thread(target=_handle, args=args, name="kubeloop-sidecar-call")
                call.start()
                calls.append(call)
        finally:
            stop.set()
            for call in calls:
                call.join()


def _handle(connection: socket.socket, executor: _Executor, stop: Stop) -> None:
    def end_reading() -> None:
        with contextlib.suppress(OSError):
            connection.shutdown(socket.SHUT_RD)

    connection.settimeout(_IO_TIMEOUT)
    with connection, stop.on_set(end_reading):
        try:
            request = wire.receive(connection, wire.Request)
            wire.send(connection, executor.answer(request, connection.fileno(), stop))
        except OSError as error:
            log.debug("a call to the sidecar broke off: %s", error)


def _reap_orphans() -> None:
    """A container's first process inherits the daemons that programs start. Call it when idle."""
    if os.getpid() == 1:
        with contextlib.suppress(ChildProcessError):
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass
