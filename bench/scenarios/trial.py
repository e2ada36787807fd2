"""What a scenario is, and what it is given."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from ..cluster.load import Cluster
from ..plan import Plan
from ..process import Process

Figures = dict[str, float]  # seconds, bytes or plain ratios


@dataclass(frozen=True)
class Trial:
    """One subject's turn."""

    subject: str
    spawn: Callable[[], Process]
    cluster: Cluster
    plan: Plan


@dataclass(frozen=True)
class Scenario:
    run: Callable[[Trial], Figures]
    subjects: tuple[str, ...]
    slow: tuple[str, ...] = ()  # these get the plan's slow_repeats
    once: bool = False  # one long observation takes the place of repeats


def cost_of_a_round(
    process: Process, label: str, do: str, *, seconds: float = 1.0, **arguments: Any
) -> tuple[float, Any]:
    """Have the subject loop over something quick. Gives the CPU of one round, and the reply."""
    with process.measure(label, settle=False) as cost:
        reply = process.ask(do, seconds=seconds, **arguments)
    return cost.cpu / reply["rounds"], reply
