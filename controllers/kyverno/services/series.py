"""Labelled numbers whose labels the operator can change while the process runs.

prometheus-client's own metrics fix their labels when they are made, and grow without bound.
"""

import threading
import time
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import accumulate
from typing import Literal, NamedTuple

from prometheus_client import Metric

from .exposure import OTHER, Exposure, Labels

# Lines of /metrics for one metric. Beyond them, further namespaces share one label value.
_MAX_SAMPLES = 4000


Row = tuple[Labels, Sequence[float]]
"""A series: one number, or a histogram's count in each bucket and then its sum."""


class Family(NamedTuple):
    name: str
    type: Literal["counter", "gauge", "histogram"]
    help: str

    def render(
        self, exposure: Exposure, rows: Iterable[Row], bounds: Sequence[float] = ()
    ) -> Metric:
        """Rows that differ only in hidden labels are added up."""
        merged: dict[Labels, Sequence[float]] = {}
        for labels, numbers in rows:
            if (shown := exposure.shown(self.name, labels)) is not None:
                earlier = merged.get(shown)
                merged[shown] = (
                    [*map(sum, zip(earlier, numbers, strict=True))] if earlier else numbers
                )
        base = self.name.removesuffix("_total") if self.type == "counter" else self.name
        metric = Metric(base, self.help, self.type)
        for shown, numbers in merged.items():
            for suffix, extra, number in self._samples(numbers, bounds):
                metric.add_sample(self.name + suffix, dict(shown + extra), number)
        return metric

    def _samples(
        self, numbers: Sequence[float], bounds: Sequence[float]
    ) -> Iterator[tuple[str, Labels, float]]:
        if self.type != "histogram":
            yield "", (), numbers[0]
            return
        counts = list(accumulate(numbers[:-1]))
        for bound, count in zip([*map("{:.15g}".format, bounds), "+Inf"], counts, strict=True):
            yield "_bucket", (("le", bound),), count
        yield "_count", (), counts[-1]
        yield "_sum", (), numbers[-1]


class Tally:
    """A counter or histogram. It keeps only the labels that are shown."""

    def __init__(self, family: Family, exposure: Callable[[], Exposure]) -> None:
        self._family, self._exposure = family, exposure
        self._lock = threading.Lock()  # guards all below
        self._rows: dict[Labels, list[float]] = {}
        self._bounds: tuple[float, ...] = ()
        self._since = time.monotonic()

    def add(self, labels: Labels, value: float = 1.0) -> None:
        exposure = self._exposure()
        shown = exposure.shown(self._family.name, labels)
        if shown is None:
            return
        with self._lock:
            self._renew(exposure)
            row = self._row(shown)
            row[-1] += value
            if len(row) > 1:
                row[bisect_left(self._bounds, value)] += 1

    def render(self) -> Metric:
        exposure = self._exposure()
        with self._lock:
            self._renew(exposure)
            rows, bounds = [(labels, [*row]) for labels, row in self._rows.items()], self._bounds
        return self._family.render(exposure, rows, bounds)

    def _row(self, labels: Labels) -> list[float]:
        width = len(self._bounds) + 2 if self._family.type == "histogram" else 1
        if labels not in self._rows and len(self._rows) * width >= _MAX_SAMPLES:
            labels = tuple(
                (name, OTHER if name == "resource_namespace" else value) for name, value in labels
            )
        return self._rows.get(labels) or self._rows.setdefault(labels, [0.0] * width)

    def _renew(self, exposure: Exposure) -> None:
        histogram, now = self._family.type == "histogram", time.monotonic()
        bounds = exposure.buckets_of(self._family.name) if histogram else ()
        if bounds != self._bounds or 0 < exposure.refresh <= now - self._since:
            self._rows, self._bounds, self._since = {}, bounds, now
