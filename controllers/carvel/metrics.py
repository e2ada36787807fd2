"""The `kappctrl_*` metrics, under upstream's names and labels.

Every series of an object goes when the object does, so that they do not pile up.
"""

import contextlib
import threading
import time
from collections.abc import Iterator
from typing import Literal, get_args

from prometheus_client import REGISTRY, CollectorRegistry, Counter, Gauge

from ...machinery import Key

Count = Literal["attempt", "success", "failure", "delete_attempt", "delete_failed"]
Timed = Literal["reconcile", "fetch", "template", "deploy"]

_LABELS = ("controller", "name", "namespace")


class Metrics:
    """One for each registry. `controller` is the object's kind, such as `App`."""

    def __init__(self, registry: CollectorRegistry = REGISTRY) -> None:
        self._counters = {
            what: Counter(
                f"kappctrl_app_reconcile_{what}",
                f"Reconciles counted as {what.replace('_', ' ')}.",
                _LABELS,
                registry=registry,
            )
            for what in get_args(Count)
        }
        self._gauges = {
            what: Gauge(
                f"kappctrl_reconcile_{'' if what == 'reconcile' else what + '_'}time_seconds",
                f"How long the latest {what} took.",
                (*_LABELS, "firstReconcile"),
                registry=registry,
            )
            for what in get_args(Timed)
        }
        self._lock = threading.Lock()  # guards _attempts
        self._attempts: dict[tuple[str, str, str], int] = {}

    def see(self, controller: str, key: Key) -> None:
        """Have the object's counters appear, at 0."""
        labels = (controller, key.name, key.namespace)
        with self._lock:
            if labels not in self._attempts:
                self._attempts[labels] = 0
                for counter in self._counters.values():
                    counter.labels(*labels)

    def count(self, controller: str, key: Key, what: Count) -> None:
        self.see(controller, key)
        labels = (controller, key.name, key.namespace)
        self._counters[what].labels(*labels).inc()
        if what == "attempt":
            with self._lock:
                self._attempts[labels] += 1

    @contextlib.contextmanager
    def timed(self, controller: str, key: Key, what: Timed = "reconcile") -> Iterator[None]:
        """Set a gauge to the time that the block takes. Count the attempt before it ends."""
        labels, began = (controller, key.name, key.namespace), time.monotonic()
        try:
            yield
        finally:
            with self._lock:
                first = "true" if self._attempts.get(labels, 0) <= 1 else "false"
            self._gauges[what].labels(*labels, first).set(time.monotonic() - began)

    def forget(self, controller: str, key: Key) -> None:
        """Drop every series of an object that is gone."""
        labels = (controller, key.name, key.namespace)
        with self._lock:
            if self._attempts.pop(labels, None) is None:
                return
        for counter in self._counters.values():
            counter.remove(*labels)
        for gauge in self._gauges.values():
            for first in ("true", "false"):
                with contextlib.suppress(KeyError):
                    gauge.remove(*labels, first)
