"""The targets, and whether a run met them. One that lacks any figure is not judged."""

from dataclasses import dataclass
from typing import Any

from ..roster import CONTROLLER_RUNTIME, DYNAMIC, KOPF, KUBELOOP, PROTOBUF, PYTHON_PEERS, STDLIB
from .results import Results

MET, MISSED, NOT_JUDGED = "met", "missed", "not judged"

# "Costs the same" needs a margin for noise. A cost that followed the cache would be ten times.
_SAME = 1.25


@dataclass(frozen=True)
class Target:
    """kubeloop's median of `metric` is at most `limit` times the lowest median of `peers`.

    With no peers, `limit` bounds the median itself.
    """

    metric: str
    limit: float
    peers: tuple[str, ...] = ()
    peer_metric: str = ""  # when it is not `metric`
    against: str = ""  # what to call the yardstick, when its name is not enough


def _python(metric: str, limit: float) -> Target:
    return Target(metric, limit, PYTHON_PEERS, against="best Python peer")


def _tenfold(figure: str, limit: float) -> Target:
    return Target(f"scale.{figure}", limit, (KUBELOOP,), f"lookups.{figure}", "a tenth of the Pods")


TARGETS = (
    _python("pods.sync_cpu", 1 / 3),
    Target("pods.sync_cpu", 1 / 2, (DYNAMIC,)),
    Target("pods.sync_cpu", 1.5, (PROTOBUF,)),
    Target("pods.growth", 0.4, (PROTOBUF,)),
    Target("pods.peak_growth", 1.3, (KUBELOOP,), "pods.growth", "its settled growth"),
    _python("pods.event_cpu", 1 / 3),
    Target("pods.event_cpu", 1.25, (PROTOBUF,)),
    Target("children.wall", 1.25, (CONTROLLER_RUNTIME,)),
    Target("children.cpu", 1 / 3, (KOPF,)),
    Target("latency.p99", 2, (CONTROLLER_RUNTIME,)),
    Target("queue.plain_cpu", 1, (STDLIB,)),
    Target("queue.metered_cpu", 2, (STDLIB,)),
    _tenfold("sync_cpu", 11),
    _tenfold("growth", 11),
    _tenfold("get_cpu", _SAME),
    _tenfold("by_index_cpu", _SAME),
    _tenfold("namespace_cpu", _SAME),
    Target("idle.share", 0.005),
    # The costs that decoding on first use moves elsewhere.
    _python("specs.sync_cpu", 1),
    _python("specs.event_cpu", 1),
    _python("pods.list_cpu", 1),
    _python("pods.list_read_cpu", 1),
)


@dataclass(frozen=True)
class Verdict:
    target: Target
    outcome: str
    ours: float | None = None
    peer: str | None = None
    theirs: float | None = None
    ratio: float | None = None
    reason: str = ""

    def to_json(self) -> dict[str, Any]:
        rest = {name: value for name, value in vars(self).items() if name != "target"}
        return {"metric": self.target.metric, "limit": self.target.limit, **rest}


def judge_all(results: Results) -> list[Verdict]:
    return [judge(target, results) for target in TARGETS]


def judge(target: Target, results: Results) -> Verdict:
    ours = results.median(target.metric, KUBELOOP)
    peer_metric = target.peer_metric or target.metric
    needed = [(target.metric, KUBELOOP), *((peer_metric, peer) for peer in target.peers)]
    for metric, subject in needed:
        # Also when other Python peers did run: the absent one might have been the best.
        if results.median(metric, subject) is None:
            reason = f"{subject} {results.why_lacking(metric, subject)}"
            return Verdict(target, NOT_JUDGED, ours, reason=reason)
    if not target.peers:
        return Verdict(target, MET if ours < target.limit else MISSED, ours)
    theirs, peer = min((results.median(peer_metric, peer), peer) for peer in target.peers)
    if theirs <= 0:
        return Verdict(target, NOT_JUDGED, ours, peer, theirs, reason="too small to measure")
    ratio = ours / theirs
    return Verdict(target, MET if ratio <= target.limit else MISSED, ours, peer, theirs, ratio)
