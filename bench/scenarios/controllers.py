"""Scenarios for controllers: throughput, delay, parallelism and rest."""

import time
from functools import cache

from ..cluster import identity
from ..cluster.load import paced
from ..errors import SubjectFailed
from ..plan import CHANGE_RATE, IDLE_CONTROLLERS, IDLE_INFORMERS, WORKERS
from ..report.results import percentile
from ..roster import FREE_THREADED, KOPF
from ..subjects.arithmetic import burn
from .trial import Figures, Trial

_BURNT_WIDGETS = 300


def children(trial: Trial) -> Figures:
    cluster, count = trial.cluster, trial.plan.parents
    cluster.fresh_widgets(count)
    with trial.spawn() as process:
        if trial.subject == KOPF:
            process.ask("connect", workers=WORKERS)
        with process.measure("children") as cost:
            process.ask("children", count=count, workers=WORKERS, expect={"count": count})
    wanted = {identity.uid(n): {"size": str(cluster.widgets.spec(n)["size"])} for n in range(count)}
    if cluster.children() != wanted:
        raise SubjectFailed("the ConfigMaps on the server do not match their Widgets")
    return {"wall": cost.wall, "cpu": cost.cpu}


def latency(trial: Trial) -> Figures:
    # No Widget changes twice, so a queue has nothing to fold and every change is timed.
    count = trial.plan.parents
    changes = min(trial.plan.changes, count)
    trial.cluster.fresh_widgets(count)
    with trial.spawn() as process:
        process.ask("follow", count=count, events=changes, workers=WORKERS, expect={"count": count})
        process.settle()
        with process.measure("changes", settle=False):
            stamps = [trial.cluster.stamp_widget(n) for n in paced(range(changes), CHANGE_RATE)]
            reply = process.ask("delays", expect={"count": changes, "checksum": sum(stamps)})
    delays = [microseconds / 1e6 for microseconds in reply["delays"]]
    return {"p50": percentile(delays, 50), "p99": percentile(delays, 99)}


def threads(trial: Trial) -> Figures:
    count = min(_BURNT_WIDGETS, trial.plan.parents)
    trial.cluster.fresh_widgets(count)
    answer = cache(burn)
    expect = {
        "count": count,
        "checksum": sum(answer(trial.cluster.widgets.spec(n)["size"]) for n in range(count)),
        "gil": trial.subject != FREE_THREADED,
    }
    wall = {}
    for workers in (1, 2):
        with trial.spawn() as process, process.measure(f"{workers}-workers", settle=False) as cost:
            process.ask("burn", count=count, workers=workers, expect=expect)
        wall[workers] = cost.wall
    return {"wall_1": wall[1], "wall_2": wall[2], "speedup": wall[1] / wall[2]}


def idle(trial: Trial) -> Figures:
    namespaces = trial.cluster.empty_namespaces(IDLE_INFORMERS)
    with trial.spawn() as process:
        process.ask("idle", namespaces=namespaces, controllers=IDLE_CONTROLLERS)
        process.settle()
        with process.measure("idle", settle=False) as cost:
            time.sleep(trial.plan.idle_seconds)
        # A process whose watches had died would be idle too.
        for namespace in namespaces:
            trial.cluster.add_config_map(namespace)
        process.ask("woken", expect={"count": len(namespaces)})
    return {"share": cost.cpu / cost.wall}
