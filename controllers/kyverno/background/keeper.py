"""Takes one policy from what its record says to what it says now, and keeps it there.

The order is what makes a crash at any point safe: rules that have ended are withdrawn and wound
up, the record is written, and only then do rules come into force. Ready comes last.
"""

import math
import time
from collections.abc import Callable

from msgspec.structs import replace

from ....client import ApiError, NotLeader
from ....machinery import Key, Object
from ....policy import Policy, Rule
from ... import Controller, get_condition
from .book import Book, kind_of
from .checks import Checker, Finding, Verdict, is_ours, locked_part, refused_edits
from .endings import endings, wind_up
from .failures import FORESEEN, is_passing, refusal
from .kit import Kit
from .pairs import Pair
from .records import FORMAT, Mark, PolicyRecord, RuleRecord
from .served import Active, Served
from .stamps import stamp, version_of
from .standalone import Watches
from .status import write_status
from .sweep import Sweep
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
        home = kit.cluster.namespace(kit.services.namespace)
        self._home = "" if home is None else home.uid
        record = kit.records.load(key)
        # One that came from a backup speaks of uids that no longer exist.
        record = record if record is None or record.home == self._home else None
        self.served = Served(kit, key, record, work, look_again)
        self._watches = Watches(kit, self.served, self.sweep_soon) if standalone else None
        if self._watches is not None:
            self.served.caches = self._watches
        self._look_again = look_again
        self._verdict: Verdict | None = None
        self._check_at = 0.0
        self._pause = 0.5
        self._swept: dict[str, tuple[Active, float]] = {}
        self._reported: set[Finding] = set()

    def check_soon(self) -> None:
        """Any thread may call this, and `sweep_soon`."""
        self._check_at = 0.0
        self._look_again(0)

    def sweep_soon(self) -> None:
        self._swept = {}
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
        current = self._book.read(self._key)
        edits = refused_edits(current[1], self.served.record) if current and self._watches else []
        try:
            findings = self._wind_up_ended(current, edits)
        except NotYet:
            return _SOON
        if current is None:
            return None
        obj, policy = current
        record = self.served.record
        if record is None or record.uid == policy.uid:
            findings += self._bring_into_force(obj, policy, edits, {f.rule for f in findings})
        findings += [Finding(r, "", why) for r, why in self.served.refusals().items()]
        self._publish(policy, findings)
        pause = min(self._check_at - time.monotonic(), _LONGEST_PAUSE)
        pause = min(pause, 2.0) if self.served.has_progress else pause
        return _SOON if self.served.outdated_runs() else max(pause, _SOON)

    # Rules that have ended.

    def _wind_up_ended(
        self, current: tuple[Object, Policy] | None, edits: list[Finding]
    ) -> list[Finding]:
        served, wishes = self.served, self._book.wishes(self._key)
        if (record := served.record) is None:
            self._book.forget(self._key, wishes)
            return []
        replaced = current is None or current[1].uid != record.uid
        if replaced:
            live = self._kit.cluster.read(kind_of(self._key), self._key, metadata_only=True)
            if live is not None and live.uid == record.uid:
                raise NotYet  # the last leader knew more than our cache does
        elif current is not None and current[1].generation < record.generation:
            raise NotYet

        def as_last_seen(name: str, entry: RuleRecord) -> RuleRecord:
            if (wish := wishes.get((record.uid, name))) is None:
                return entry
            return replace(entry, **wish._asdict(), accounted=entry.accounted and wish.synchronize)

        served.revise_rules(as_last_seen)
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
                if current is None or isinstance(error, NotLeader) or error.transient:
                    raise
                message = f"cannot clean up after its earlier form: {error}"
                findings.append(Finding(name, refusal(error) or "invalid", message))
        done = ended.keys() - {finding.rule for finding in findings}
        if replaced and not findings:
            served.revise(lambda _: None)
        else:
            served.revise_rules(lambda name, entry: None if name in done else entry)
        if done:
            self._check_at = 0.0
        return findings

    # Rules that are to run.

    def _bring_into_force(
        self, obj: Object, policy: Policy, edits: list[Finding], held: set[str]
    ) -> list[Finding]:
        served, now = self.served, time.monotonic()
        unwell = self._watches is not None and self._watches.is_unwell()
        if self._verdict is None or served.policy is not policy or now >= self._check_at or unwell:
            self.save_checkpoints()
            self._check_at = math.inf  # before the checks, so that news during them is not lost
            self._verdict = None
            verdict = Checker(self._kit, policy, standalone=bool(self._watches)).verdict(edits)
            frozen = held | {edit.rule for edit in edits}
            served.revise(lambda record: self._recorded(record, obj, policy, verdict, frozen))
            self._activate(policy, verdict, held)
            self._pause = min(2 * self._pause, _LONGEST_PAUSE) if verdict.findings else 0.5
            pause = self._pause if verdict.findings else self._rescan
            self._verdict, self._check_at = verdict, min(self._check_at, now + pause)
        elif served.has_progress:
            self.save_checkpoints()
        findings = list(self._verdict.findings)
        if self._watches is not None:
            findings += self._watches.follow_downstream()
        return findings + self._sweep(now)

    def _recorded(
        self,
        record: PolicyRecord | None,
        obj: Object,
        policy: Policy,
        verdict: Verdict,
        frozen: set[str],
    ) -> PolicyRecord | None:
        rules = dict(record.rules) if record else {}
        for rule in policy.rules:
            if is_ours(rule) and rule.name not in frozen:
                entry = rules.get(rule.name) or self._first_entry(obj, rule, record is None)
                kinds = (*entry.kinds, *verdict.downstream.get(rule.name, ()))
                entry = replace(
                    entry,
                    synchronize=rule.synchronize,
                    orphan=rule.orphan_on_delete,
                    kinds=tuple(dict.fromkeys(kinds)),
                    accounted=entry.accounted and Traits.of(policy, rule).cleans_up,
                    accepted=locked_part(rule),
                )
                if self._watches is None:  # Kyverno's webhook sees the triggers, and we do not
                    entry = replace(entry, inherited=True, accounted=False, checkpoints={})
                rules[rule.name] = entry
        if not rules and record is None:
            return None
        reference, generation = policy.reference, policy.generation
        return PolicyRecord(FORMAT, reference, policy.uid, generation, self._home, rules)

    def _first_entry(self, obj: Object, rule: Rule, first_of_policy: bool) -> RuleRecord:
        # The cache has dropped the managedFields, which say when the policy was last edited.
        live = self._kit.cluster.read(obj.kind, obj.key, metadata_only=True)
        edited = stamp(live if live is not None and obj.generation > 1 else obj).theirs
        ready = get_condition(obj, "Ready") or {}
        return RuleRecord(
            identity=rule.identity,
            since=Mark(version_of(obj), edited),
            inherited=first_of_policy and ready.get("status") == "True",
            clones=any(form.type == "clone" for form in rule.forms),
        )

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
                if obstacle := self._attempt(name, lambda a=active: self._prepare(a)):  # type: ignore[misc]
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

    def _sweep(self, now: float) -> list[Finding]:
        findings, swept, busy = [], self._swept, self.served.outdated_runs()
        for name, active in self.served.rules.items():
            before, when = swept.get(name, (None, 0.0))
            # With no request there is no user, and a rule that reads one would render wrongly.
            blind = self._watches is None and (active.rule.matches_user or active.rule.reads_user)
            if name in busy or blind or (before is active and now < when + self._rescan):
                continue
            if obstacle := self._attempt(name, Sweep(self._kit, self.served, active).queue_work):
                findings.append(obstacle)
                continue
            if self._watches is not None:
                self._watches.revisit(active)
            swept[name] = active, now
        return findings

    def _attempt(self, rule: str, step: Callable[[], None]) -> Finding | None:
        """A step that is refused holds up only its own rule."""
        try:
            step()
        except NotLeader:
            raise
        except (*FORESEEN, TimeoutError) as error:
            if is_passing(error) and not isinstance(error, TimeoutError):
                raise
            return Finding(rule, refusal(error) or "invalid", str(error))
        return None

    def _publish(self, policy: Policy, findings: list[Finding]) -> None:
        # One with no reason was reported by the run that met it.
        for finding in {finding for finding in findings if finding.reason} - self._reported:
            self._kit.report(policy, finding.rule, finding.message)
            self._kit.services.metrics.refused(policy, finding.rule, finding.reason)
        self._reported = set(findings)
        obj = self._book.cached(self._key) if self._watches is not None else None
        if obj is not None and (obj.uid, obj.generation) == (policy.uid, policy.generation):
            write_status(self._kit.client, obj, policy, findings)
