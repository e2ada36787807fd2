"""Turns a run's samples into JSON, Markdown and a chart."""

from pathlib import Path

from . import markdown
from .results import Results
from .targets import judge_all


def write(results: Results, folder: Path) -> str:
    """Write results.json, results.md and results.svg, and return the Markdown."""
    from . import chart  # late: the rest of the harness works without matplotlib

    results.save(folder, targets=[verdict.to_json() for verdict in judge_all(results)])
    text = markdown.render(results)
    (folder / "results.md").write_text(text)
    chart.draw(results, folder / "results.svg")
    return text
