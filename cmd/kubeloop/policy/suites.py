"""`kubeloop policy test`: runs kyverno-test.yaml files. A broken one spares the others."""

import textwrap
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from ....policy import Manifest, Policy, PolicyError
from ... import program
from ...flags import Flags
from . import files
from .formats import Row, Suite, UserInfo, Values
from .judge import Judge, Verdict, policies_named
from .kinds import Kinds
from .offline import Identity, Snapshot
from .simulation import Simulation


def main(argv: list[str]) -> int:
    flags = Flags(
        "kubeloop policy test",
        "Runs every kyverno-test.yaml under the folders, hidden ones included. It counts the rows\n"
        "of `results`, and skips those that are about other rules than generate and mutate.",
        arguments="DIR...",
    )
    file_name = flags.string("file-name", "", "The name of the test files, if it is another.")
    roots = flags.parse(argv) or flags.fail("no folder given")
    names = (file_name.value,) if file_name.value else files.TEST_FILES
    counts, seen = Counter[str](), set[Path]()
    found_all = True
    for root in roots:
        paths = _find(Path(root), names)
        if not paths:
            found_all = False
            program.say(f"error: found no {names[0]} under {root}")
        for path in paths:
            if path.resolve() not in seen:
                seen.add(path.resolve())
                counts += _run_file(path)
    print(", ".join(f"{counts[word]} {word}" for word in ("passed", "failed", "skipped")))
    return program.OK if found_all and not counts["failed"] else program.FAILED


def _find(root: Path, names: tuple[str, ...]) -> list[Path]:
    if not root.is_dir():
        return [root] if root.exists() else []
    return [path for path in files.walk(root, hidden=True) if path.name in names]


def _run_file(path: Path) -> Counter[str]:
    print(path)
    counts = Counter[str]()
    for title, verdict in _verdicts(path):
        counts[verdict.word] += 1
        print(f"  {verdict.word:7}  {title}")
        if verdict.detail:
            print(textwrap.indent(verdict.detail.rstrip("\n"), " " * 11))
    return counts


def _verdicts(path: Path) -> Iterator[tuple[str, Verdict]]:
    try:
        suites = [files.read_fields(path, one, Suite) for one in files.read_documents(path)]
        if not any(suite.results or suite.checks for suite in suites):
            raise PolicyError(f"{path}: it has no results to check")
    except PolicyError as error:
        yield "the test file", Verdict("failed", str(error))
        return
    for suite in suites:
        try:
            judge = _run(path.parent, suite)
        except PolicyError as error:
            failed = Verdict("failed", str(error))
            yield from ((title, failed) for title in [*map(_title, suite.results)] or ["checks"])
            continue
        yield from ((_title(row), judge.verdict(row)) for row in suite.results)
        if suite.checks:
            files.warn([f"{path}: checks: assertion trees are passed over"])


def _run(folder: Path, suite: Suite) -> Judge:
    def objects(*names: str) -> list[Manifest]:
        return files.read_objects(folder / name for name in names if name)

    values = suite.values or Values()
    if suite.variables and not suite.values:
        values = files.read_one(folder / suite.variables, Values)
    user = files.read_one(folder / suite.userinfo, UserInfo) if suite.userinfo else UserInfo()
    paths = [folder / name for name in (*suite.policies, *suite.exceptions)]
    found = files.read_policies(paths, values.names())
    policies = [policy for _, policy in found.policies]
    triggers, targets = objects(*suite.resources), objects(*suite.target_resources)
    sources = [(row, obj) for row in suite.results for obj in objects(row.clone_source_resource)]

    kinds = Kinds([*triggers, *targets, *(obj for _, obj in sources)], policies)
    unique: dict[Identity, Manifest] = {}
    for trigger in map(kinds.placed, triggers):
        if unique.setdefault(Identity.of(trigger), trigger) is not trigger:
            files.warn([f"{Identity.of(trigger)} is a resource twice, and the first counts"])
    existing = [*unique.values(), *map(kinds.placed, targets)]
    simulation = Simulation(
        policies,
        Snapshot(kinds, existing, values.namespace_labels()),
        values,
        found.exceptions,
        user.requester(),
        _sources_by_rule(policies, [(row, kinds.placed(obj)) for row, obj in sources]),
    )
    outcomes = [outcome for trigger in unique.values() for outcome in simulation.run(trigger)]
    return Judge(folder, found, kinds, [Identity.of(obj) for obj in existing], outcomes)


def _sources_by_rule(
    policies: list[Policy], sources: list[tuple[Row, Manifest]]
) -> dict[tuple[str, str], list[Manifest]]:
    by_rule: dict[tuple[str, str], list[Manifest]] = {}
    for row, source in sources:
        for policy in policies_named(policies, row):
            for rule in [row.rule] if row.rule else policy.rule_types:
                by_rule.setdefault((policy.reference, rule), []).append(source)
    return by_rule


def _title(row: Row) -> str:
    subjects = ", ".join(f"{s.namespace}/{s.name}".lstrip("/") for s in row.subjects())
    rule = f"{row.policy}/{row.rule}".rstrip("/")
    return f"{rule} on {' '.join(filter(None, [row.kind, subjects or 'every resource']))}"
