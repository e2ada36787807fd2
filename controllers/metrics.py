"""The `controller_runtime_*` metrics, so that dashboards made for Go controllers work."""

import threading
from collections import Counter
from typing import Literal

from ..machinery.metrics import Family, Histogram, Sample

Result = Literal["success", "error", "requeue_after"]

_BUCKETS = (
    *(0.005, 0.01, 0.025),
    *(n / 20 for n in range(1, 11)),
    *(n / 10 for n in range(6, 11)),
    *(n / 4 for n in range(5, 9)),
    *(n / 2 for n in range(5, 11)),
    *(6, 7, 8, 9, 10, 15, 20, 25, 30, 40, 50, 60),
)
_MOST_ATTEMPTS_TOLD_APART = 20
_PREFIX = "controller_runtime_"
_TOTAL = Family(f"{_PREFIX}reconcile", "counter", "Reconciles, by result.")
_TIME = Family(f"{_PREFIX}reconcile_time_seconds", "histogram", "How long reconciles take.")
_WORKERS = Family(f"{_PREFIX}max_concurrent_reconciles", "gauge", "The number of workers.")
_ACTIVE = Family(f"{_PREFIX}active_workers", "gauge", "Workers that are reconciling.")
_ERRORS = Family(f"{_PREFIX}reconcile_errors", "counter", "Reconciles that raised.")
TERMINAL = Family(f"{_PREFIX}terminal_reconcile_errors", "counter", "Those that are not retried.")
PANICS = Family(f"{_PREFIX}reconcile_panics", "counter", "Those that raised no KubeloopError.")
TIMEOUTS = Family(f"{_PREFIX}reconcile_timeouts", "counter", "Reconciles that overran.")


class ControllerMetrics:
    def __init__(self, name: str, workers: int) -> None:
        self._labels, self._workers = {"controller": name}, workers
        self._lock = threading.Lock()  # guards all below
        self._results = Counter[str]()
        self._counts = Counter[Family]()
        self._retries = Counter[str]()
        self._given_up = 0
        self._time = Histogram(_BUCKETS)

    def finished(self, result: Result, seconds: float) -> None:
        with self._lock:
            self._results[result] += 1
            self._time.observe(seconds)

    def count(self, family: Family) -> None:
        with self._lock:
            self._counts[family] += 1

    def failed(self, attempt: int, *, retry: bool) -> None:
        with self._lock:
            if retry:
                self._retries[str(min(attempt, _MOST_ATTEMPTS_TOLD_APART))] += 1
            else:
                self._given_up += 1

    def failures(self) -> dict[str, object]:
        """Retries by the number of the attempt that failed, and how often it gave up."""
        with self._lock:
            return {"retries": dict(self._retries), "given_up": self._given_up}

    def results(self) -> dict[str, int]:
        with self._lock:
            return dict(self._results)

    def samples(self, active: int) -> list[Sample]:
        labels = self._labels
        with self._lock:
            return [
                *(
                    (_TOTAL, {**labels, "result": result}, self._results[result])
                    for result in ("success", "error", "requeue", "requeue_after")
                ),
                *(
                    (family, labels, self._counts[family])
                    for family in (TERMINAL, PANICS, TIMEOUTS)
                ),
                (_ERRORS, labels, self._results["error"]),
                (_TIME, labels, self._time.copy()),
                (_WORKERS, labels, self._workers),
                (_ACTIVE, labels, active),
            ]
