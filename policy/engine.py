"""Evaluates one rule for one trigger: exceptions, match, context, preconditions, then its work.

An Engine holds no state, and any thread may use it. An Evaluation remembers the context entries
that it has loaded, and belongs to one thread. Every error names its policy, rule and field.
"""

from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from dataclasses import replace

from . import confinement
from .conditions import unmet
from .context import with_context
from .errors import NoSuchKind, PolicyError, collected, located, moved
from .expressions import Environment
from .generate import generate, resource_of, source_resources
from .inspection import Survey
from .lookups import ContextSources, Objects
from .manifests import Manifest
from .matching import Matcher
from .model import (
    Form,
    Generated,
    Policy,
    PolicyException,
    Presets,
    Problem,
    Rule,
    Settings,
    Skipped,
    Target,
    Targets,
    Trigger,
)
from .mutate import Patcher
from .patches import MergeKeys, built_in_merge_keys
from .policy_exceptions import excepts
from .request import trigger_scope
from .scope import FOREIGN, Scope, Value, World
from .targets import find_targets, target_resources
from .templates import has_variables


class Engine:
    def __init__(
        self,
        objects: Objects,
        sources: ContextSources,
        *,
        settings: Callable[[], Settings] = Settings,
        exceptions: Callable[[], Iterable[PolicyException]] = tuple,
        merge_keys: MergeKeys = built_in_merge_keys,
    ) -> None:
        self._objects = objects
        self._sources = sources
        self._settings = settings
        self._exceptions = exceptions
        self._merge_keys = merge_keys

    def mismatch(
        self, policy: Policy, rule: Rule, trigger: Trigger, *, ignore_operations: bool = False
    ) -> str | None:
        """Why `match` or `exclude` rules the trigger out, or None. No context is loaded."""
        matcher = Matcher(trigger, self._objects, ignore_operations=ignore_operations)
        with located(_place(policy, rule)):
            return _mismatch(policy, rule, matcher)

    def evaluate(
        self,
        policy: Policy,
        rule: Rule,
        trigger: Trigger,
        *,
        ignore_operations: bool = False,
        presets: Presets | None = None,
    ) -> "Skipped | Evaluation":
        """Raises PolicyError. If a look-up failed, that is its `__cause__`."""
        matcher = Matcher(trigger, self._objects, ignore_operations=ignore_operations)
        with located(_place(policy, rule)):
            base = trigger_scope(self._world(policy, presets or Presets()), trigger)
            for exception in self._exceptions():
                if excepts(exception, rule, matcher, base):
                    return Skipped("exception", f"the PolicyException {exception.key} applies")
            if reason := _mismatch(policy, rule, matcher):
                return Skipped("match", reason)
            scope = _admitted(base, rule)
        if isinstance(scope, Skipped):
            return scope
        return Evaluation(rule, trigger, base, scope, self._merge_keys)

    def check(self, policy: Policy) -> tuple[Problem, ...]:
        """What only the cluster and the settings can tell: these rules would fail when they run."""
        return tuple(
            Problem(rule.name, "", str(failure), policy.reference, isinstance(failure, NoSuchKind))
            for rule in policy.rules
            for failure in self._check(policy.namespace, rule)
        )

    def _check(self, home: str, rule: Rule) -> list[PolicyError]:
        failures: list[PolicyError] = []
        for field, form in zip(rule.spec.generate.patterns, rule.forms, strict=False):
            with collected(failures, field):
                self._check_form(home, form)
        for selector in rule.target_kinds:
            with collected(failures, "mutate.targets"):
                target_resources(self._objects, home, selector)
        for field, entry in Survey(rule.spec).entries:
            with collected(failures, field):
                confinement.check_calls(home, entry, self._settings())
        return failures

    def _check_form(self, home: str, form: Form) -> None:
        for kind in form.source_kinds:
            if not has_variables(kind):
                source_resources(self._objects, kind)
        if form.type != "cloneList" and not has_variables(form.api_version + form.kind):
            resource = resource_of(self._objects, form.api_version, form.kind)
            confinement.check_scope(home, resource)
            if resource.namespaced and not form.namespace:
                raise PolicyError(f"the namespace is missing, and a {form.kind} needs one")

    def _world(self, policy: Policy, presets: Presets) -> World:
        settings = self._settings()
        environment = Environment(
            default_registry=settings.default_registry,
            write_default_registry=settings.write_default_registry,
            addresses=self._sources.addresses,
        )
        return World(policy, self._objects, self._sources, settings, environment, presets)


class Evaluation:
    """A rule that applies to its trigger. `Engine.evaluate` makes it."""

    def __init__(
        self, rule: Rule, trigger: Trigger, base: Scope, scope: Scope, merge_keys: MergeKeys
    ) -> None:
        self._rule = rule
        self._trigger = trigger
        self._base = base  # without the rule's context
        self._scope = scope
        self._merge_keys = merge_keys
        self._place = _place(scope.world.policy, rule)

    def generate(self) -> Generated:
        """Raises LimitExceeded. Other failures are in the result."""
        with self._working():
            generated = generate(self._scope, self._rule, self._trigger)
        return replace(generated, failures=self._placed(generated.failures))

    def targets(self) -> Targets:
        """Raises LimitExceeded. Other failures are in the result."""
        with self._working():
            targets = find_targets(self._scope, self._rule)
        return replace(targets, failures=self._placed(targets.failures))

    def patch(self, target: Target, current: Manifest | None = None) -> Manifest | Skipped:
        """The target as it should be. Raises PolicyError.

        `current` is the target read again after a conflict. Every context entry is then loaded
        again too, since one of them may hold that same object.
        """
        obj = target.object if current is None else current
        entry = self._rule.spec.mutate.targets[target.entry]
        with self._working(f", target {target.resource.kind.kind} {target.key}"):
            scope = self._scope if current is None else _admitted(self._base, self._rule)
            if isinstance(scope, Skipped):
                return scope
            scope = scope.distrusting(obj).bind(target=Value(obj, FOREIGN))
            scope = with_context(scope, entry.context)
            field = f"mutate.targets[{target.entry}].preconditions"
            if reason := unmet(scope, entry.preconditions, field):
                return Skipped("preconditions", reason)
            return self._patched(scope, obj)

    def patch_trigger(self) -> Manifest | Skipped:
        """For a mutate rule without targets: the trigger as admission would leave it."""
        with self._working():
            return self._patched(self._scope, self._trigger.object)

    def _working(self, detail: str = "") -> AbstractContextManager[None]:
        self._scope.world.stopwatch.restart()
        return located(self._place + detail)

    def _patched(self, scope: Scope, obj: Manifest) -> Manifest | Skipped:
        patched = Patcher(self._rule, self._merge_keys).run(scope, obj)
        return Skipped("unchanged", "the patch changes nothing") if patched is None else patched

    def _placed(self, failures: list[PolicyError]) -> list[PolicyError]:
        return [moved(failure, self._place) for failure in failures]


def _place(policy: Policy, rule: Rule) -> str:
    return f"policy {policy.reference}, rule {rule.name}"


def _mismatch(policy: Policy, rule: Rule, matcher: Matcher) -> str | None:
    if policy.namespace and matcher.key.namespace != policy.namespace:
        return f"it is outside the Policy's namespace, {policy.namespace}"
    if reason := matcher.why_not(rule.spec.match):
        return reason
    return "it is excluded" if matcher.excluded_by(rule.spec.exclude) else None


def _admitted(base: Scope, rule: Rule) -> Scope | Skipped:
    scope = with_context(base, rule.spec.context)
    reason = unmet(scope, rule.spec.preconditions)
    return Skipped("preconditions", reason) if reason else scope
