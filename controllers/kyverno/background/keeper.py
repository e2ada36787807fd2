"""Takes one policy from what its record says to what it says now, and keeps it there.

The order is what makes a crash at any point safe: rules that have ended are withdrawn and wound
up, the record is written, and only then do rules come into force. Ready comes last.
"""

import functools
import math
import time
from collections.abc import Callable

from msgspec.structs import replace

from ....client import ApiError
from ....machinery import Key
from ....policy import Policy
from ... import Controller
from .book import Book, Current, Heard, kind_of
from .checks import Checker, Verdict
from .edits import refused_edits
from .endings import endings, wind_up
from .failures import refusal
from .findings import Finding, obstacle_to
from .kit import Kit
from .pairs import Pair
from .recording import Recording, as_wished
from .records import PolicyRecord
from .served import SAVE_CHECKPOINTS_AFTER, Active, Served
from .standalone import Watches
from .status import write_status
from .sweep import Sweep, Sweeps
from .traits import Traits

_SOON = 0.1  # while a worker or a cache has yet to catch up
_LONGEST_PAUSE = 30.0  # between checks of a rule that cannot run, and looks at the watches' health


class NotYet(Exception):
    """Nothing is wrong, and it is too early."""


class Keeper:
    def __init__(
        self,
        kit: Kit,
        book: Book,
        key: Key,
        work: Controller[Pair],
        look_again: Callable[[float], None],
        *,
        standalone: bool,
        rescan: float,
    ) -> None:
        self._kit, self._book, self._key, self._rescan = kit, book, key, rescan
        self._recording = Recording(kit, standalone=standalone)
        self.served = Served(kit, key, self._recording.load(key), work, look_again)
        self._watches = Watches(kit, self.served, self.sweep_soon) if standalone else None
        if self._watches is not None:
            self.served.caches = self._watches
        self._look_again = look_again
        self._verdict: Verdict | None = None
        self._check_at = 0.0
        self._pause = 0.5
        self._sweeps = Sweeps(kit, self.served, self._watches, rescan)
        self._reported: set[Finding] = set()

    def check_soon(self) -> None:
        """Any thread may call this, and `sweep_soon`."""
        self._check_at = 0.0
        self._look_again(0)

    def sweep_soon(self) -> None:
        self._sweeps.doubt()
        self._look_again(5)

    def close(self) -> None:
        self.served.put_in_force({})
        self.served.sources.close()
        if self._watches is not None:
            self._watches.close()

    def save_checkpoints(self) -> None:
        if self._watches is not None:
            self._watches.save_checkpoints()

    def advance(self) -> float | None:
        """Return the seconds until it should be called again, or None when all is over."""
        current, wishes = self._book.read(self._key)
        edits = refused_edits(current[1], self.served.record) if current and self._watches else []
        try:
            findings = self._wind_up_ended(current, wishes, edits)
        except NotYet:
            return _SOON
        if current is None:
            return None
        policy, record = current[1], self.served.record
        if record is None or record.uid == policy.uid:
            findings += self._bring_into_force(current, edits, {f.rule for f in findings})
        findings += [Finding(r, "", why) for r, why in self.served.refusals().items()]
        self._publish(policy, findings)
        pause = min(self._check_at - time.monotonic(), _LONGEST_PAUSE)
        pause = min(pause, SAVE_CHECKPOINTS_AFTER) if self.served.has_progress else pause
        return _SOON if self._sweeps.postponed else max(pause, _SOON)

    # Rules that have ended.

    def _wind_up_ended(
        self, current: Current | None, wishes: Heard, edits: list[Finding]
    ) -> list[Finding]:
        served = self.served
        if (record := served.record) is None:
            self._book.forget(self._key, wishes)
            return []
        if self._is_ahead(record, current):
            raise NotYet
        served.revise_rules(lambda name, entry: as_wished(entry, wishes.get((record.uid, name))))
        self._book.forget(self._key, wishes)
        ended = endings(record, current, {edit.rule for edit in edits})
        if ended.keys() & served.rules.keys():
            self._put_in_force({n: a for n, a in served.rules.items() if n not in ended})
        if ended.keys() & served.outdated_runs():
            raise NotYet
        findings = []
        for name, ending in ended.items():
            try:
                wind_up(self._kit, self._key, name, served.entry(name), ending)
            except ApiError as error:
                if current is None or error.transient:
                    raise
                message = f"cannot clean up after its earlier form: {error}"
                findings.append(Finding(name, refusal(error) or "invalid", message))
        done = ended.keys() - {finding.rule for finding in findings}
        if not findings and (current is None or current[1].uid != record.uid):
            served.revise(lambda _: None)
        else:
            served.revise_rules(lambda name, entry: None if name in done else entry)
        if done:
            self._check_at = 0.0
        return findings

    def _is_ahead(self, record: PolicyRecord, current: Current | None) -> bool:
        """Whether the last leader knew more than our watch has told us yet."""
        if current is not None and current[1].uid == record.uid:
            return current[1].generation < record.generation
        live = self._kit.cluster.read(kind_of(self._key), self._key, metadata_only=True)
        return live is not None and live.uid == record.uid

    # Rules that are to run.

    def _bring_into_force(
        self, current: Current, edits: list[Finding], held: set[str]
    ) -> list[Finding]:
        """`held`: the rules whose earlier form could not be wound up."""
        served, now = self.served, time.monotonic()
        unwell = self._watches is not None and self._watches.is_unwell()
        due = unwell or now >= self._check_at or served.policy is not current[1]
        if self._verdict is None or due:
            self._verdict = None  # so that a check that raises is made again
            self._verdict = self._check(current, edits, held, now)
        elif served.has_progress:
            self.save_checkpoints()
        findings = list(self._verdict.findings)
        if self._watches is not None:
            findings += self._watches.follow_downstream()
        return findings + self._sweeps.run_due(now)

    def _check(self, current: Current, edits: list[Finding], held: set[str], now: float) -> Verdict:
        self.save_checkpoints()
        self._check_at = math.inf  # before the checks, so that news during them is not lost
        verdict = Checker(self._kit, current[1], standalone=bool(self._watches)).verdict(edits)
        frozen = held | {edit.rule for edit in edits}
        self.served.revise(lambda record: self._recording.updated(record, current, verdict, frozen))
        self._activate(current[1], verdict, held)
        self._pause = min(2 * self._pause, _LONGEST_PAUSE) if verdict.findings else 0.5
        pause = self._pause if verdict.findings else self._rescan
        self._check_at = min(self._check_at, now + pause)
        return verdict

    def _activate(self, policy: Policy, verdict: Verdict, held: set[str]) -> None:
        served, rules = self.served, {}
        for rule in policy.rules:
            if (triggers := verdict.triggers.get(rule.name)) is None or rule.name in held:
                continue
            active = served.rules.get(rule.name)
            if active is None or active.policy is not policy or active.triggers != triggers:
                active = Active(policy, rule, Traits.of(policy, rule), triggers)
            rules[rule.name] = active
        if self._watches is not None:
            for name, active in list(rules.items()):
                if obstacle := obstacle_to(name, functools.partial(self._prepare, active)):
                    verdict.findings.append(obstacle)
                    del rules[name]
        self._put_in_force(rules)
        served.policy = policy
        self.save_checkpoints()

    def _prepare(self, active: Active) -> None:
        assert self._watches is not None
        self._watches.open_for(active)
        name = active.rule.name
        if active.traits.cleans_up and not self.served.entry(name).accounted:
            Sweep(self._kit, self.served, active).release_orphans()
            self.served.revise_rules(lambda n, e: replace(e, accounted=True) if n == name else e)

    def _put_in_force(self, rules: dict[str, Active]) -> None:
        self.served.put_in_force(rules)
        if self._watches is not None:
            self._watches.follow_triggers()

    def _publish(self, policy: Policy, findings: list[Finding]) -> None:
        # One with no reason was reported by the run that met it.
        for finding in {finding for finding in findings if finding.reason} - self._reported:
            self._kit.report(policy, finding.rule, finding.message)
            self._kit.services.metrics.refused(policy, finding.rule, finding.reason)
        self._reported = set(findings)
        obj = self._book.cached(self._key) if self._watches is not None else None
        if obj is not None and (obj.uid, obj.generation) == (policy.uid, policy.generation):
            write_status(self._kit.client, obj, policy, findings)
