"""One SVG of the main comparisons: a panel of bars for each, on a linear scale from zero."""

import math
from pathlib import Path

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ..roster import KUBELOOP, PROGRAMS, GoProgram
from .metrics import Metric, metrics
from .results import Results

_PANELS = (
    "pods.sync_cpu",
    "pods.growth",
    "pods.event_cpu",
    "pods.list_read_cpu",
    "children.cpu",
    "latency.p99",
)
_OURS, _GO, _PYTHON = "#d9541e", "#3b8fb5", "#9aa3ab"
# Text stays text, and the same figures give the same file.
_STYLE = {"svg.fonttype": "none", "svg.hashsalt": "kubeloop", "font.size": 9}


def draw(results: Results, path: Path) -> None:
    """Leaves no file if the run had none of the charted scenarios."""
    path.unlink(missing_ok=True)
    panels = [name for name in _PANELS if results.samples.get(name)]
    if not panels:
        return
    rows, known = math.ceil(len(panels) / 2), metrics(results.plan)
    with matplotlib.rc_context(_STYLE):
        figure = Figure(figsize=(10, 0.4 + 2 * rows), layout="constrained")
        figure.supxlabel("Medians. Shorter is better. Go is blue, other Python grey.", fontsize=9)
        for position, name in enumerate(panels, start=1):
            medians = {subject: results.median(name, subject) for subject in results.samples[name]}
            _panel(figure.add_subplot(rows, 2, position), known[name], medians)
        figure.savefig(path, metadata={"Date": None, "Creator": None})


def _panel(axes: Axes, metric: Metric, medians: dict[str, float]) -> None:
    subjects = sorted(medians, key=medians.__getitem__, reverse=True)
    values = [medians[subject] for subject in subjects]
    bars = axes.barh(subjects, values, color=[_colour(subject) for subject in subjects])
    axes.bar_label(bars, [metric.show(value) for value in values], padding=3)
    axes.set_title(metric.title, loc="left", fontsize=9, fontweight="bold")
    axes.margins(x=0.2)
    axes.set_xticks([])
    axes.tick_params(length=0)
    axes.spines[["top", "right", "bottom"]].set_visible(False)


def _colour(subject: str) -> str:
    if subject == KUBELOOP:
        return _OURS
    return _GO if isinstance(PROGRAMS[subject], GoProgram) else _PYTHON
