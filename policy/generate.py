"""What a generate rule makes for one trigger."""

from collections.abc import Mapping
from typing import Any

from ..machinery import Key, Kind
from . import confinement, globs, labels, schema
from .errors import PolicyError, SourceMissing, collected, located
from .json_data import clone
from .kinds import KindSelector, no_such_kind
from .lookups import Objects, Resource
from .loops import Budget, elements, enter
from .manifests import Manifest, key_of, kind_of, uid_of
from .matching import GlobSelector
from .model import Downstream, Generated, Rule, Trigger
from .scope import Scope
from .substitution import substitute
from .values import as_text

_SET_BY_SERVER = frozenset(
    {
        "creationTimestamp",
        "deletionGracePeriodSeconds",
        "deletionTimestamp",
        "managedFields",
        "resourceVersion",
        "selfLink",
        "uid",
    }
)


def generate(scope: Scope, rule: Rule, trigger: Trigger) -> Generated:
    """Raises only LimitExceeded. Every other failure is its element's alone."""
    maker, generated = _Maker(scope, rule, trigger), Generated()
    for field, pattern in rule.spec.generate.patterns.items():
        with collected(generated.failures, field):
            if not isinstance(pattern, schema.GenerateLoop):
                generated.downstream.extend(maker.make(scope, pattern))
                continue
            for index, element in elements(scope, pattern.list, maker.budget):
                with collected(generated.failures, f"{field}, element {index}"):
                    if inner := enter(element, pattern):
                        generated.downstream.extend(maker.make(inner, pattern))
    return generated


def resource_of(objects: Objects, api_version: str, kind: str) -> Resource:
    """The one kind that a pattern names. Without an apiVersion, it is at its preferred version."""
    if globs.has_wildcard(api_version + kind):
        raise PolicyError(f"a generated kind cannot hold a wildcard, as {api_version} {kind} does")
    exact = Kind(api_version, kind)
    selector = (exact.group, exact.version) if api_version else ("*", "*")
    return _one(objects, KindSelector(*selector, kind))


def source_resources(objects: Objects, kind: str) -> list[Resource]:
    """What one of the `kinds` of a cloneList stands for."""
    selector = KindSelector.parse(kind)
    if globs.has_wildcard(selector.kind):
        found = objects.resources(selector.group, selector.version, selector.kind, "")
        return [resource for resource in found if resource.namespaced]
    resource = _one(objects, selector)
    if not resource.namespaced:
        raise PolicyError(f"{kind} is cluster-scoped, and cloneList copies between namespaces")
    return [resource]


def source_selector(selector: Mapping[str, Any] | None) -> str:
    parsed = GlobSelector(selector)
    if parsed.has_globs:
        raise PolicyError("the selector of a cloneList cannot hold a wildcard")
    return str(parsed.literal)


def _one(objects: Objects, selector: KindSelector) -> Resource:
    found = objects.resources(selector.group, selector.version, selector.kind, "")
    found = [resource for resource in found if not resource.kind.group] or found
    if not found:
        raise no_such_kind(selector)
    if len(found) > 1:
        versions = " or ".join(sorted(resource.kind.api_version for resource in found))
        raise PolicyError(f"several groups have a kind {selector}: say which, {versions}")
    return found[0]


class _Maker:
    def __init__(self, scope: Scope, rule: Rule, trigger: Trigger) -> None:
        self.budget = Budget()
        self._objects = scope.world.objects
        self._home = scope.world.policy.namespace
        kind = kind_of(trigger.object)
        self._labels = {
            labels.MANAGED_BY: labels.MANAGER,
            labels.POLICY_NAME: scope.world.policy.name,
            labels.POLICY_NAMESPACE: self._home,
            labels.RULE_NAME: rule.name,
            labels.TRIGGER_GROUP: kind.group,
            labels.TRIGGER_VERSION: kind.version,
            labels.TRIGGER_KIND: kind.kind,
            labels.TRIGGER_NAMESPACE: key_of(trigger.object).namespace,
            labels.TRIGGER_UID: uid_of(trigger.object),
        }

    def make(self, scope: Scope, written: schema.Pattern) -> list[Downstream]:
        fragment = substitute(scope, written.fragment, ("generate",))
        pattern = schema.read(fragment, schema.Pattern, substituted=True)
        confinement.check_namespace(self._home, pattern.namespace, "generate into")
        if written.types == ["cloneList"]:
            with located("cloneList"):
                return self._clone_list(pattern)
        resource = resource_of(self._objects, pattern.api_version, pattern.kind)
        confinement.check_scope(self._home, resource)
        key = _key(resource, pattern.namespace, pattern.name)
        if written.types == ["clone"]:
            with located("clone"):
                return self._clone(resource, key, pattern.clone)
        data = {} if written.data is None else pattern.data
        if not isinstance(data, dict):
            raise PolicyError("data must be a map, which holds the whole object")
        if (data.get("kind") or pattern.kind) != pattern.kind:
            raise PolicyError(f"data.kind differs from the rule's kind, {pattern.kind}: remove it")
        return [self._downstream(resource, key, data)]

    def _clone(self, resource: Resource, key: Key, origin: schema.Reference) -> list[Downstream]:
        confinement.check_namespace(self._home, origin.namespace, "clone from")
        source_key = _key(resource, origin.namespace, origin.name)
        if source_key == key:
            return []
        source = self._objects.get(resource, source_key)
        if source is None:
            raise SourceMissing(f"the source {resource.kind.kind} {source_key} does not exist")
        return [self._copy(resource, key, source)]

    def _clone_list(self, pattern: schema.Pattern) -> list[Downstream]:
        sources = pattern.clone_list
        confinement.check_namespace(self._home, sources.namespace, "clone from")
        if not sources.namespace:
            raise PolicyError("the namespace to clone from is empty")
        confinement.check_name(sources.namespace)
        if sources.namespace == pattern.namespace:
            return []
        selector = source_selector(sources.selector)
        resources = [r for kind in sources.kinds for r in source_resources(self._objects, kind)]
        return [
            self._copy(resource, _key(resource, pattern.namespace, key_of(source).name), source)
            for resource in dict.fromkeys(resources)
            for source in self._objects.select(resource, sources.namespace, selector)
        ]

    def _copy(self, resource: Resource, key: Key, source: Manifest) -> Downstream:
        body = clone(source)
        namespace = key_of(source).namespace
        # An owner in another namespace counts as gone, and the copy would be collected.
        dropped = _SET_BY_SERVER | ({"ownerReferences"} if namespace != key.namespace else set())
        metadata = body["metadata"] = {
            name: value for name, value in body["metadata"].items() if name not in dropped
        }
        metadata["labels"] = {
            **(metadata.get("labels") or {}),
            labels.CLONE_SOURCE: "",
            labels.SOURCE_GROUP: resource.kind.group,
            labels.SOURCE_VERSION: resource.kind.version,
            labels.SOURCE_KIND: resource.kind.kind,
            labels.SOURCE_NAMESPACE: namespace,
            labels.SOURCE_UID: uid_of(source),
        }
        for stale in (labels.TRIGGER_NAME, labels.SOURCE_NAME):
            metadata["labels"].pop(stale, None)
        return self._downstream(resource, key, body, source)

    def _downstream(
        self, resource: Resource, key: Key, body: Manifest, source: Manifest | None = None
    ) -> Downstream:
        metadata = body.get("metadata") or {}
        if not isinstance(metadata, dict) or not isinstance(metadata.get("labels") or {}, dict):
            raise PolicyError("data.metadata and its labels must be maps")
        # A label that is one variable has that variable's type, and the server takes only text.
        own = {k: as_text(v) for k, v in (metadata.get("labels") or {}).items() if v is not None}
        metadata = {
            **metadata,
            "name": key.name,
            "namespace": key.namespace,
            "labels": own | self._labels,
        }
        if not key.namespace:
            del metadata["namespace"]
        head = {
            "apiVersion": resource.kind.api_version,
            "kind": resource.kind.kind,
            "metadata": metadata,
        }
        manifest = head | {name: value for name, value in body.items() if name not in head}
        self.budget.output.add(manifest)
        return Downstream(manifest, resource, key, source)


def _key(resource: Resource, namespace: str, name: str) -> Key:
    if not name:
        raise PolicyError("the name is empty")
    if resource.namespaced and not namespace:
        raise PolicyError(f"the namespace is empty, and a {resource.kind.kind} needs one")
    key = Key(namespace if resource.namespaced else "", name)
    for part in key:
        confinement.check_name(part)
    return key
