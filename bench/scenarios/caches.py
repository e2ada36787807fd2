"""Scenarios for informers: filling a cache, keeping it current, and reading it."""

from ..cluster import identity
from ..cluster.load import paced
from ..cluster.population import Population
from ..plan import EVENT_RATE, SCALE
from ..process import Process
from .trial import Figures, Trial, cost_of_a_round


def startup(trial: Trial) -> Figures:
    count = identity.PER_NAMESPACE
    trial.cluster.pods.resize(trial.plan.objects)
    with trial.spawn() as process:
        namespace = identity.namespace(0)
        process.ask(
            "sync",
            kind="Pod",
            namespace=namespace,
            count=count,
            events=0,
            read=False,
            expect={"count": count},
        )
        figures = {"wall": process.age, "cpu": process.cpu}
        process.settle()
        return {**figures, "memory": process.resident}


def pods(trial: Trial) -> Figures:
    return _life_of_a_cache(trial, trial.cluster.pods)


def widgets(trial: Trial) -> Figures:
    return _life_of_a_cache(trial, trial.cluster.widgets)


def specs(trial: Trial) -> Figures:
    """Like `pods`, with a handler that reads a field of every spec."""
    population, count, events = trial.cluster.pods, trial.plan.objects, trial.plan.events
    population.resize(count)
    with trial.spawn() as process:
        figures = _sync(process, population, count, events=events, read=True)
        return {**figures, "event_cpu": _event(process, population, count, events, read=True)}


def lookups(trial: Trial) -> Figures:
    return _lookups(trial, trial.plan.objects)


def scale(trial: Trial) -> Figures:
    return _lookups(trial, trial.plan.objects * SCALE)


def _life_of_a_cache(trial: Trial, population: Population) -> Figures:
    count, events = trial.plan.objects, trial.plan.events
    population.resize(count)
    with trial.spawn() as process:
        figures = _sync(process, population, count, events=events, read=False)
        figures["event_cpu"] = _event(process, population, count, events, read=False)
        process.ask("collect")
        figures["collected_growth"] = process.resident - figures["base"]
        figures["list_cpu"] = _list(process, population, count, read=False)
        figures["list_read_cpu"] = _list(process, population, count, read=True)
        if trial.subject == "kubeloop":
            expect = {"count": count, "checksum": population.checksum(range(count))}
            figures["list_at_cpu"], _ = cost_of_a_round(
                process, "list-at", "list_at", seconds=0.3, expect=expect
            )
        return figures


def _lookups(trial: Trial, count: int) -> Figures:
    population = trial.cluster.pods
    population.resize(count)
    target = {
        "namespace": identity.namespace(0),
        "name": population.name(0),
        "node": identity.node(0),
    }
    found = {"get": 1, "by_index": identity.PER_NODE, "namespace": identity.PER_NAMESPACE}
    with trial.spawn() as process:
        figures = _sync(process, population, count, events=0, read=False)
        process.ask("index")
        process.settle()
        for by, expected in found.items():
            figures[f"{by}_cpu"], _ = cost_of_a_round(
                process, by, "lookup", by=by, expect={"count": expected}, **target
            )
        return figures


def _sync(
    process: Process, population: Population, count: int, *, events: int, read: bool
) -> Figures:
    expect = {"count": count, "checksum": population.checksum(range(count)) if read else 0}
    kind = population.resource.kind
    base = process.resident
    with process.measure("sync") as cost:
        process.ask(
            "sync", kind=kind, namespace="", count=count, events=events, read=read, expect=expect
        )
    return {
        "sync_cpu": cost.cpu,
        "sync_wall": cost.wall,
        "base": base,
        "growth": process.resident - base,
        "peak_growth": process.peak_resident - base,
    }


def _event(
    process: Process, population: Population, count: int, events: int, *, read: bool
) -> float:
    numbers = [position % count for position in range(events)]
    expect = {"count": events, "checksum": population.checksum(numbers) if read else 0}
    with process.measure("events") as cost:
        for number in paced(numbers, EVENT_RATE):
            population.rewrite([number])
        process.ask("updates", expect=expect)
    return cost.cpu / events


def _list(process: Process, population: Population, count: int, *, read: bool) -> float:
    expect = {"count": count, "checksum": population.checksum(range(count)) if read else 0}
    label = "list-read" if read else "list"
    return cost_of_a_round(process, label, "list", seconds=0.3, read=read, expect=expect)[0]
