"""The `kyverno-metrics` ConfigMap: which series exist, with which labels and buckets."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

import msgspec

from ....machinery import parse_duration
from ....policy import globs
from .live import Values

Labels = tuple[tuple[str, str], ...]

OTHER = "(other)"  # stands for the namespaces that got no series of their own

_BUCKETS = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 15, 20, 25, 30)
_NAMESPACE_LABELS = ("policy_namespace", "resource_namespace")


class _Namespaces(msgspec.Struct, frozen=True):
    include: tuple[str, ...] | None = None
    exclude: tuple[str, ...] | None = None

    def admits(self, namespace: str) -> bool:
        if namespace in ("", "-", OTHER):
            return True
        if any(globs.matches(glob, namespace) for glob in self.exclude or ()):
            return False
        return not self.include or any(globs.matches(glob, namespace) for glob in self.include)


class _Override(msgspec.Struct, frozen=True, rename="camel"):
    enabled: bool | None = None
    disabled_label_dimensions: frozenset[str] | None = None
    bucket_boundaries: tuple[float, ...] | None = None


_NONE = _Override()


@dataclass(frozen=True)
class Exposure:
    namespaces: _Namespaces = field(default_factory=_Namespaces)
    buckets: tuple[float, ...] = _BUCKETS
    refresh: float = 0.0  # how often recorded series are forgotten; 0 for never
    overrides: Mapping[str, _Override] = field(default_factory=dict)  # by name, without `_total`

    @classmethod
    def parse(cls, values: Values) -> "Exposure":
        return cls(
            values.get("namespaces", _namespaces, _Namespaces()),
            values.get("bucketBoundaries", _boundaries, _BUCKETS),
            values.get("metricsRefreshInterval", parse_duration, 0.0),
            values.get("metricsExposure", _overrides, {}),
        )

    def shown(self, metric: str, labels: Labels) -> Labels | None:
        """The labels that are left, or None if the series is not wanted."""
        override = self._override(metric)
        namespaces = (value for name, value in labels if name in _NAMESPACE_LABELS)
        if override.enabled is False or not all(map(self.namespaces.admits, namespaces)):
            return None
        hidden = override.disabled_label_dimensions
        return tuple(pair for pair in labels if pair[0] not in hidden) if hidden else labels

    def buckets_of(self, metric: str) -> tuple[float, ...]:
        return self._override(metric).bucket_boundaries or self.buckets

    def _override(self, metric: str) -> _Override:
        return self.overrides.get(metric.removesuffix("_total"), _NONE)


def _namespaces(text: str) -> _Namespaces:
    return msgspec.json.decode(text, type=_Namespaces)


def _boundaries(text: str) -> tuple[float, ...]:
    return _ordered(map(float, text.split(",")))


def _ordered(bounds: Iterable[float]) -> tuple[float, ...]:
    return tuple(sorted(set(filter(math.isfinite, bounds))))


def _overrides(text: str) -> dict[str, _Override]:
    return {
        name.removesuffix("_total"): msgspec.structs.replace(
            override, bucket_boundaries=_ordered(override.bucket_boundaries or ())
        )
        for name, override in msgspec.json.decode(text, type=dict[str, _Override]).items()
    }
