"""`kubeloop policy apply`: what some policies would do for some objects."""

from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from msgspec.structs import replace

from ....machinery import is_dns_label
from ....policy import PolicyError, autogen
from ....policy.yaml_reader import parse_yaml
from ... import program
from ...flags import Flags
from . import display, files
from .formats import UserInfo, Values
from .kinds import Kinds
from .offline import Identity, Snapshot
from .simulation import OPERATIONS, Outcome, Simulation

_TAKE_FILES = ("resource", "existing", "exception")


def main(argv: list[str]) -> int:
    flags = Flags(
        "kubeloop policy apply",
        "Prints what generate and mutate rules would do, and why the others would do nothing.\n"
        "It reads only files. A folder stands for the files in it, and - for standard input.",
        arguments="POLICY... --resource FILE...",
    )
    resources = flags.repeated("resource", "Files of the objects to try as triggers.")
    existing = flags.repeated(
        "existing",
        "Files of further objects: clone sources, targets, ConfigMaps, Namespaces, CRDs.",
    )
    exceptions = flags.repeated("exception", "Files of PolicyExceptions.")
    values_file = flags.string("values-file", "", "A Values file, as for Kyverno's command line.")
    settings = flags.repeated("set", "NAME=VALUE gives a variable a value, which is read as YAML.")
    userinfo = flags.string("userinfo", "", "A UserInfo file: who makes the request.")
    operation = flags.choice(
        "operation", "CREATE", "What happens to the triggers.", choices=OPERATIONS
    )
    policy_paths = flags.parse(_flags_first(argv))
    if not policy_paths:
        flags.fail("no policy given: name its file before --resource")
    if not resources.value:
        flags.fail("no objects given: name their files after --resource")

    values = files.read_one(Path(values_file.value), Values) if values_file.value else Values()
    given = dict(_setting(flags, text) for text in settings.value)
    if operation.given:
        given["request.operation"] = operation.value
    values = replace(values, global_values=values.global_values | given)
    found = files.read_policies(map(Path, [*policy_paths, *exceptions.value]), values.names())
    triggers = files.read_objects(map(Path, resources.value), strict=True)
    others = files.read_objects(map(Path, existing.value), strict=True)
    user = files.read_one(Path(userinfo.value), UserInfo) if userinfo.value else UserInfo()
    counts = Counter(errors=_report_policies(found))
    if not found.policies:
        others_found = "".join(f", only {identity}" for _, identity in found.others[:1])
        where = ", ".join(policy_paths)
        raise PolicyError(f"there is no ClusterPolicy or Policy in {where}{others_found}")
    if not triggers:
        raise PolicyError(f"there is no object in {', '.join(resources.value)}")

    policies = [policy for _, policy in found.policies]
    kinds = Kinds([*triggers, *others], policies)
    snapshot = Snapshot(kinds, map(kinds.placed, [*triggers, *others]), values.namespace_labels())
    simulation = Simulation(policies, snapshot, values, found.exceptions, user.requester())
    paths = {id(policy): path for path, policy in found.policies}
    for trigger in map(kinds.placed, triggers):
        for outcome in _worth_telling(simulation.run(trigger)):
            counts += _report(outcome, paths[id(outcome.policy)])
    print("#", ", ".join(f"{counts[w]} {w}" for w in ("generated", "patched", "skipped", "errors")))
    return program.FAILED if counts["errors"] else program.OK


def _flags_first(argv: list[str]) -> list[str]:
    """Rearrange for Go's syntax, which has one value to a flag and no flag after an argument."""
    options: list[str] = []
    arguments: list[str] = []
    words, listing = iter(argv), ""
    for word in words:
        if word == "--":
            arguments += words
        elif word.startswith("-") and word != "-":
            name, equals, _ = word.lstrip("-").partition("=")
            listing = name if name in _TAKE_FILES else ""
            options.append(word)
            if not equals and name not in ("h", "help", "version"):
                if (value := next(words, None)) is None:
                    return options
                options.append(value)
        elif listing:
            options.append(f"--{listing}={word}")
        else:
            arguments.append(word)
    return [*options, "--", *arguments]


def _setting(flags: Flags, text: str) -> tuple[str, object]:
    name, equals, value = text.partition("=")
    if not name or not equals:
        flags.fail(f"--set takes NAME=VALUE, not {text!r}")
    try:
        return name, parse_yaml(value) if value else ""
    except PolicyError as error:
        flags.fail(f"--set {name}: {error}")


def _report_policies(found: files.Policies) -> int:
    """Say what is not run, and return the number of problems."""
    for path, identity in found.others:
        print(f"# {path}: {identity} is passed over: it is no Kyverno ClusterPolicy or Policy")
    for path, policy in found.policies:
        for name in policy.passed_over:
            print(
                f"# {policy.reference}/{name} is passed over: "
                f"it is a {policy.rule_types[name]} rule"
            )
        if not policy.rule_types and not policy.problems:
            program.say(f"warning: {path}: policy {policy.reference} has nothing in spec.rules")
        for problem in policy.problems:
            program.say(f"error: {path}: {problem}")
    return sum(len(policy.problems) for _, policy in found.policies)


def _worth_telling(outcomes: list[Outcome]) -> Iterable[Outcome]:
    """The author wrote no autogen rule, and need not hear that one does not match."""
    return (o for o in outcomes if o.matched or not o.rule.name.startswith(autogen.PREFIX))


def _report(outcome: Outcome, path: Path) -> Counter[str]:
    head = f"# {outcome.policy.reference}/{outcome.rule.name} on {Identity.of(outcome.trigger)}"
    if outcome.status == "error":
        program.say(f"error: {path}: {outcome.message} (trigger {Identity.of(outcome.trigger)})")
        return Counter(errors=1)
    if outcome.after:
        name = str(outcome.target or Identity.of(outcome.trigger))
        print(f"{head} patches {name if outcome.target else 'it'}")
        print(display.diff(outcome.before, outcome.after, name, f"{name}, patched"), end="")
        return Counter(patched=1)
    for manifest in outcome.generated:
        if not is_dns_label(namespace := manifest["metadata"].get("namespace", "default")):
            program.say(f"warning: {path}: {head[2:]}: no namespace can be named {namespace!r}")
        print(f"{head} generates {Identity.of(manifest)}\n---\n{display.as_yaml(manifest)}", end="")
    if outcome.generated:
        return Counter(generated=len(outcome.generated))
    reason = outcome.message or "there is nothing to generate"
    print(f"{head} {f'skips {outcome.target}' if outcome.target else 'is skipped'}: {reason}")
    return Counter(skipped=1)
