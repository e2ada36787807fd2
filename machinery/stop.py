"""The one way to cancel. Plays the part of Go's context.

- Setting a Stop sets every Stop beneath it and wakes whatever waits on any of them.
- A child refers to its ancestors and they do not refer to it, so dropping one leaks nothing.
- `set()` waits for no other thread's progress, so a signal handler may call it.

A Stop also carries its work's `Scope`, which is how `client.bound(request.stop)` learns the
leadership term as well.
"""

import logging
import threading
from collections.abc import Callable
from contextlib import AbstractContextManager
from contextvars import ContextVar
from types import TracebackType
from typing import Any

from .scope import Scope

log = logging.getLogger("kubeloop")

_NO_SCOPE = Scope()


class _Flag:
    __slots__ = ("is_set", "listeners", "lock")

    def __init__(self) -> None:
        self.is_set = False
        # Re-entrant, because a signal handler may interrupt the thread that holds it.
        self.lock = threading.RLock()
        self.listeners: dict[_Listener, None] = {}


class _Listener:
    """A callback that runs at most once, and not after its `with` block has ended."""

    __slots__ = ("_callback", "_flags", "_lock")

    def __init__(self, flags: tuple[_Flag, ...], callback: Callable[[], object]) -> None:
        self._flags = flags
        self._callback: Callable[[], object] | None = callback
        self._lock = threading.RLock()  # held while the callback runs

    def __enter__(self) -> None:
        already = False
        for flag in self._flags:
            with flag.lock:
                flag.listeners[self] = None
                already = already or flag.is_set
        if already:
            self.fire()

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        for flag in self._flags:
            with flag.lock:
                flag.listeners.pop(self, None)
        with self._lock:
            self._callback = None

    def fire(self) -> None:
        with self._lock:
            callback, self._callback = self._callback, None
            if callback is not None:
                try:
                    callback()
                except Exception:
                    log.exception("a Stop's callback failed")


class Stop:
    """A request to end some work. Once set, it stays set."""

    __slots__ = ("_flags", "_scope")

    def __init__(self) -> None:
        self._flags: tuple[_Flag, ...] = (_Flag(),)  # its own, then its ancestors'
        self._scope = _NO_SCOPE

    @staticmethod
    def current() -> "Stop":
        """The Stop of the running reconcile or runnable; elsewhere, one that nobody else has."""
        return current_stop.get() or Stop()

    def set(self) -> None:
        """Stop this and everything beneath it."""
        flag = self._flags[0]
        with flag.lock:
            flag.is_set = True
            listeners = list(flag.listeners)
        for listener in listeners:
            listener.fire()

    def is_set(self) -> bool:
        """Whether this Stop, or one above it, has been set."""
        for flag in self._flags:  # noqa: SIM110 (a hot path, and any() costs three times as much)
            if flag.is_set:
                return True
        return False

    def wait(self, timeout: float | None = None) -> bool:
        """Sleep until it is set or `timeout` has passed, and return `is_set()`."""
        gate = threading.Lock()
        gate.acquire()
        limit = -1 if timeout is None else min(max(timeout, 0), threading.TIMEOUT_MAX)
        with self.on_set(gate.release):
            gate.acquire(timeout=limit)
        return self.is_set()

    def child(self) -> "Stop":
        """Return a Stop that is set along with this one, and can also be set alone."""
        child = Stop()
        child._flags += self._flags
        child._scope = self._scope
        return child

    def on_set(self, callback: Callable[[], object]) -> AbstractContextManager[None]:
        """Return a context manager within which setting this Stop calls `callback`, once.

        Use it to interrupt a blocking call of your own: `with stop.on_set(process.kill): ...`.
        The callback runs on the thread that calls `set()`, or at once if that has happened,
        and must be quick.
        """
        return _Listener(self._flags, callback)

    def __repr__(self) -> str:
        return f"<Stop {'set' if self.is_set() else 'not set'}>"


current_stop: ContextVar[Stop | None] = ContextVar("kubeloop.stop", default=None)
"""What the running reconcile or runnable is tied to. Every client call consults it."""


def scope_of(stop: Stop | None) -> Scope:
    return _NO_SCOPE if stop is None else stop._scope


def derive(*parents: Stop | None, scope: Scope | None = None, **changes: Any) -> Stop:
    """Return a child of all the `parents`, with `scope` or else theirs, and `changes` to it."""
    child = Stop()
    for parent in parents:
        if parent is not None:
            child._flags += tuple(flag for flag in parent._flags if flag not in child._flags)
            child._scope = child._scope.filled_from(parent._scope)
    if scope is not None:
        child._scope = scope
    if changes:
        child._scope = child._scope._replace(**changes)
    return child
