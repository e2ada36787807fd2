"""Evaluates one rule for one trigger and carries it out. Both modes do all their writing here."""

import contextlib
import logging
import time
from collections.abc import Hashable, Iterator, Mapping
from typing import Any

from ....client import ApiError
from ....machinery import Key, Object
from ....policy import (
    Downstream,
    Evaluation,
    Rule,
    Skipped,
    SourceMissing,
    TargetMissing,
    Trigger,
    labels,
)
from ..kinds import NAMESPACE, Place, place_of
from .failures import FORESEEN, RuleFailed, describe, is_outage, refusal
from .kit import Kit
from .ownership import BY_TRIGGER, handles, is_copy, is_from
from .pairs import CREATE, Pair
from .reading import Reading
from .served import Active, Served

log = logging.getLogger("kubeloop.kyverno")


class Run:
    """Use it as a context manager, which raises RuleFailed at the end if anything failed."""

    def __init__(
        self, kit: Kit, served: Served, active: Active, pair: Pair, *, fresh: bool
    ) -> None:
        """`fresh`: the trigger has just changed, so its namespace's labels are read live."""
        self._kit, self._served, self._pair = kit, served, pair
        self._policy, self._rule = active.policy, active.rule
        self._reading = Reading(served.sources, pair, active.rule, fresh=fresh)
        self._engine = kit.engine_on(self._reading)
        self._errors: list[Exception] = []
        self._trigger: Trigger | None = None
        self._ran = False
        self._began = time.monotonic()
        self.patched: set[Hashable] = set()
        """The targets that need nothing more. Fill it to resume an earlier attempt."""
        self.served_before = False
        """Set it if the pair may have copies to prune even though the operation is CREATE."""

    @property
    def hears_of_sources(self) -> bool:
        return self._reading.watched

    def __enter__(self) -> "Run":
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if isinstance(error, FORESEEN):
            self._failed(error)
        elif error is not None:
            return
        if self._ran and not self._errors:
            following = self._reading.interests if self._rule.synchronize else set()
            self._served.sources.keep_only(self._pair, following)
        if self._trigger is not None:
            result = "error" if self._errors else "pass" if self._ran else "skip"
            seconds = time.monotonic() - self._began
            metrics = self._kit.services.metrics
            metrics.rule_ran(self._policy, self._rule, self._trigger, result, seconds)
        if self._errors:
            raise RuleFailed(self._errors) from None

    def mismatches(self, trigger: Trigger) -> bool:
        """Whether the trigger fails `match` or `exclude` under every operation."""
        reason = self._engine.mismatch(self._policy, self._rule, trigger, ignore_operations=True)
        return reason is not None

    def evaluate(self, trigger: Trigger, *, any_operation: bool = False) -> Skipped | Evaluation:
        self._trigger = self._trigger or trigger

        def evaluate(rule: Rule) -> Skipped | Evaluation:
            engine = self._engine
            return engine.evaluate(self._policy, rule, trigger, ignore_operations=any_operation)

        for rule in self._rivals():
            if not isinstance(evaluate(rule), Skipped):
                return Skipped("exception", f"applyRules is One, and {rule.name} applies")
        return evaluate(self._rule)

    def carry_out(self, evaluation: Evaluation, trigger: Trigger) -> None:
        self._trigger, self._ran = trigger, True
        if self._rule.generates:
            self._generate(evaluation, trigger)
        else:
            self._mutate(evaluation)

    def clean_up(self) -> None:
        """Delete all that the rule made for the trigger."""
        self._served.sources.forget(self._pair)
        for obj in self._owned():
            with self._apart():
                self._kit.ownership.delete(obj)

    def _rivals(self) -> list[Rule]:
        """Under `applyRules: One`, the earlier rules of the same type."""
        rules, own = self._policy.rules, self._rule
        earlier = rules[: rules.index(own)] if self._policy.apply_one else ()
        return [
            rule
            for rule in earlier
            if (rule.generates, rule.mutates_existing) == (own.generates, own.mutates_existing)
        ]

    def _generate(self, evaluation: Evaluation, trigger: Trigger) -> None:
        generated = evaluation.generate()
        for failure in generated.failures:
            self._failed(failure)
        for wanted in generated.downstream:
            with self._apart():
                self._write(wanted)
        # After any other failure, what is missing from the result may still be wanted.
        complete = all(isinstance(failure, SourceMissing) for failure in generated.failures)
        first = trigger.operation == CREATE and not self.served_before
        if complete and self._rule.synchronize and not first:
            self._prune({place_of(one.resource.kind, one.key) for one in generated.downstream})

    def _write(self, wanted: Downstream) -> None:
        kind, writer = wanted.resource.kind, self._kit.writer
        self._served.admit_kind(self._rule.name, kind)
        if wanted.source is not None:
            try:
                writer.mark_source(wanted.source)
            except ApiError as error:
                log.warning("%s cannot label its source: %s", self._pair, error)
        apply = self._policy.use_server_side_apply
        if self._rule.synchronize:
            cache = self._served.caches.downstream(kind)
            cached = None if cache is None else cache.lister.get(wanted.key)
            made = writer.synchronize(wanted, cached, apply=apply, expect_absent=cache is not None)
        else:
            made = writer.provide(wanted, apply=apply)
        if made is not None:
            log.debug("generated %s %s by %s", kind.kind, wanted.key, self._pair)
            self._kit.services.events.generated(self._policy, self._rule.name, made)

    def _prune(self, wanted: set[Place]) -> None:
        """Delete the copies whose source has gone."""
        lists = any(form.type == "cloneList" for form in self._rule.forms)
        if not (lists or self._reading.missing):
            return
        for obj in self._owned():
            if is_copy(obj) and place_of(obj.kind, obj.key) not in wanted:
                with self._apart():
                    if self._lost_its_source(obj, lists):
                        self._kit.ownership.delete(obj)

    def _lost_its_source(self, copy: Object, may_be_namesake: bool) -> bool:
        namespace = copy.labels.get(labels.SOURCE_NAMESPACE, "")
        if may_be_namesake:
            source = self._kit.cluster.read(
                copy.kind, Key(namespace, copy.name), metadata_only=True
            )
            return source is None or copy.labels.get(labels.SOURCE_UID) not in (None, source.uid)
        return self._reading.lacks_source_of(copy)

    def _owned(self) -> list[Object]:
        pair, unwatched = self._pair, []
        found: dict[str, Object] = {}
        for kind in self._served.entry(pair.rule).kinds:
            if (cache := self._served.caches.downstream(kind)) is None:
                unwatched.append(kind)
                continue
            for handle in handles(pair):
                found.update((obj.uid, obj) for obj in cache.lister.by_index(BY_TRIGGER, handle))
        found.update((obj.uid, obj) for obj in self._kit.ownership.of_pair(pair, unwatched))
        return [obj for obj in found.values() if is_from(obj, pair.policy, pair.rule)]

    def _mutate(self, evaluation: Evaluation) -> None:
        targets = evaluation.targets()
        for failure in targets.failures:
            # A namespace that is being emptied loses its targets as fast as its triggers.
            if not (isinstance(failure, TargetMissing) and self._is_in_going_namespace()):
                self._failed(failure)
        for target in targets.found:
            place = (target.entry, target.resource, target.key)
            if place not in self.patched:
                with self._apart(target.object):
                    if self._kit.mutator.mutate(evaluation, target):
                        self._kit.services.events.mutated(self._policy, target.object)
                    self.patched.add(place)

    def _is_in_going_namespace(self) -> bool:
        namespace, name = self._pair.trigger
        return self._kit.cluster.is_going(name if self._pair.kind == NAMESPACE else namespace)

    @contextlib.contextmanager
    def _apart(self, related: Mapping[str, Any] | None = None) -> Iterator[None]:
        """A failure within does not keep the run from its other objects."""
        try:
            yield
        except FORESEEN as error:
            self._failed(error, related)

    def _failed(self, error: Exception, related: Mapping[str, Any] | None = None) -> None:
        self._errors.append(error)
        if reason := refusal(error):
            self._kit.services.metrics.refused(self._policy, self._rule.name, reason)
        if not is_outage(error):
            related = related or (self._trigger.object if self._trigger else None)
            self._kit.report(self._policy, self._rule.name, describe(error), related)
