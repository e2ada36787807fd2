"""PolicyExceptions: which rules a trigger is excused from."""

from collections.abc import Mapping
from typing import Any

from . import globs, schema
from .checks import Checker
from .conditions import unmet
from .errors import PolicyError, located
from .inspection import Survey
from .manifests import key_of
from .matching import Matcher
from .model import PolicyException, Rule
from .scope import Scope


def compile_exception(manifest: Mapping[str, Any]) -> PolicyException:
    """Raises PolicyError."""
    key = key_of(manifest)
    with located(f"PolicyException {key}"):
        spec = schema.read(manifest.get("spec"), schema.ExceptionSpec)
        survey = Survey(schema.RuleSpec(preconditions=spec.conditions))
        checker = Checker("")
        checker.match("match", spec.match)
        checker.expressions(survey)
        for field, message in checker.faults:
            raise PolicyError(f"{field.replace('preconditions', 'conditions')}: {message}")
        return PolicyException(key, survey.reads_only_metadata(), spec)


def excepts(exception: PolicyException, rule: Rule, matcher: Matcher, scope: Scope) -> bool:
    names_rule = any(
        globs.matches(name, rule.name)
        for excepted in exception.spec.exceptions
        if excepted.policy_name == scope.world.policy.reference
        for name in excepted.rule_names
    )
    if not names_rule or matcher.why_not(exception.spec.match):
        return False
    try:
        return not unmet(scope, exception.spec.conditions)
    except PolicyError:
        return False  # someone else's faulty exception must not stop the rule
