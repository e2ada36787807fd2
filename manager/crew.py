"""Runnables that start and stop together: those of one leadership term, or those that need none."""

import functools
import threading
import time
from collections.abc import Callable

from ..machinery.errors import Stopped
from ..machinery.protocols import Runnable
from ..machinery.scope import Scope
from ..machinery.stop import Stop, current_stop, derive
from ..machinery.threads import Task
from .term import Term


def name_of(runnable: Runnable) -> str:
    name = getattr(runnable, "name", None)
    return name if isinstance(name, str) else type(runnable).__name__


class Crew:
    """`stop` asks the runnables to finish. `abort` interrupts whatever they are still doing."""

    def __init__(
        self, stop: Stop, scope: Scope, term: Term | None, fail: Callable[[BaseException], None]
    ) -> None:
        self.abort = derive(term.ended if term else None, scope=scope._replace(term=term))
        self._stop = derive(stop, self.abort, scope=scope._replace(term=term, abort=self.abort))
        self._fail = fail
        self._lock = threading.Lock()  # guards the three fields below
        self._tasks: list[Task] = []
        self._working = 0
        self._idle: Stop | None = None  # someone is waiting for _working to reach 0

    def start(self, runnable: Runnable) -> None:
        with self._lock:
            if not self._stop.is_set():
                self._working += 1
                task = Task(name_of(runnable), functools.partial(self._run, runnable))
                self._tasks = [*filter(Task.is_alive, self._tasks), task]

    def wait(self, deadline: float | None = None, stop: Stop | None = None) -> bool:
        """Wait for them all to return, once they have been told to, and say whether they have."""
        with self._lock:
            idle = self._idle = Stop()
            if self._working == 0:
                idle.set()
        derive(idle, stop).wait(None if deadline is None else deadline - time.monotonic())
        return idle.is_set() and all(task.join() for task in self._tasks)

    def stragglers(self) -> list[str]:
        return [task.name for task in self._tasks if task.is_alive()]

    def _run(self, runnable: Runnable) -> None:
        current_stop.set(self.abort)  # so that its client calls are fenced, and can be cut short
        try:
            runnable.run(self._stop.child())
        except BaseException as error:
            if not (isinstance(error, Stopped) and self._stop.is_set()):
                self._fail(error)
        finally:
            with self._lock:
                self._working -= 1
                if self._working == 0 and self._idle is not None:
                    self._idle.set()
