"""What is due for each pair of one policy, from the event until the work is done."""

import threading
from collections.abc import Callable

from ... import Controller
from .pairs import Due, Pair
from .records import Mark, checkpoint_name


class Ledger:
    def __init__(self, work: Controller[Pair], on_settled: Callable[[], None]) -> None:
        """`on_settled` is called when a checkpoint may be able to move."""
        self._work, self._on_settled = work, on_settled
        self._lock = threading.Lock()  # guards both
        self._waiting: dict[Pair, Due] = {}
        self._taken: dict[Pair, Due] = {}

    def add(self, pair: Pair, due: Due, *, after: float = 0, low_priority: bool = False) -> None:
        with self._lock:
            earlier = self._waiting.get(pair)
            self._waiting[pair] = due if earlier is None else earlier.then(due)
        self._work.enqueue(pair, after=after, low_priority=low_priority)

    def take(self, pair: Pair) -> Due | None:
        """Follow it with `settle` or `put_back`."""
        with self._lock:
            if (due := self._waiting.pop(pair, None)) is not None:
                self._taken[pair] = due
            return due

    def settle(self, pair: Pair) -> None:
        with self._lock:
            due = self._taken.pop(pair)
        if due.mark is not None:
            self._on_settled()

    def put_back(self, pair: Pair, due: Due) -> None:
        with self._lock:
            del self._taken[pair]
            later = self._waiting.get(pair)
            self._waiting[pair] = due if later is None else due.then(later)

    def drop_rules(self, gone: Callable[[str], bool]) -> None:
        with self._lock:
            self._waiting = {p: due for p, due in self._waiting.items() if not gone(p.rule)}

    def limits(self) -> dict[tuple[str, str], Mark]:
        """By rule and trigger kind, the point before the earliest event that is still owed."""
        limits: dict[tuple[str, str], Mark] = {}
        with self._lock:
            owed = [*self._waiting.items(), *self._taken.items()]
        for pair, due in owed:
            place = pair.rule, checkpoint_name(pair.kind)
            if due.mark and (place not in limits or due.mark.version < limits[place].version):
                limits[place] = due.mark
        return limits
