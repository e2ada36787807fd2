"""The report: the targets with their verdicts, then every median and the setting."""

from collections.abc import Iterable, Sequence

from ..roster import PROGRAMS
from ..scenarios import SCENARIOS
from .metrics import Metric, metrics, times
from .results import Results, scenario_of
from .targets import MISSED, Verdict, judge_all


def render(results: Results) -> str:
    sections = {
        "Targets": _targets(results),
        "Medians": _medians(results),
        "Setting": _setting(results),
    }
    return "\n".join(f"## {title}\n\n{body}\n" for title, body in sections.items())


def _targets(results: Results) -> str:
    ran = {*map(scenario_of, results.samples), *results.failed}
    known = metrics(results.plan)
    rows = [
        _target_row(verdict, known[verdict.target.metric])
        for verdict in judge_all(results)
        if scenario_of(verdict.target.metric) in ran
    ]
    if not rows:
        return "The scenarios of this run have none."
    table = _table(["Work", "kubeloop", "Against", "Its figure", "Ratio", "Limit", "Verdict"], rows)
    if results.plan.has_target_sizes:
        return table
    return f"The targets are set for other sizes than this run's, so verdicts are hints.\n\n{table}"


def _target_row(verdict: Verdict, metric: Metric) -> list[str]:
    target = verdict.target
    against = target.against or ", ".join(target.peers)
    if len(target.peers) > 1 and verdict.peer:
        against += f" ({verdict.peer})"
    outcome = f"**{MISSED}**" if verdict.outcome == MISSED else verdict.outcome
    return [
        metric.title,
        "" if verdict.ours is None else metric.show(verdict.ours),
        against,
        "" if verdict.theirs is None else metric.show(verdict.theirs),
        "" if verdict.ratio is None else times(verdict.ratio),
        times(target.limit) if target.peers else metric.show(target.limit),
        f"{outcome}: {verdict.reason}" if verdict.reason else outcome,
    ]


def _medians(results: Results) -> str:
    """One table for the scenarios that have several peers, and one for the rest."""
    measured = {n: m for n, m in metrics(results.plan).items() if n in results.samples}
    crowded = {n: m for n, m in measured.items() if len(SCENARIOS[scenario_of(n)].subjects) > 2}
    rest = {name: metric for name, metric in measured.items() if name not in crowded}
    repeats = results.plan.repeats
    note = f"Each figure is the median of {repeats} runs, or of the number in brackets."
    tables = [_median_table(results, group) for group in (crowded, rest) if group]
    return "\n\n".join([note if repeats > 1 else "Each figure is from one run.", *tables])


def _median_table(results: Results, rows: dict[str, Metric]) -> str:
    entered = {subject for name in rows for subject in SCENARIOS[scenario_of(name)].subjects}
    chosen = {*results.versions, *results.missing}
    subjects = [subject for subject in PROGRAMS if subject in entered & chosen]

    def cell(name: str, subject: str) -> str:
        if subject not in SCENARIOS[scenario_of(name)].subjects:
            return ""
        median = results.median(name, subject)
        if median is None:
            return results.why_lacking(name, subject)
        runs = len(results.samples[name][subject])
        return rows[name].show(median) + (f" ({runs})" if runs != results.plan.repeats else "")

    body = [[metric.title, *(cell(name, s) for s in subjects)] for name, metric in rows.items()]
    return _table(["Work", *subjects], body)


def _setting(results: Results) -> str:
    lines = dict(results.setting)
    for kind, size in results.sizes.items():
        lines[f"{kind}s"] = "{mean:,} bytes of JSON on average ({min:,} to {max:,})".format(**size)
    for subject, versions in results.versions.items():
        lines[subject] = ", ".join(f"{name} {version}" for name, version in versions.items())
    for subject, reason in results.missing.items():
        lines[subject] = f"**missing**: {reason}"
    for scenario, failures in results.failed.items():
        for subject, reason in failures.items():
            lines[f"{subject} in `{scenario}`"] = f"**failed**: {reason}"
    return "\n".join(f"- {name}: {value}" for name, value in lines.items())


def _table(head: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in [head, ["---"] * len(head), *rows])
