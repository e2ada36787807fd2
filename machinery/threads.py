"""How the library starts a thread."""

import contextvars
import logging
import sys
import threading
import traceback
from collections.abc import Callable

log = logging.getLogger("kubeloop")


class Task:
    """A named thread that remembers what killed it. Whoever starts one joins it.

    It is a daemon, so that a reconcile that never returns cannot keep the process alive once the
    manager has given up on it.
    """

    def __init__(self, name: str, work: Callable[[], object]) -> None:
        self.name = name
        self.crash: BaseException | None = None
        # Newer Pythons pass context variables on to a new thread. An informer started inside a
        # reconcile would then be tied to that reconcile's Stop.
        self._thread = threading.Thread(
            target=contextvars.Context().run,
            args=(self._run, work),
            name=f"kubeloop-{name}",
            daemon=True,
        )
        self._thread.start()

    def _run(self, work: Callable[[], object]) -> None:
        try:
            work()
        except BaseException as error:
            self.crash = error
            log.critical("the thread %s died", self.name, exc_info=True)

    def is_alive(self) -> bool:
        return self._thread.is_alive()

    def is_current(self) -> bool:
        return self._thread is threading.current_thread()

    def stack(self) -> str:
        """Where it is now, as a traceback would show it."""
        frame = sys._current_frames().get(self._thread.ident or 0)
        return "".join(traceback.format_stack(frame)).rstrip() if frame else "(it has ended)"

    def join(self, timeout: float | None = None) -> bool:
        """Wait for it to end, unless it is the caller, and say whether it has."""
        if not self.is_current():
            self._thread.join(None if timeout is None else max(timeout, 0))
        return not self._thread.is_alive()
