"""One run of `reconcile`: its context, and what its outcome does to the key.

Nothing that `reconcile` raises or returns ends a worker.
"""

import logging
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Generic

from ..client import Conflict
from ..machinery.errors import KubeloopError, Stopped, describe
from ..machinery.stop import Stop, current_stop, scope_of
from ..workqueue.queue import K
from .agenda import Agenda, Job
from .echoes import EchoDetector
from .metrics import PANICS, TERMINAL, ControllerMetrics, Result
from .request import KeyLog, Request, Requeue, TerminalError

log = logging.getLogger("kubeloop.controllers")


class Reconciler(Generic[K]):
    """Shared by a controller's workers."""

    def __init__(
        self, name: str, agenda: Agenda[K], metrics: ControllerMetrics, max_retries: int | None
    ) -> None:
        self._name, self._agenda, self._metrics = name, agenda, metrics
        self._max_retries = max_retries
        self._echoes = EchoDetector()

    def run(
        self,
        reconcile: Callable[[Request[K]], Requeue | None],
        job: Job[K],
        stop: Stop,
        aborted: Callable[[], bool],
        report: Callable[[K, BaseException | None], None],
    ) -> None:
        """`report` gets the key and its error, if any, before the key is let go."""
        request = Request(job.key, stop=stop, attempt=job.attempt, causes=tuple(job.causes))
        if log.isEnabledFor(logging.DEBUG):
            request.log.debug("reconciling after %s", ", ".join(map(str, job.causes)))
        token = current_stop.set(stop)
        try:
            with self._span(request):
                result = reconcile(request)
                if result is not None and not isinstance(result, Requeue):
                    raise TypeError(
                        f"reconcile must return None or Requeue, not {type(result).__name__}"
                    )
                if stop.is_set():  # it may have seen that, and returned with its work half done
                    raise Stopped("it was told to stop")
        except BaseException as error:
            if aborted():
                request.log.info("cut short: %s", describe(error))
                self._agenda.put_back(job)
            else:
                self._failed(job, error, stop, report)
            return
        finally:
            current_stop.reset(token)

        if warning := self._echoes.after_run(job.key, job.causes, scope_of(stop).writes or []):
            request.log.warning("%s", warning)
        self._count(job, "success" if result is None else "requeue_after")
        report(job.key, None)
        self._agenda.succeeded(job, None if result is None else result.after)

    def _failed(
        self,
        job: Job[K],
        error: BaseException,
        stop: Stop,
        report: Callable[[K, BaseException | None], None],
    ) -> None:
        key_log, said = KeyLog(self._name, job.key), describe(error)
        if isinstance(error, Stopped) and stop.is_set():
            said = "it overran its timeout"
        terminal = _is_terminal(error)
        unforeseen = not terminal and not isinstance(error, KubeloopError)
        retry = not terminal and (self._max_retries is None or job.attempt <= self._max_retries)
        self._count(job, "error")
        self._metrics.failed(job.attempt, retry=retry)
        if terminal or unforeseen:
            self._metrics.count(TERMINAL if terminal else PANICS)
        report(job.key, error)
        if not retry:
            tries = "" if terminal else f" after {job.attempt} attempts"
            key_log.error("gave up%s: %s", tries, said, exc_info=unforeseen)
            self._agenda.give_up(job)
            return
        delay = self._agenda.backoff(job.key)
        key_log.log(
            # Losing a race with another writer is routine, until it keeps happening.
            logging.DEBUG if isinstance(error, Conflict) and job.attempt < 3 else logging.WARNING,
            "attempt %d failed, retrying in %.3gs: %s (cause: %s)",
            job.attempt,
            delay,
            said,
            ", ".join(map(str, job.causes)),
            exc_info=unforeseen and job.attempt == 1,
        )
        self._agenda.retry(job, said, delay)

    def _count(self, job: Job[K], result: Result) -> None:
        self._metrics.finished(result, time.monotonic() - job.began)

    def _span(self, request: Request[K]) -> AbstractContextManager[object]:
        tracer = scope_of(request.stop).tracer
        if tracer is None:
            return nullcontext()
        return tracer.start_as_current_span(
            f"reconcile {self._name}",
            attributes={
                "kubeloop.controller": self._name,
                "kubeloop.key": str(request.key),
                "kubeloop.attempt": request.attempt,
                "kubeloop.causes": [str(cause) for cause in request.causes],
            },
        )


def _is_terminal(error: BaseException | None) -> bool:
    """Also when it is wrapped by `raise … from`."""
    seen = set()
    while error is not None and id(error) not in seen:
        if isinstance(error, TerminalError):
            return True
        seen.add(id(error))
        error = error.__cause__
    return False
