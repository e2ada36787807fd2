"""The names that an expression can see, and whose text each of them holds.

Only the author's text is ever searched for variables. So every value carries its origins: none
for what the policy spells out, a ConfigMap's key for what came from it, and FOREIGN for the
trigger, the target and whatever a call returns, which may be the trigger again. An expression's
result has the origins of every name that it reads.

A Scope never changes, and binding a name makes another. One thread uses them all.
"""

import csv
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from ..machinery import Key
from .errors import LimitExceeded, PolicyError, Unavailable
from .expressions import Environment, root_names, search
from .limits import MAX_RULE_SECONDS
from .lookups import ContextSources, Objects
from .manifests import Manifest, key_of
from .model import Policy, Presets, Settings

WHOLE_CONTEXT = "@"  # among an expression's root names

Origins = frozenset[Key]
FOREIGN: Origins = frozenset({Key("", "")})


class Value(NamedTuple):
    data: Any
    origins: Origins = frozenset()
    size: int = 0  # what it adds to the size of the context


class Stopwatch:
    """Counts this thread's processor time, to which waiting adds nothing."""

    def __init__(self) -> None:
        self.restart()

    def restart(self) -> None:
        self._started = time.thread_time()

    def check(self) -> None:
        if time.thread_time() - self._started > MAX_RULE_SECONDS:
            raise LimitExceeded(f"the rule takes more than {MAX_RULE_SECONDS:g}s of processor time")


@dataclass(frozen=True)
class World:
    """What stays the same throughout one evaluation."""

    policy: Policy
    objects: Objects
    sources: ContextSources
    settings: Settings
    environment: Environment
    presets: Presets
    stopwatch: Stopwatch = field(default_factory=Stopwatch)
    loading: list[str] = field(default_factory=list)  # context entries, the outermost first


class Binding:
    """A value that is loaded once, when it is first needed. So is a failure."""

    def __init__(self, source: Value | Callable[[], Value]) -> None:
        self._state: Value | PolicyError | Callable[[], Value] = source

    @property
    def loaded(self) -> Value | None:
        return self._state if isinstance(self._state, Value) else None

    def get(self) -> Value:
        if callable(self._state):
            try:
                self._state = self._state()
            except PolicyError as error:
                self._state = error
        if isinstance(self._state, PolicyError):
            raise self._state.with_traceback(None)
        return self._state


@dataclass(frozen=True)
class Scope:
    world: World
    names: Mapping[str, Binding] = field(default_factory=dict)
    entries: tuple[Binding, ...] = ()  # every context entry, shadowed ones too
    foreign: Origins = FOREIGN

    def bind(self, **values: Value | Callable[[], Value]) -> "Scope":
        added = {name: Binding(value) for name, value in values.items()}
        return replace(self, names={**self.names, **added})

    def with_entry(self, name: str, load: Callable[[], Value]) -> "Scope":
        entry = Binding(load)
        scope = replace(self, names={**self.names, name: entry}, entries=(*self.entries, entry))
        if not self.world.settings.deferred_loading:
            scope._load(entry)
        return scope

    def distrusting(self, obj: Manifest) -> "Scope":
        """A trigger or target stays foreign when a configMap entry reads it."""
        if obj.get("kind") != "ConfigMap":
            return self
        return replace(self, foreign=self.foreign | {key_of(obj)})

    def overlay(self, values: Mapping[str, Any], *, merging: bool = True) -> "Scope":
        """Set values by dotted name, over what is there. With `merging`, a map adds to a map."""
        scope = self
        for dotted, value in values.items():
            root, *path = split_name(dotted)
            keeps = root in scope.names and (path or isinstance(value, dict))
            old = scope.names[root].get() if keeps else Value(None)
            scope = scope.bind(**{root: Value(_set(old.data, path, value, merging), old.origins)})
        return scope

    def is_foreign(self, origins: Origins) -> bool:
        return not origins.isdisjoint(self.foreign)

    def search(self, expression: str) -> Value:
        """Raises PolicyError. The result may share its parts with the context: do not change it."""
        self.world.stopwatch.check()
        roots = root_names(expression)
        data, origins, unavailable = {}, frozenset[Key](), None
        for name, binding in self.names.items():
            if name in roots or (WHOLE_CONTEXT in roots and (binding.loaded or name in expression)):
                try:
                    value = self._load(binding)
                except PolicyError as error:
                    if not isinstance(error.__cause__, Unavailable):
                        raise
                    unavailable = error
                else:
                    data[name], origins = value.data, origins | value.origins
        try:
            return Value(search(expression, data, self.world.environment), origins)
        except PolicyError:
            if unavailable:
                raise unavailable from unavailable.__cause__
            raise

    def _load(self, binding: Binding) -> Value:
        value = binding.get()
        limit = self.world.settings.max_context_size
        if limit and value.size:
            size = sum(entry.loaded.size for entry in self.entries if entry.loaded)
            if size > limit:
                raise LimitExceeded(
                    f"the context holds {size} bytes, and the limit is {limit}: "
                    "narrow the entries with jmesPath, or raise maxContextSize"
                )
        return value


def split_name(dotted: str) -> list[str]:
    """`a."b.c".d` has three parts."""
    return next(csv.reader([" ".join(dotted.splitlines())], delimiter=".")) or [""]


def _set(data: Any, path: list[str], value: Any, merging: bool) -> Any:
    members = data if isinstance(data, dict) else {}
    if path:
        return {**members, path[0]: _set(members.get(path[0]), path[1:], value, merging)}
    if merging and isinstance(value, dict):
        return members | {k: _set(members.get(k), [], item, merging) for k, item in value.items()}
    return value
