"""Finds the objects that a mutate-existing rule patches."""

from collections.abc import Iterator
from dataclasses import replace

from ..machinery import Key
from . import confinement, globs, schema
from .errors import PolicyError, TargetMissing, collected
from .kinds import KindSelector, no_such_kind
from .lookups import Objects, Resource
from .manifests import Manifest, key_of
from .matching import GlobSelector
from .model import Rule, Target, Targets
from .scope import Scope
from .substitution import substitute


def find_targets(scope: Scope, rule: Rule) -> Targets:
    """An object that two entries select is found twice, since each has its own context."""
    targets, home = Targets(), scope.world.policy.namespace
    for entry, written in enumerate(rule.spec.mutate.targets):
        with collected(targets.failures, f"mutate.targets[{entry}]"):
            fragment = substitute(scope, written.fragment)
            wanted = schema.read(fragment, schema.TargetSpec, substituted=True)
            for resource, key, obj in _Search(scope.world.objects, home, wanted).results():
                targets.found.append(Target(resource, key, obj, entry))
    return targets


def target_resources(objects: Objects, home: str, selector: KindSelector) -> list[Resource]:
    found = objects.resources(selector.group, selector.version, selector.kind, selector.subresource)
    if not found and not globs.has_wildcard(selector.kind):
        raise no_such_kind(selector)
    allowed = [resource for resource in found if resource.namespaced or not home]
    if found and not allowed:
        confinement.check_scope(home, found[0])
    return allowed


class _Search:
    def __init__(self, objects: Objects, home: str, wanted: schema.TargetSpec) -> None:
        if not wanted.kind:
            raise PolicyError("the kind is empty")
        self._objects = objects
        self._home = home
        self._kind = KindSelector.join(wanted.api_version, wanted.kind)
        self._selector = wanted.selector
        self._namespace = home or wanted.namespace or "*"
        self._name = wanted.name or "*"
        for part in (self._namespace, self._name):
            confinement.check_name(part)

    def results(self) -> Iterator[tuple[Resource, Key, Manifest]]:
        resources = target_resources(self._objects, self._home, self._kind)
        if globs.has_wildcard(self._kind.kind) and self._namespace != "*":
            resources = [resource for resource in resources if resource.namespaced]
        if globs.has_wildcard(self._namespace + self._name):
            for resource in resources:
                yield from self._selected(resource)
        elif found := [result for resource in resources for result in self._named(resource)]:
            yield from found
        else:
            key = Key(self._namespace, self._name)
            raise TargetMissing(f"the target {self._kind.kind} {key} does not exist")

    def _named(self, resource: Resource) -> Iterator[tuple[Resource, Key, Manifest]]:
        key = Key(self._namespace if resource.namespaced else "", self._name)
        if (obj := self._objects.get(resource, key)) is not None:
            yield resource, key, obj

    def _selected(self, resource: Resource) -> Iterator[tuple[Resource, Key, Manifest]]:
        selector, main = GlobSelector(self._selector), replace(resource, subresource="")
        if resource.namespaced or globs.has_wildcard(self._name):
            one_namespace = resource.namespaced and not globs.has_wildcard(self._namespace)
            namespace = self._namespace if one_namespace else ""
            candidates = self._objects.select(main, namespace, str(selector.literal))
        else:
            candidates = [obj for _, _, obj in self._named(main)]
        for obj in candidates:
            key = key_of(obj)
            if (
                globs.matches(self._name, key.name)
                and (not resource.namespaced or globs.matches(self._namespace, key.namespace))
                and selector.matches(obj["metadata"].get("labels"))
            ):
                part = self._objects.get(resource, key) if resource.subresource else obj
                if part is not None:
                    yield resource, key, part
