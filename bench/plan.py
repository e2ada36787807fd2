"""How much work a run does. The defaults are the sizes that the targets speak of."""

from dataclasses import dataclass, field
from typing import Any

from .cluster.identity import PER_NAMESPACE
from .errors import BenchError

WORKERS = 10
SCALE = 10
EVENT_RATE = 400
CHANGE_RATE = 100
IDLE_INFORMERS, IDLE_CONTROLLERS = 50, 10


def _size(default: float, meaning: str) -> Any:
    return field(default=default, metadata={"help": meaning})


@dataclass(frozen=True)
class Plan:
    objects: int = _size(10_000, f"objects in a cache; `scale` has {SCALE} times as many")
    events: int = _size(1_000, "watch events that each cache receives")
    parents: int = _size(2_000, "Widgets that a controller reconciles")
    changes: int = _size(1_000, "changes whose delay is timed")
    idle_seconds: int = _size(30, "how long the idle process is watched")
    repeats: int = _size(3, "processes for each subject and scenario")
    slow_repeats: int = _size(1, "the most repeats for a peer that is far behind")

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if value < 1:
                raise BenchError(f"--{name.replace('_', '-')} is {value}. Give 1 or more.")
        for name in ("objects", "parents"):
            if getattr(self, name) % PER_NAMESPACE:
                raise BenchError(f"--{name} fills whole namespaces. Give a multiple of 100.")
        if self.objects * SCALE > 999_900:
            raise BenchError("--objects is more than etcd can hold tenfold. Give 99,900 or fewer.")

    @property
    def has_target_sizes(self) -> bool:
        return (self.objects, self.parents) == (FULL.objects, FULL.parents)


FULL = Plan()
QUICK = Plan(objects=2_000, events=400, parents=500, changes=400, idle_seconds=5, repeats=1)
