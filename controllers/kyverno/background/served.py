"""One policy as this leader serves it: its rules in force, its record, and its waiting work.

The policy controller changes it, one reconcile at a time. Workers read it from any thread.
"""

import contextlib
import threading
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Protocol

from msgspec.structs import replace

from ....informers import Informer
from ....machinery import Key, Kind, Object
from ....policy import Policy, Rule
from ... import Controller
from .kit import Kit
from .ledger import Ledger
from .pairs import REFRESH, Pair
from .records import PolicyRecord, RuleRecord
from .sources import Sources
from .traits import Traits

SAVE_CHECKPOINTS_AFTER = 2.0  # which bounds both the writes and what a crash makes run twice


@dataclass(frozen=True, eq=False)
class Active:
    """A rule in force, at one generation of its policy."""

    policy: Policy
    rule: Rule
    traits: Traits
    triggers: tuple[Kind, ...]


class Caches(Protocol):
    """What standalone mode's watches can answer. None means: ask the server."""

    def trigger(self, active: Active, pair: Pair) -> Object | None: ...

    def downstream(self, kind: Kind) -> Informer | None: ...


class _NoCaches:
    def trigger(self, active: Active, pair: Pair) -> None:
        return None

    def downstream(self, kind: Kind) -> None:
        return None


class Served:
    def __init__(
        self,
        kit: Kit,
        key: Key,
        record: PolicyRecord | None,
        work: Controller[Pair],
        look_again: Callable[[float], None],
    ) -> None:
        """`look_again(seconds)` has the policy controller come back to it."""
        self.key, self._records, self._look_again = key, kit.records, look_again
        self.ledger = Ledger(work, self._settled)
        self.sources = Sources(
            kit.cluster, kit.informers, kit.bodies, lambda pair: self.ledger.add(pair, REFRESH)
        )
        self.caches: Caches = _NoCaches()
        self.policy: Policy | None = None
        """The generation that `rules` come from."""
        self.has_progress = False
        """Whether a checkpoint is worth saving."""
        self._saving = threading.Lock()  # held from reading `record` until it is replaced
        self.record = record
        self._lock = threading.Lock()  # guards the three fields below
        self.rules: Mapping[str, Active] = {}
        self._running = Counter[Active]()
        self._refusals: dict[Pair, str] = {}

    # Rules in force.

    def put_in_force(self, rules: Mapping[str, Active]) -> None:
        with self._lock:
            withdrawn, self.rules = self.rules.keys() - rules.keys(), rules
            self._refusals = {p: why for p, why in self._refusals.items() if p.rule in rules}
        if withdrawn:
            self.ledger.drop_rules(withdrawn.__contains__)
            self.sources.drop_rules(withdrawn.__contains__)

    @contextlib.contextmanager
    def running(self, rule: str) -> Iterator[Active | None]:
        """The rule if it is in force. A clean-up waits for the end of the block."""
        with self._lock:
            if (active := self.rules.get(rule)) is not None:
                self._running[active] += 1
        try:
            yield active
        finally:
            if active is not None:
                with self._lock:
                    self._running -= Counter([active])

    def outdated_runs(self) -> set[str]:
        """The rules that a worker is still running in a form that is no longer in force."""
        with self._lock:
            return {a.rule.name for a in self._running if self.rules.get(a.rule.name) is not a}

    # Refusals that only running a rule can show, for the policy's status.

    def note_refusal(self, pair: Pair, why: str | None) -> None:
        with self._lock:
            if (pair in self._refusals) == (why is not None):
                return
            if why is None:
                del self._refusals[pair]
            else:
                self._refusals[pair] = why
        self._look_again(0.5)

    def refusals(self) -> dict[str, str]:
        """The oldest of each rule."""
        with self._lock:
            return {pair.rule: why for pair, why in reversed(self._refusals.items())}

    # The record.

    def revise(self, change: Callable[[PolicyRecord | None], PolicyRecord | None]) -> None:
        """Change the record, first in the cluster. None deletes it."""
        with self._saving:
            record = change(self.record)
            if record is None:
                self._records.delete(self.key)
            elif record != self.record:
                self._records.save(record)
            self.record = record

    def revise_rules(self, change: Callable[[str, RuleRecord], RuleRecord | None]) -> None:
        """Change each rule's part of the record. None removes it."""

        def revised(record: PolicyRecord | None) -> PolicyRecord | None:
            if record is None:
                return None
            rules = {name: change(name, entry) for name, entry in record.rules.items()}
            return replace(record, rules={name: e for name, e in rules.items() if e is not None})

        self.revise(revised)

    def entry(self, rule: str) -> RuleRecord:
        """Every rule in force has one."""
        assert self.record is not None
        return self.record.rules[rule]

    def admit_kind(self, rule: str, kind: Kind) -> None:
        """Record a kind that a variable chose, before anything of that kind is made."""

        def with_kind(name: str, entry: RuleRecord) -> RuleRecord:
            fits = name == rule and kind not in entry.kinds
            return replace(entry, kinds=(*entry.kinds, kind)) if fits else entry

        if kind not in self.entry(rule).kinds:
            self.revise_rules(with_kind)
            self._look_again(0)

    def _settled(self) -> None:
        self.has_progress = True
        self._look_again(SAVE_CHECKPOINTS_AFTER)
