"""The files of Kyverno's command line: Test, Values and UserInfo, under old and new field names."""

from typing import Any, Literal

import msgspec

from ....machinery import Kind
from ....policy import Manifest, Policy, Presets, autogen
from ....policy.manifests import kind_of
from ....policy.schema import Fields, as_json
from ....policy.scope import split_name
from ....policy.values import as_text

Result = Literal["pass", "fail", "skip", "warn", "error"]


class Document(Fields, frozen=True):
    api_version: str = ""
    kind: str = ""
    metadata: dict[str, Any] = msgspec.field(default_factory=dict)


class RuleValues(Fields, frozen=True):
    name: str
    values: dict[str, Any] = msgspec.field(default_factory=dict)
    foreach_values: dict[str, list[Any]] = msgspec.field(default_factory=dict)


class ResourceValues(Fields, frozen=True):
    name: str
    values: dict[str, Any] = msgspec.field(default_factory=dict)


class PolicyValues(Fields, frozen=True):
    name: str
    resources: tuple[ResourceValues, ...] = ()
    rules: tuple[RuleValues, ...] = ()


class NamespaceLabels(Fields, frozen=True):
    name: str = ""
    labels: dict[str, str | bool | int] = msgspec.field(default_factory=dict)

    def as_text(self) -> dict[str, str]:
        """Kyverno's YAML reader takes an unquoted `true` or `1` where it wants a string."""
        return {name: as_text(value) for name, value in self.labels.items()}


class NamespaceObject(Fields, frozen=True):
    api_version: str = ""
    kind: str = ""
    metadata: NamespaceLabels = NamespaceLabels()


class ApiResource(Fields, frozen=True):
    name: str = ""
    group: str = ""
    version: str = ""
    kind: str = ""
    namespaced: bool = False

    def as_kind(self) -> Kind:
        return Kind(f"{self.group}/{self.version}".lstrip("/"), self.kind)


class Subresource(Fields, frozen=True):
    subresource: ApiResource
    parent_resource: ApiResource


class Values(Document, frozen=True):
    global_values: dict[str, Any] = msgspec.field(default_factory=dict)
    policies: tuple[PolicyValues, ...] = ()
    namespace_selector: tuple[NamespaceLabels, ...] = ()
    namespaces: tuple[NamespaceObject, ...] = ()
    subresources: tuple[Subresource, ...] = ()

    def namespace_labels(self) -> dict[str, dict[str, str]]:
        named = (*(namespace.metadata for namespace in self.namespaces), *self.namespace_selector)
        return {namespace.name: namespace.as_text() for namespace in named}

    def names(self) -> set[str]:
        """The variables that any of the values belong to."""
        dotted = [*self.global_values]
        for policy in self.policies:
            dotted += [name for resource in policy.resources for name in resource.values]
            dotted += [name for r in policy.rules for name in (*r.values, *r.foreach_values)]
        return {split_name(name)[0] for name in dotted}

    def presets(self, policy: Policy, rule: str, resource: str) -> Presets:
        """A rule's values win over a resource's, and those over the global ones."""
        values = dict(self.global_values)
        per_element: dict[str, list[Any]] = {}
        for given in self.policies:
            if given.name not in (policy.name, policy.reference):
                continue
            for of_resource in given.resources:
                if of_resource.name == resource:
                    values |= of_resource.values
            for of_rule in given.rules:
                if rule in spellings(of_rule.name):
                    values |= of_rule.values
                    per_element |= of_rule.foreach_values
        return Presets(values, per_element)

    def parent_of(self, obj: Manifest) -> tuple[Kind | None, str]:
        """If the object stands for a subresource: the kind that has it, and its name."""
        for entry in self.subresources:
            if entry.subresource.as_kind() == kind_of(obj):
                return entry.parent_resource.as_kind(), entry.subresource.name.partition("/")[2]
        return None, ""


class User(Fields, frozen=True):
    username: str = ""
    uid: str = ""
    groups: tuple[str, ...] = ()
    extra: dict[str, Any] = msgspec.field(default_factory=dict)


class UserInfo(Document, frozen=True):
    roles: tuple[str, ...] = ()
    cluster_roles: tuple[str, ...] = ()
    user_info: User = User()

    def requester(self) -> Manifest:
        """Empty if the file names nobody."""
        return dict(as_json(msgspec.structs.replace(self, api_version="", kind="", metadata={})))


class ResourceSpec(Fields, frozen=True):
    name: str
    namespace: str = ""
    kind: str = ""
    group: str = ""
    version: str = ""
    subresource: str = ""


class Row(Fields, frozen=True):
    policy: str
    rule: str = ""
    kind: str = ""
    resources: tuple[str, ...] = ()
    resource_specs: tuple[ResourceSpec, ...] = ()
    result: Result | None = None
    patched_resources: str = ""
    generated_resource: str = ""
    clone_source_resource: str = ""
    # The old names.
    resource: str = ""
    namespace: str = ""
    status: Result | None = None
    patched_resource: str = ""
    # They mark the rows of other policy kinds.
    is_deleting_policy: bool = False
    is_generating_policy: bool = False
    is_image_validating_policy: bool = False
    is_mutating_admission_policy: bool = False
    is_mutating_policy: bool = False
    is_validating_admission_policy: bool = False
    is_validating_policy: bool = False

    def subjects(self) -> list[ResourceSpec]:
        named = []
        for text in filter(None, (*self.resources, self.resource)):
            namespace, _, name = text.rpartition("/")
            named.append(ResourceSpec(name, namespace or self.namespace, self.kind))
        return [*named, *self.resource_specs]


class Suite(Document, frozen=True):
    name: str = ""
    policies: tuple[str, ...] = ()
    resources: tuple[str, ...] = ()
    target_resources: tuple[str, ...] = ()
    exceptions: tuple[str, ...] = ()
    variables: str = ""
    values: Values | None = None
    userinfo: str = ""
    results: tuple[Row, ...] = ()
    checks: tuple[Any, ...] = ()


def spellings(rule: str) -> tuple[str, ...]:
    """A rule's name also stands for its copies."""
    return rule, *autogen.copy_names(rule)
