"""How many objects of each type there are. No object's contents are read, and none of its code run.

It sees what the garbage collector tracks: containers and instances, but not strings or bytes.
"""

import gc
import resource
import sys
import threading
from collections import Counter
from dataclasses import dataclass
from itertools import chain, islice, starmap
from pathlib import Path

_MAX_OBJECTS = 5_000_000
_MAX_TYPES = 50


@dataclass(frozen=True)
class TypeCount:
    type: str
    count: int
    change: int | None  # since the summary before, if there was one


@dataclass(frozen=True)
class Heap:
    resident_bytes: int | None
    peak_resident_bytes: int
    allocated_blocks: int
    collections: list[int]  # by generation
    objects: int
    complete: bool  # false if there were too many to count
    types: list[TypeCount]


class Census:
    def __init__(self) -> None:
        self._lock = threading.Lock()  # guards _previous, and lets one count run at a time
        self._previous: Counter[str] | None = None

    def take(self) -> Heap:
        with self._lock:
            before = self._previous
            counts = self._previous = _count()
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        return Heap(
            resident_bytes=_resident(),
            peak_resident_bytes=peak if sys.platform == "darwin" else peak * 1024,
            allocated_blocks=sys.getallocatedblocks(),
            collections=[generation["collections"] for generation in gc.get_stats()],
            objects=counts.total(),
            complete=counts.total() < _MAX_OBJECTS,
            types=[
                TypeCount(name, count, None if before is None else count - before[name])
                for name, count in counts.most_common(_MAX_TYPES)
            ],
        )


def _count() -> Counter[str]:
    # One call into C both fetches the objects and lets go of them, so no other thread runs in
    # between. A thread that is building a tuple fails if anyone else holds a reference to it.
    objects = chain.from_iterable(starmap(gc.get_objects, [()]))
    types = list(map(type, islice(objects, _MAX_OBJECTS)))
    by_id = dict(zip(map(id, types), types, strict=True))  # a metaclass may forbid hashing
    counts = Counter[str]()
    for identity, count in Counter(map(id, types)).items():
        kind = by_id[identity]
        name = f"{getattr(kind, '__module__', 'builtins')}.{kind.__qualname__}"
        counts[name.removeprefix("builtins.")] += count
    return counts


def _resident() -> int | None:
    try:
        return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize()
    except OSError:
        return None
