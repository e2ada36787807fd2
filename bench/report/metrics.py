"""What each reported metric is called, and how its values are written."""

from collections.abc import Callable
from dataclasses import dataclass

from ..plan import CHANGE_RATE, IDLE_CONTROLLERS, IDLE_INFORMERS, SCALE, WORKERS, Plan


def digits(value: float) -> str:
    """Three significant digits, and never an exponent."""
    return f"{value:,.0f}" if abs(value) >= 99.95 else f"{value:#.3g}"


def seconds(value: float) -> str:
    for unit, size in (("s", 1), ("ms", 1e-3), ("µs", 1e-6)):
        if value >= size:
            return f"{digits(value / size)} {unit}"
    return f"{digits(value * 1e9)} ns"


def megabytes(value: float) -> str:
    return f"{digits(value / 1e6)} MB"


def percent(value: float) -> str:
    return f"{value * 100:.3f} %"


def times(value: float) -> str:
    return f"{value:.2f}\N{MULTIPLICATION SIGN}"


@dataclass(frozen=True)
class Metric:
    title: str
    show: Callable[[float], str] = seconds


def metrics(plan: Plan) -> dict[str, Metric]:
    """In the order of the report."""
    pods, tenfold = f"{plan.objects:,} Pods", f"{plan.objects * SCALE:,} Pods"
    children = f"A child for each of {plan.parents:,} Widgets, {WORKERS} workers"
    delay = f"Change to reconcile at {CHANGE_RATE}/s"
    idle = f"{IDLE_INFORMERS} idle informers and {IDLE_CONTROLLERS} idle controllers"
    return {
        **_cache("pods", "Pod", plan.objects),
        "specs.sync_cpu": Metric(f"Sync {pods}, handler reads each spec: CPU"),
        "specs.growth": Metric(f"Sync {pods}, handler reads each spec: memory growth", megabytes),
        "specs.event_cpu": Metric("Pod watch event, handler reads the spec: CPU"),
        **_cache("widgets", "Widget", plan.objects),
        "children.wall": Metric(f"{children}: wall time"),
        "children.cpu": Metric(f"{children}: CPU"),
        "latency.p50": Metric(f"{delay}: median"),
        "latency.p99": Metric(f"{delay}: p99"),
        "startup.wall": Metric("Start-up, to a cache of 100 Pods: wall time"),
        "startup.cpu": Metric("Start-up, to a cache of 100 Pods: CPU"),
        "startup.memory": Metric("Base memory, with a cache of 100 Pods", megabytes),
        "queue.plain_cpu": Metric("Queue add, get, done: CPU"),
        "queue.metered_cpu": Metric("Queue add, get, done, with metrics: CPU"),
        **_lookups("lookups", pods),
        **_lookups("scale", tenfold),
        "idle.share": Metric(f"{idle}: share of a core", percent),
        "threads.wall_1": Metric("CPU-bound reconciler, 1 worker: wall time"),
        "threads.wall_2": Metric("CPU-bound reconciler, 2 workers: wall time"),
        "threads.speedup": Metric("CPU-bound reconciler: speed-up from the second worker", times),
    }


def _cache(scenario: str, kind: str, count: int) -> dict[str, Metric]:
    objects = f"{count:,} {kind}s"
    return {
        f"{scenario}.sync_cpu": Metric(f"Sync {objects}: CPU"),
        f"{scenario}.sync_wall": Metric(f"Sync {objects}: wall time"),
        f"{scenario}.growth": Metric(f"Sync {objects}: memory growth", megabytes),
        f"{scenario}.peak_growth": Metric(f"Sync {objects}: peak growth", megabytes),
        f"{scenario}.collected_growth": Metric(
            f"{objects}: growth after a forced collection", megabytes
        ),
        f"{scenario}.event_cpu": Metric(f"{kind} watch event, to a handler: CPU"),
        f"{scenario}.list_cpu": Metric(f"List {objects} from the cache: CPU"),
        f"{scenario}.list_read_cpu": Metric(f"List {objects} and read each spec: CPU"),
        f"{scenario}.list_at_cpu": Metric(f"List {objects} and read each spec with `at`: CPU"),
    }


def _lookups(scenario: str, pods: str) -> dict[str, Metric]:
    return {
        f"{scenario}.sync_cpu": Metric(f"At {pods}: sync CPU"),
        f"{scenario}.growth": Metric(f"At {pods}: memory growth", megabytes),
        f"{scenario}.get_cpu": Metric(f"At {pods}: `get`"),
        f"{scenario}.by_index_cpu": Metric(f"At {pods}: `by_index`"),
        f"{scenario}.namespace_cpu": Metric(f"At {pods}: list one namespace"),
    }
