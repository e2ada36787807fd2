"""Holds one row of a test's `results` against what the rules did.

Kyverno lets many a wrong row pass, and so there are such rows in its users' tests. Here one passes,
with a remark, only if no file disagrees with what the policy made.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, NamedTuple

from ....policy import Manifest, Policy, PolicyError, labels
from . import display, files
from .formats import ResourceSpec, Row, spellings
from .kinds import Kinds
from .offline import Identity
from .simulation import Outcome

Word = Literal["passed", "failed", "skipped"]


class Verdict(NamedTuple):
    word: Word
    detail: str = ""


class _Remark(NamedTuple):
    text: str
    is_fault: bool = True


def policies_named(policies: Sequence[Policy], row: Row) -> list[Policy]:
    exact = [policy for policy in policies if policy.reference == row.policy]
    return exact or [p for p in policies if p.name == row.policy.rpartition("/")[2]]


@dataclass(frozen=True)
class Judge:
    folder: Path
    found: files.Policies
    kinds: Kinds
    objects: Sequence[Identity]  # the triggers and the targets
    outcomes: Sequence[Outcome]
    _files: dict[str, list[Manifest]] = field(default_factory=dict, init=False)

    def verdict(self, row: Row) -> Verdict:
        try:
            return self._verdict(row)
        except PolicyError as error:
            return Verdict("failed", str(error))

    def _verdict(self, row: Row) -> Verdict:
        policies = policies_named([policy for _, policy in self.found.policies], row)
        if not policies:
            for _, other in self.found.others:
                if row.policy in (other.key.name, str(other.key)):
                    return Verdict("skipped", f"a {other.kind} is passed over")
            raise PolicyError(f"there is no policy {row.policy} in the test's policies")
        names = spellings(row.rule) if row.rule else [n for p in policies for n in p.rule_types]
        types = {
            type_
            for policy in policies
            for name, type_ in policy.rule_types.items()
            if name in names or row.rule in spellings(name)
        }
        if types and not types & {"generate", "mutate"}:
            return Verdict("skipped", f"a {min(types)} rule is passed over")
        if not (wanted := row.result or row.status):
            raise PolicyError("the row has no result: give pass, skip, fail or error")
        if problems := [
            f"{path}: {problem}"
            for path, policy in self.found.policies
            for problem in policy.problems
            if policy in policies and problem.rule in ("", *names)
        ]:
            return Verdict("passed" if wanted == "error" else "failed", "\n".join(problems))
        references = {policy.reference for policy in policies}
        outcomes = [o for o in self.outcomes if o.policy.reference in references]
        remarks = []
        if types:
            outcomes = [o for o in outcomes if o.rule.name in names]
        else:
            missing = f"the policy {row.policy} has no rule {row.rule}".rstrip()
            outcomes = [o for o in outcomes if self._is_in_file(row, o)]
            if wanted != "pass" or not outcomes:
                raise PolicyError(missing)
            remarks.append(_Remark(missing, is_fault=False))
        subjects: Sequence[ResourceSpec | None] = row.subjects()
        for subject in subjects or [None]:
            remarks += self._remarks(row, wanted, subject, outcomes)
        word: Word = "failed" if any(remark.is_fault for remark in remarks) else "passed"
        return Verdict(word, "\n".join(dict.fromkeys(remark.text for remark in remarks)))

    def _remarks(
        self, row: Row, wanted: str, subject: ResourceSpec | None, outcomes: list[Outcome]
    ) -> Iterator[_Remark]:
        if subject and (named := self._named(subject)):
            outcomes = _about(named, outcomes)
        elif subject:
            # Kyverno then checks every resource. Here a file has to show what the row is about.
            missing = f"there is no {subject.name} among the test's resources"
            outcomes = [o for o in outcomes if self._is_in_file(row, o)]
            yield _Remark(missing, is_fault=not outcomes)
        outcomes = [o for o in outcomes if o.matched] or outcomes[:1]  # a rule has its copies
        in_file = [o for o in outcomes if o.matched and self._is_in_file(row, o)]
        others = [o for o in outcomes if o not in in_file and o.status == "pass"]
        if subject and wanted == "pass" and in_file and others and self._has_no_stray(row, in_file):
            yield _Remark(f"several objects are named {subject.name}; the file picks", False)
            outcomes = [o for o in outcomes if o not in others]
        statuses = {outcome.status for outcome in outcomes}
        status = next((s for s in ("error", "pass") if s in statuses), "skip")
        compared = outcomes if wanted == "pass" else [o for o in outcomes if o.matched]
        differences = [text for outcome in compared for text in self._differences(row, outcome)]
        reasons = "".join(f": {o.message}" for o in outcomes if o.status == status and o.message)
        if wanted == "fail":  # the row vouches that its file is not what the rule makes
            if status == "pass" and not differences:
                yield _Remark("expected fail, and got pass")
        elif status != wanted:
            accepted = self._kyverno_accepts(row, wanted, outcomes, differences)
            opening = "accepted as by Kyverno, though it " if accepted else ""
            yield _Remark(f"{opening}expected {wanted}, and got {status}{reasons}", not accepted)
        elif status == "pass" or (status == "skip" and in_file):
            yield from map(_Remark, differences)

    def _kyverno_accepts(
        self, row: Row, wanted: str, outcomes: list[Outcome], differences: list[str]
    ) -> bool:
        """It ignores the result of a rule that does not match, or that generates nothing."""
        if wanted == "skip":
            return all(o.rule.generates and o.status != "pass" for o in outcomes)
        vouched = [o for o in outcomes if not o.matched and self._is_in_file(row, o)]
        return wanted == "pass" and bool(vouched) and not differences

    def _named(self, subject: ResourceSpec) -> list[Identity]:
        named = [
            identity
            for identity in self.objects
            if identity.key.name == subject.name
            and (subject.namespace in ("", identity.key.namespace) or not identity.key.namespace)
        ]
        # Kyverno does not look at a row's kind, so there are tests in which it is wrong.
        return [identity for identity in named if identity.kind == subject.kind] or named

    def _expected(self, row: Row, outcome: Outcome) -> tuple[str, list[Manifest]]:
        """The name of the row's file for this kind of rule, and its objects."""
        patched = row.patched_resources or row.patched_resource
        name = row.generated_resource if outcome.rule.generates else patched
        if name not in self._files:
            objects = files.read_objects([self.folder / name] if name else [])
            self._files[name] = [self.kinds.placed(obj) for obj in objects]
        return name, self._files[name]

    def _made(self, outcome: Outcome) -> list[Manifest]:
        if outcome.rule.generates:
            return [self.kinds.placed(obj) for obj in outcome.generated]
        has_subject = outcome.target or not outcome.rule.mutates_existing
        return [self.kinds.placed(outcome.final)] if outcome.final and has_subject else []

    def _is_in_file(self, row: Row, outcome: Outcome) -> bool:
        made = {Identity.of(obj) for obj in self._made(outcome)}
        return bool(made) and any(Identity.of(o) in made for o in self._expected(row, outcome)[1])

    def _has_no_stray(self, row: Row, outcomes: list[Outcome]) -> bool:
        """A document that is about nothing may be a misspelt one that is about the others."""
        known = {Identity.of(obj) for outcome in self.outcomes for obj in self._made(outcome)}
        return all(Identity.of(obj) in known for obj in self._expected(row, outcomes[0])[1])

    def _differences(self, row: Row, outcome: Outcome) -> Iterator[str]:
        made = self._made(outcome)
        if not made and outcome.status != "pass":
            return
        name, expected = self._expected(row, outcome)
        if not name:
            return
        if not made:
            yield f"nothing was generated, and {name} was expected"
        for actual in made:
            identity = Identity.of(actual)
            same = [obj for obj in expected if Identity.of(obj) == identity]
            if not same and len(expected) != 1:
                yield f"{name} does not hold {identity}"
            elif text := display.diff(
                _comparable((same or expected)[0]), _comparable(actual), name, "actual"
            ):
                yield text


def _about(named: list[Identity], outcomes: list[Outcome]) -> list[Outcome]:
    return (
        [o for o in outcomes if o.target in named]
        or [o for o in outcomes if Identity.of(o.trigger) in named]
        # A target that no trigger led to.
        or [o for o in outcomes if not o.target and o.rule.mutates_existing]
    )


def _comparable(obj: Manifest) -> Any:
    """Without the labels that name uids, and whatever is empty."""
    given = obj["metadata"].get("labels") or {}
    kept = {name: value for name, value in given.items() if not name.startswith(labels.PREFIX)}
    metadata = {**obj["metadata"], "labels": {labels.MANAGED_BY: labels.MANAGER, **kept}}
    return _tidy({**obj, "metadata": metadata})


def _tidy(value: Any) -> Any:
    if isinstance(value, dict):
        members = {name: _tidy(item) for name, item in value.items()}
        return {name: item for name, item in members.items() if item is not None} or None
    if isinstance(value, list):
        return [item for item in map(_tidy, value) if item is not None] or None
    return value
