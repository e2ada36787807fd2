"""The record of one run: every sample, and why any are lacking."""

import json
import math
import statistics
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, fields
from pathlib import Path
from typing import Self

from ..errors import BenchError
from ..plan import Plan


@dataclass
class Results:
    """A metric is named `scenario.figure`. Its samples are seconds, bytes or plain ratios."""

    plan: Plan
    setting: dict[str, str] = field(default_factory=dict)
    versions: dict[str, dict[str, str]] = field(default_factory=dict)  # by subject
    sizes: dict[str, dict[str, int]] = field(default_factory=dict)  # by kind
    missing: dict[str, str] = field(default_factory=dict)  # subject: reason
    failed: dict[str, dict[str, str]] = field(default_factory=dict)  # scenario, subject: reason
    samples: dict[str, dict[str, list[float]]] = field(default_factory=dict)  # metric, subject

    def add(self, scenario: str, subject: str, figures: Mapping[str, float]) -> None:
        for name, value in figures.items():
            self.samples.setdefault(f"{scenario}.{name}", {}).setdefault(subject, []).append(value)

    def fail(self, scenario: str, subject: str, reason: str) -> None:
        """Voids the subject's earlier samples too, or only its lucky runs would count."""
        self.failed.setdefault(scenario, {})[subject] = reason
        for metric, subjects in self.samples.items():
            if scenario_of(metric) == scenario:
                subjects.pop(subject, None)

    def has_failed(self, scenario: str, subject: str) -> bool:
        return subject in self.failed.get(scenario, {})

    def median(self, metric: str, subject: str) -> float | None:
        samples = self.samples.get(metric, {}).get(subject)
        return statistics.median(samples) if samples else None

    def why_lacking(self, metric: str, subject: str) -> str:
        if subject in self.missing:
            return "missing"
        return "failed" if self.has_failed(scenario_of(metric), subject) else "not run"

    def save(self, folder: Path, **derived: object) -> None:
        medians = {
            metric: {subject: self.median(metric, subject) for subject in subjects}
            for metric, subjects in self.samples.items()
        }
        text = json.dumps({**asdict(self), "medians": medians, **derived}, indent=1)
        try:
            folder.mkdir(parents=True, exist_ok=True)
            (folder / "results.json").write_text(text + "\n")
        except OSError as error:
            raise BenchError(f"Cannot write the results: {error}. Change --output.") from error

    @classmethod
    def load(cls, path: Path) -> Self:
        try:
            saved = json.loads(path.read_text())
            return cls(
                **{f.name: saved[f.name] for f in fields(cls)} | {"plan": Plan(**saved["plan"])}
            )
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise BenchError(f"Cannot read {path}: {error}. Name a run's results.json.") from error


def scenario_of(metric: str) -> str:
    return metric.partition(".")[0]


def percentile(values: Sequence[float], percent: int) -> float:
    """By nearest rank, so it is always one of the values."""
    return sorted(values)[math.ceil(len(values) * percent / 100) - 1]
