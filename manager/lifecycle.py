"""Runs a manager's runnables from start to stop, through any number of leadership terms.

At a stop, all are told at once and share one grace period, after which their work is interrupted.
The Lease is renewed all that while, and released only if the leader's work has really ended.
"""

import logging
import threading
import time

from ..machinery.errors import KubeloopError
from ..machinery.protocols import Runnable
from ..machinery.scope import Scope
from ..machinery.stop import Stop
from .crew import Crew, name_of
from .election import Elector

log = logging.getLogger("kubeloop.manager")

_PATIENCE_AFTER_ABORT = 3.0


class Lifecycle:
    def __init__(self, elector: Elector | None, scope: Scope, grace_period: float) -> None:
        self._elector, self._scope, self._grace_period = elector, scope, grace_period
        self._stop = Stop()
        self._deposed_at: float | None = None  # while the last term's work is still ending
        self._lock = threading.Lock()  # guards all below
        self._runnables: list[Runnable] = []
        self._crews: dict[bool, Crew] = {}  # by whether they need the lease
        self._failure: BaseException | None = None

    def add(self, runnable: Runnable) -> None:
        if isinstance(runnable, type) or not callable(getattr(runnable, "run", None)):
            raise TypeError(f"a runnable is an object with a method run(stop), not {runnable!r}")
        with self._lock:
            if any(runnable is other for other in self._runnables):
                raise ValueError(f"{name_of(runnable)} has been added to this manager already")
            name = getattr(runnable, "name", None)
            if name and any(getattr(other, "name", None) == name for other in self._runnables):
                raise ValueError(
                    f"this manager has a runnable named {name} already. Choose another name: "
                    "the two would share their metrics, and erase each other's applied fields."
                )
            self._runnables.append(runnable)
            if (crew := self._crews.get(needs_lease(runnable))) is not None:
                crew.start(runnable)

    def runnables(self) -> list[Runnable]:
        with self._lock:
            return list(self._runnables)

    def run(self, stop: Stop) -> None:
        """Raises the first exception that a runnable raised."""
        self._stop = stop
        try:
            self._muster(False)
            if self._elector is None:
                self._muster(True)
                stop.wait()
            else:
                self._stand(self._elector)
        finally:
            stop.set()
            ended = self._wind_down()
            if self._elector is not None:
                self._elector.resign()
                if True not in self._crews or not self._crews[True].stragglers():
                    self._elector.release()
        if self._failure is not None:
            raise self._failure
        if not ended:
            names = ", ".join(name for crew in self._crews.values() for name in crew.stragglers())
            raise KubeloopError(
                f"gave up waiting for {names}, still running after the grace period of "
                f"{self._grace_period:g}s. Long work must watch request.stop."
            )

    def check_not_stuck(self) -> None:
        since = self._deposed_at
        if since is not None and time.monotonic() - since > self._grace_period:
            raise KubeloopError(
                "the last term's work will not end, so this process cannot lead again"
            )

    def _stand(self, elector: Elector) -> None:
        while (term := elector.acquire(self._stop)) is not None:
            crew = self._muster(True)
            term.wait(self._stop)
            if not term.lapsed():
                return
            log.warning("lost the Lease %s: stopping the leader's work", elector.key)
            elector.resign()
            self._deposed_at = time.monotonic()
            if not crew.wait(stop=self._stop):
                return
            self._deposed_at = None

    def _muster(self, leading: bool) -> Crew:
        term = self._elector.term if leading and self._elector is not None else None
        with self._lock:
            crew = self._crews[leading] = Crew(self._stop, self._scope, term, self._fail)
            for runnable in self._runnables:
                if needs_lease(runnable) == leading:
                    crew.start(runnable)
        return crew

    def _wind_down(self) -> bool:
        crews = list(self._crews.values())
        deadline = time.monotonic() + self._grace_period
        for crew in crews:
            self._give_grace(crew, deadline)
        for crew in crews:
            crew.abort.set()
        deadline = time.monotonic() + _PATIENCE_AFTER_ABORT
        return all([crew.wait(deadline) for crew in crews])  # noqa: C419 (each must be joined)

    def _give_grace(self, crew: Crew, deadline: float) -> None:
        # Only looking at the term ends it, and the renewer may be stuck in a request.
        term = self._elector.term if self._elector is not None else None
        while term is not None and 0 < (left := term.left()) < deadline - time.monotonic():
            if crew.wait(time.monotonic() + left, stop=crew.abort):
                return
        crew.wait(deadline, stop=crew.abort)

    def _fail(self, error: BaseException) -> None:
        with self._lock:
            first, self._failure = self._failure is None, self._failure or error
        if not first:
            log.error("another runnable failed while stopping", exc_info=error)
        self._stop.set()


def needs_lease(runnable: Runnable) -> bool:
    return bool(getattr(runnable, "needs_lease", True))
