"""The status page. What is wrong comes first, and colour is kept for it."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime
from typing import Any

from .layout import Html, Tone, duration, page, pill, size, table, tag, tile
from .snapshot import ControllerStatus, as_controller

_PROBLEMS_SHOWN = 6
_SLOW = 60.0  # a reconcile this old stands out
_TONES: dict[str, Tone] = {
    **dict.fromkeys(("running", "watching"), "good"),
    **dict.fromkeys(("syncing", "listing", "stopping"), "warn"),
    **dict.fromkeys(("failing", "dead"), "bad"),
}


def overview(status: Mapping[str, Any], refresh: float | None) -> str:
    """`status` is a `snapshot`."""
    count = len(status["problems"])
    verdict = f"{count} problem{'s' * (count > 1)}" if count else "All is well"
    standby = bool(status["leader"]) and not status["leader"]["leading"]
    return page(
        "Status",
        _banner(verdict, status["problems"]),
        tag(
            "div.tiles",
            tile("Manager", status["state"].capitalize(), status["server"]),
            _leader(status["leader"]),
            _probe("Liveness", status["healthz"]),
            _probe("Readiness", status["readyz"]),
        ),
        *(_runnable(runnable, standby) for runnable in status["runnables"]),
        _informers(status["informers"]),
        tag("footer", f"As of {datetime.now(UTC):%Y-%m-%d %H:%M:%S} UTC"),
        links=[
            ("Stop refreshing", "/debug") if refresh else ("Auto-refresh", "/debug?refresh=2"),
            ("JSON", "/debug/status.json"),
        ],
        title=verdict,
        refresh=refresh,
    )


def _banner(verdict: str, problems: Sequence[str]) -> Html:
    lines = list(problems[:_PROBLEMS_SHOWN])
    if more := len(problems) - len(lines):
        lines.append(f"and {more} more")
    listed = tag("ul", *(tag("li", line) for line in lines)) if lines else None
    return tag(f"div.banner.{'bad' if lines else 'good'}", tag("h2", verdict), listed)


def _leader(leader: Mapping[str, Any] | None) -> Html:
    if not leader:
        return tile("Leader", "No election", "Everything runs here")
    lines = [
        f"Lease {leader['lease']}, term {leader['transitions'] + 1}",
        f"Held by {leader['holder'] or 'nobody'}",
    ]
    if not leader["leading"]:
        lines.append(f"Standing as {leader['identity']}")
    role = "Leading" if leader["leading"] else "Standby"
    return tile("Leader", role, "\n".join(lines), "bad" if leader["error"] else "plain")


def _probe(label: str, results: Mapping[str, str | None]) -> Html:
    if failed := [name for name, reason in results.items() if reason is not None]:
        return tile(label, "Failing", ", ".join(failed), "bad")
    return tile(label, "Passing", ", ".join(results))


def _runnable(runnable: Mapping[str, Any], standby: bool) -> Html:
    details = runnable["status"]
    controller = as_controller(details)
    heading = [tag("h2", runnable["name"])]
    if standby and runnable["needs_lease"]:
        heading.append(pill("waits for the Lease"))
    elif controller:
        heading.append(pill(controller.state, _TONES.get(controller.state, "plain")))
    kind = "Controller" if controller else "Runnable"
    heading.append(
        tag("span.aside", kind if runnable["needs_lease"] else f"{kind}, needs no lease")
    )
    if controller:  # a subclass may have added to its status
        details = {k: v for k, v in details.items() if k not in ControllerStatus.__struct_fields__}
    return tag(
        "section",
        tag("div.heading", *heading),
        *(_controller(controller) if controller else ()),
        tag("div.details", _generic(details)) if details else None,
    )


def _controller(status: ControllerStatus) -> Iterator[Html]:
    errors = status.results.get("error", 0)
    figures = {
        "Queued": f"{status.depth:,}",
        "Workers busy": f"{len(status.running)} / {status.workers}",
        "On a timer": f"{status.delayed:,}",
        "Retrying": tag("span.bad" if status.failing else "span", f"{status.failing:,}"),
        "Reconciles": f"{sum(status.results.values()):,}",
        "Errors": f"{errors:,}",
    }
    yield tag("dl.figures", *(tag("div", tag("dt", k), tag("dd", v)) for k, v in figures.items()))
    if status.running:
        yield table(
            ["Running.key", "Attempt.number", "Age.number", "Causes.wide"],
            (
                (
                    job.key,
                    job.attempt,
                    pill(duration(job.age), "warn") if job.age >= _SLOW else duration(job.age),
                    _causes(job.causes),
                )
                for job in sorted(status.running, key=lambda job: -job.age)
            ),
        )
    if status.retrying:
        yield table(
            ["Retrying.key", "Failures.number", "Next in.number", "Last error and causes.wide"],
            (
                (
                    job.key,
                    job.attempts,
                    duration(job.retry_in),
                    tag("div", tag("p.bad", job.error), _causes(job.causes)),
                )
                for job in sorted(status.retrying, key=lambda job: (-job.attempts, job.key))
            ),
        )
    if (unlisted := status.failing - len(status.retrying)) > 0:
        yield tag("p.note", f"{unlisted:,} more keys are being retried, and are not listed.")


def _causes(causes: Sequence[str]) -> Html:
    return tag("p.quiet", " · ".join(causes))


def _generic(value: object) -> Html:
    if isinstance(value, dict) and value:
        pairs = (tag("div", tag("dt", k), tag("dd", _generic(v))) for k, v in value.items())
        return tag("dl", *pairs)
    if isinstance(value, list) and value:
        return tag("ul", *(tag("li", _generic(item)) for item in value))
    if value is None or isinstance(value, dict | list):
        return tag("span.quiet", "none")
    return tag("span", f"{value:.10g}" if isinstance(value, float) else value)


def _informers(informers: Sequence[Mapping[str, Any]]) -> Html | None:
    if not informers:
        return None
    columns = ["Informer.name", "State.state", "Last contact.number", "Objects.number"]
    columns += ["Size.number", "Backlog.number", "Lists.number", "Errors.number"]
    worst_first = sorted(informers, key=lambda informer: _TONES.get(informer["state"]) != "bad")
    heading = tag("div.heading", tag("h2", "Caches"))
    rows = (row for informer in worst_first for row in _informer(informer))
    return tag("section", heading, table(columns, rows))


def _informer(status: Mapping[str, Any]) -> Iterator[Sequence[object]]:
    tone = _TONES.get(status["state"], "plain")
    lost, contact = status["failing_seconds"], status["seconds_since_contact"]
    backlogs = "\n".join(f"{name}: {count}" for name, count in status["backlogs"].items())
    yield (
        status["name"],
        pill(f"{status['state']} for {duration(lost)}" if lost else status["state"], tone),
        duration(contact) + ("" if contact is None else " ago"),
        f"{status['objects']:,}",
        size(status["bytes"]),
        tag("span", f"{sum(status['backlogs'].values()):,}", title=backlogs),
        f"{status['lists']:,}",
        f"{status['errors']:,}",
    )
    if error := status["last_error"]:
        yield [tag("p.bad", error) if tone == "bad" else tag("p.quiet", f"Earlier: {error}")]
