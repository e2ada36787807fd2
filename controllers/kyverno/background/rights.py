"""What RBAC has to grant for a rule to run standalone, as far as is known before a trigger."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from ....machinery import Kind
from ....policy import Form, KindSelector, Policy, Rule, globs, has_variables
from ...crdsync import SchemaRegistry

WATCH = ("list", "watch")


class Right(NamedTuple):
    verbs: tuple[str, ...]
    kind: Kind
    namespace: str  # empty for all


def rights_for(
    policy: Policy,
    rule: Rule,
    triggers: Iterable[Kind],
    made: Iterable[tuple[Form, Kind]],
    schemas: SchemaRegistry,
) -> Iterator[Right]:
    for kind in triggers:
        yield Right(("get", *WATCH), kind, policy.namespace)
    for form, kind in made:
        yield from _for_form(policy, rule, form, kind)
    yield from _for_targets(policy, rule, schemas)


def _for_form(policy: Policy, rule: Rule, form: Form, kind: Kind) -> Iterator[Right]:
    apply = policy.use_server_side_apply
    writing = ["get", "create", "patch"] if apply else ["get", "create"]
    reading = ["get", "list"] if form.type == "cloneList" else ["get"]
    if rule.synchronize:
        writing += ["delete"] if apply else ["delete", "update"]
        reading = ["get", *WATCH]
        yield Right(WATCH, kind, policy.namespace)
    yield Right(tuple(writing), kind, _scope(policy, form.namespace))
    if form.type != "data":
        yield Right(tuple(reading), kind, _scope(policy, form.source_namespace))


def _for_targets(policy: Policy, rule: Rule, schemas: SchemaRegistry) -> Iterator[Right]:
    """Only for main resources that are named in full. Running the rule shows the rest."""
    for target in rule.spec.mutate.targets if rule.mutates_existing else ():
        if _is_open_ended(target.api_version + target.kind):
            continue
        selector = KindSelector.join(target.api_version, target.kind)
        found = schemas.resources(selector.group, selector.version, selector.kind)
        if len(found) == 1 and not selector.subresource:
            yield Right(("get", "update"), found[0].kind, _scope(policy, target.namespace))


def _scope(policy: Policy, namespace: str) -> str:
    return policy.namespace or ("" if _is_open_ended(namespace) else namespace)


def _is_open_ended(text: str) -> bool:
    return has_variables(text) or globs.has_wildcard(text)
