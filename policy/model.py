"""What goes into the engine and what comes out. Nothing here is changed once it is built."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from ..machinery import Key, Kind
from .errors import PolicyError
from .kinds import KindSelector
from .lookups import Resource
from .manifests import Manifest
from .schema import ExceptionSpec, RuleSpec


@dataclass(frozen=True)
class Problem:
    """Why a rule cannot be used. `rule` is empty if the fault is the whole policy's."""

    rule: str
    field: str
    message: str
    policy: str = ""
    unknown_kind: bool = False

    def __str__(self) -> str:
        place = f"policy {self.policy}" + (f", rule {self.rule}" if self.rule else "")
        return ": ".join(filter(None, [place, self.field, self.message]))


@dataclass(frozen=True)
class Form:
    """What a generate rule, or one entry of its `foreach`, makes. The text may hold variables."""

    type: Literal["data", "clone", "cloneList"]
    api_version: str = ""
    kind: str = ""
    name: str = ""
    namespace: str = ""
    source_namespace: str = ""
    source_name: str = ""
    source_kinds: tuple[str, ...] = ()
    source_selector: Mapping[str, Any] | None = field(default=None, hash=False)


@dataclass(frozen=True)
class Rule:
    """A generate or mutate rule that has passed every check."""

    name: str
    generates: bool
    mutates_existing: bool
    kinds: tuple[KindSelector, ...]
    operations: frozenset[str]  # of all match blocks; empty if none names any
    matches_user: bool
    reads_user: bool
    uses_namespace_selector: bool
    needs_only_metadata: bool  # it surely reads only the trigger's metadata, apiVersion and kind
    serves_existing: bool
    skip_background_requests: bool
    synchronize: bool
    orphan_on_delete: bool
    forms: tuple[Form, ...]
    identity: str  # changes when the rule comes to name other downstream objects or sources
    target_kinds: tuple[KindSelector, ...]  # those without variables
    manifest: Mapping[str, Any] = field(repr=False, hash=False)
    spec: RuleSpec = field(repr=False, compare=False)


@dataclass(frozen=True)
class Policy:
    """A compiled ClusterPolicy or Policy."""

    kind: Kind
    name: str
    namespace: str = ""  # empty for a ClusterPolicy
    uid: str = ""
    generation: int = 0
    rules: tuple[Rule, ...] = ()
    problems: tuple[Problem, ...] = ()  # a rule that has one is not in `rules`
    warnings: tuple[Problem, ...] = ()
    passed_over: tuple[str, ...] = ()
    rule_types: Mapping[str, str] = field(default_factory=dict, hash=False)
    use_server_side_apply: bool = False
    apply_one: bool = False
    admission: bool = True
    manifest: Mapping[str, Any] = field(default_factory=dict, repr=False, compare=False)

    @property
    def reference(self) -> str:
        """`name`, or `namespace/name` for a Policy."""
        return str(Key(self.namespace, self.name))


@dataclass(frozen=True)
class PolicyException:
    """A compiled PolicyException."""

    key: Key
    needs_only_metadata: bool
    spec: ExceptionSpec = field(repr=False, hash=False)


@dataclass(frozen=True)
class Trigger:
    """An object that a rule may match, and what happened to it."""

    object: Manifest = field(repr=False)  # on DELETE, the old object
    old_object: Manifest | None = field(default=None, repr=False)
    operation: str = ""  # empty if there is no admission request
    subresource: str = ""
    request: Mapping[str, Any] = field(default_factory=dict, repr=False)  # its further fields
    requester: Mapping[str, Any] | None = None  # roles, clusterRoles and userInfo
    kind: Kind | None = None  # the parent's, if the object is a subresource of another kind
    # If earlier rules of the policy have patched the object: as it was, which `images` describes.
    unpatched: Manifest | None = field(default=None, repr=False)


@dataclass(frozen=True)
class Settings:
    """What the operator decides. The engine reads it afresh for each evaluation."""

    default_registry: str = "docker.io"
    write_default_registry: bool = True
    max_context_size: int = 2 * 2**20  # bytes of JSON; 0 means no limit
    deferred_loading: bool = True
    tenant_service_calls: bool = False  # a Policy may call services and image registries


@dataclass(frozen=True)
class Presets:
    """Values given by hand, by dotted name. They stand in for context entries that fetch."""

    values: Mapping[str, Any] = field(default_factory=dict)
    per_element: Mapping[str, Sequence[Any]] = field(default_factory=dict)


@dataclass(frozen=True)
class Skipped:
    """Why a rule has nothing to do."""

    cause: Literal["exception", "match", "preconditions", "unchanged"]
    message: str = ""


@dataclass(frozen=True)
class Downstream:
    """An object that should exist, with all its labels."""

    manifest: Manifest = field(repr=False)
    resource: Resource
    key: Key
    source: Manifest | None = field(default=None, repr=False)


@dataclass(frozen=True)
class Generated:
    """With any failure, `downstream` is only a part of what the rule means to make."""

    downstream: list[Downstream] = field(default_factory=list)
    failures: list[PolicyError] = field(default_factory=list)


@dataclass(frozen=True)
class Target:
    """An object to patch, as it was read."""

    resource: Resource
    key: Key
    object: Manifest = field(repr=False)
    entry: int = 0  # which of the rule's `targets` selected it


@dataclass(frozen=True)
class Targets:
    found: list[Target] = field(default_factory=list)
    failures: list[PolicyError] = field(default_factory=list)
