"""Holds one row of a test's `results` against what the rules did."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, NamedTuple

from ....policy import Manifest, Policy, PolicyError, labels
from . import display, files
from .formats import ResourceSpec, Row, spellings
from .kinds import Kinds
from .offline import Identity
from .simulation import Outcome


class Verdict(NamedTuple):
    word: Literal["passed", "failed", "skipped"]
    detail: str = ""


def policies_named(policies: Sequence[Policy], row: Row) -> list[Policy]:
    exact = [policy for policy in policies if policy.reference == row.policy]
    return exact or [p for p in policies if row.policy in (p.name, f"default/{p.reference}")]


@dataclass(frozen=True)
class Judge:
    folder: Path
    found: files.Policies
    kinds: Kinds
    objects: Sequence[Identity]  # the triggers and the targets
    outcomes: Sequence[Outcome]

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
        if not types:
            raise PolicyError(f"the policy {row.policy} has no rule {row.rule}".rstrip())
        references = {policy.reference for policy in policies}
        outcomes = [
            o for o in self.outcomes if o.policy.reference in references and o.rule.name in names
        ]
        subjects: Sequence[ResourceSpec | None] = row.subjects()
        faults = [
            fault
            for subject in subjects or [None]
            for fault in self._faults(row, wanted, self._about(subject, outcomes))
        ]
        return Verdict("failed" if faults else "passed", "\n".join(dict.fromkeys(faults)))

    def _about(self, subject: ResourceSpec | None, outcomes: list[Outcome]) -> list[Outcome]:
        """The outcomes that count: a name may fit several objects, and a rule has its copies."""
        if subject:
            named = [
                identity
                for identity in self.objects
                if identity.key.name == subject.name
                and (
                    subject.namespace in ("", identity.key.namespace) or not identity.key.namespace
                )
            ]
            # Kyverno does not look at a row's kind, so there are tests in which it is wrong.
            named = [identity for identity in named if identity.kind == subject.kind] or named
            if not named:
                raise PolicyError(f"there is no {subject.name} among the test's resources")
            outcomes = (
                [o for o in outcomes if o.target in named]
                or [o for o in outcomes if Identity.of(o.trigger) in named]
                # A target that no trigger led to.
                or [o for o in outcomes if not o.target and o.rule.mutates_existing]
            )
        return [outcome for outcome in outcomes if outcome.matched] or outcomes[:1]

    def _faults(self, row: Row, wanted: str, outcomes: list[Outcome]) -> Iterator[str]:
        statuses = {outcome.status for outcome in outcomes}
        status = next((s for s in ("error", "pass") if s in statuses), "skip")
        differences = [text for outcome in outcomes for text in self._differences(row, outcome)]
        if wanted == "fail":  # the row vouches that its file is not what the rule makes
            if status == "pass" and not differences:
                yield "expected fail, and got pass"
            return
        if status != wanted:
            reasons = "".join(
                f": {o.message}" for o in outcomes if o.status == status and o.message
            )
            yield f"expected {wanted}, and got {status}{reasons}"
        elif status != "error":
            yield from differences

    def _differences(self, row: Row, outcome: Outcome) -> Iterator[str]:
        if outcome.rule.generates:
            name, made = row.generated_resource, outcome.generated
            if name and not made and outcome.status == "pass":
                yield f"nothing was generated, and {name} was expected"
        else:
            name = row.patched_resources or row.patched_resource
            has_subject = outcome.target or not outcome.rule.mutates_existing
            made = [outcome.final] if outcome.final and has_subject else []
        if not name or not made or not outcome.matched:
            return
        expected = [self.kinds.placed(obj) for obj in files.read_objects([self.folder / name])]
        for actual in map(self.kinds.placed, made):
            identity = Identity.of(actual)
            same = [obj for obj in expected if Identity.of(obj) == identity]
            if not same and len(expected) != 1:
                yield f"{name} does not hold {identity}"
            elif text := display.diff(
                _comparable((same or expected)[0]), _comparable(actual), name, "actual"
            ):
                yield text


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
