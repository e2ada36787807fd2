"""Publishes the library's figures through prometheus-client.

Queues, clients and controllers count in plain numbers under locks that they hold anyway, and are
asked for them at each scrape. That is several times cheaper than a locked update for every
metric, and gauges such as the age of the oldest running key need no thread to keep them current.
"""

import operator
import threading
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Literal, NamedTuple
from weakref import WeakKeyDictionary, WeakMethod

from prometheus_client import CollectorRegistry, Metric
from prometheus_client.utils import floatToGoString


class Histogram:
    """Counts values by bucket. Its owner's lock guards it."""

    __slots__ = ("bounds", "counts", "total")

    def __init__(self, bounds: Sequence[float]) -> None:
        self.bounds = bounds
        self.counts = [0] * (len(bounds) + 1)
        self.total = 0.0

    def observe(self, value: float) -> None:
        self.counts[bisect_left(self.bounds, value)] += 1
        self.total += value

    def copy(self) -> "Histogram":
        twin = Histogram(self.bounds)
        twin.counts, twin.total = self.counts.copy(), self.total
        return twin


class Family(NamedTuple):
    name: str  # a counter's is given without `_total`
    type: Literal["counter", "gauge", "histogram"]
    help: str
    merge: Callable[[float, float], float] = operator.add  # for sources with equal labels


Sample = tuple[Family, Mapping[str, str], float | Histogram]
Source = Callable[[], Iterable[Sample]]


class _Collector:
    """All of a registry's sources, as one collector: a metric's name may appear only once."""

    def __init__(self) -> None:
        self.sources: list[WeakMethod[Source]] = []

    def living(self) -> list[Source]:
        sources = [source for reference in self.sources if (source := reference()) is not None]
        if len(sources) < len(self.sources):
            self.sources = [WeakMethod(source) for source in sources]
        return sources

    def describe(self) -> list[Metric]:
        return []

    def collect(self) -> Iterator[Metric]:
        with _lock:
            sources = self.living()
        merged: dict[Family, dict[tuple[str, tuple[tuple[str, str], ...]], float]] = {}
        for source in sources:
            for family, labels, value in source():
                series = merged.setdefault(family, {})
                for suffix, extra, number in _series(family, value):
                    at = (family.name + suffix, (*labels.items(), *extra))
                    series[at] = family.merge(series[at], number) if at in series else number
        for family, series in sorted(merged.items(), key=lambda item: item[0].name):
            metric = Metric(family.name, family.help, family.type)
            for (name, pairs), number in series.items():
                metric.add_sample(name, dict(pairs), number)
            yield metric


def _series(
    family: Family, value: float | Histogram
) -> Iterator[tuple[str, tuple[tuple[str, str], ...], float]]:
    if not isinstance(value, Histogram):
        yield "_total" if family.type == "counter" else "", (), value
        return
    seen = 0
    for bound, count in zip([*value.bounds, float("inf")], value.counts, strict=True):
        seen += count
        yield "_bucket", (("le", floatToGoString(bound)),), seen  # type: ignore[no-untyped-call]
    yield "_count", (), seen
    yield "_sum", (), value.total


_lock = threading.Lock()  # guards _collectors and their sources
_collectors: WeakKeyDictionary[CollectorRegistry, _Collector] = WeakKeyDictionary()


def export(source: Source, registry: CollectorRegistry) -> None:
    """Call the bound method `source` at each scrape, for as long as its object lives."""
    with _lock:
        if registry not in _collectors:
            _collectors[registry] = _Collector()
            registry.register(_collectors[registry])
        if source not in _collectors[registry].living():
            _collectors[registry].sources.append(WeakMethod(source))
