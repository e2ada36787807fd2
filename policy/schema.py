"""The fields of a rule and of an exception, with their types.

As in Go, a null or empty field is the same as an absent one. What the API server would prune is
passed over, and `unknown_fields` names it.
"""

import re
from collections.abc import Iterator, Mapping
from typing import Any, Literal, TypeVar

import msgspec

from .errors import PolicyError

T = TypeVar("T")

IGNORED = "there is no such field, and it is ignored"  # said of each of `unknown_fields`

# Fields that hold the author's own data, in which a null means something.
_OPAQUE = frozenset({"data", "patchStrategicMerge", "key", "value", "default"})


class Fields(msgspec.Struct, frozen=True, rename="camel", omit_defaults=True):
    pass


class Metadata(Fields, frozen=True):
    name: str = ""
    generate_name: str = ""
    namespace: str = ""
    uid: str = ""
    generation: int = 0
    labels: dict[str, Any] = {}
    annotations: dict[str, Any] = {}


class Head(Fields, frozen=True):
    """What every object has."""

    api_version: str
    kind: str
    metadata: Metadata = Metadata()


class ResourceFilter(Fields, frozen=True):
    kinds: tuple[str, ...] = ()
    name: str = ""
    names: tuple[str, ...] = ()
    namespaces: tuple[str, ...] = ()
    annotations: dict[str, str] = {}
    selector: dict[str, Any] | None = None
    namespace_selector: dict[str, Any] | None = None
    operations: tuple[Literal["CREATE", "UPDATE", "DELETE", "CONNECT"], ...] = ()


class Subject(Fields, frozen=True):
    kind: str
    name: str
    namespace: str = ""
    api_group: str = ""


class Block(Fields, frozen=True):
    resources: ResourceFilter = ResourceFilter()
    subjects: tuple[Subject, ...] = ()
    roles: tuple[str, ...] = ()
    cluster_roles: tuple[str, ...] = ()

    @property
    def names_user(self) -> bool:
        return bool(self.subjects or self.roles or self.cluster_roles)


class Match(Block, frozen=True):
    any: tuple[Block, ...] = ()
    all: tuple[Block, ...] = ()

    @property
    def blocks(self) -> tuple[Block, ...]:
        return self.any or self.all or (self,)


class Condition(Fields, frozen=True):
    operator: str
    key: Any = None
    value: Any = None
    message: str = ""


class Conditions(Fields, frozen=True):
    any: tuple[Condition, ...] | None = None
    all: tuple[Condition, ...] = ()


Preconditions = Conditions | tuple[Condition, ...]


class Reference(Fields, frozen=True):
    name: str = ""
    namespace: str = ""


class Pair(Fields, frozen=True):
    key: str
    value: Any = None


class ServiceCall(Fields, frozen=True):
    url: str
    ca_bundle: str = ""
    headers: tuple[Pair, ...] = ()


class ApiCall(Fields, frozen=True):
    url_path: str = ""
    method: Literal["GET", "POST"] = "GET"
    data: tuple[Pair, ...] = ()
    service: ServiceCall | None = None
    jmes_path: str = ""
    default: Any = None


class Variable(Fields, frozen=True):
    value: Any = None
    jmes_path: str = ""
    default: Any = None


class Credentials(Fields, frozen=True):
    allow_insecure_registry: bool = False
    providers: tuple[str, ...] = ()
    secrets: tuple[str, ...] = ()


class ImageRegistry(Fields, frozen=True):
    reference: str
    jmes_path: str = ""
    image_registry_credentials: Credentials | None = None


class GlobalReference(Fields, frozen=True):
    name: str
    jmes_path: str = ""


Source = Reference | ApiCall | Variable | ImageRegistry | GlobalReference


class Entry(Fields, frozen=True):
    name: str
    config_map: Reference | None = None
    api_call: ApiCall | None = None
    variable: Variable | None = None
    image_registry: ImageRegistry | None = None
    global_reference: GlobalReference | None = None

    @property
    def sources(self) -> dict[str, Source]:
        """By field name. A valid entry has one."""
        fields = zip(self.__struct_encode_fields__, msgspec.structs.astuple(self), strict=True)
        return {name: value for name, value in fields if isinstance(value, Source)}


class CloneList(Fields, frozen=True):
    namespace: str = ""
    kinds: tuple[str, ...] = ()
    selector: dict[str, Any] | None = None


class Pattern(Fields, frozen=True):
    """What a generate rule makes."""

    api_version: str = ""
    kind: str = ""
    name: str = ""
    namespace: str = ""
    uid: str = ""
    data: Any = None
    clone: Reference = Reference()
    clone_list: CloneList = CloneList()

    @property
    def types(self) -> list[Literal["data", "clone", "cloneList"]]:
        """A valid pattern has one at most. With none it makes an object that has only a name."""
        given: dict[Literal["data", "clone", "cloneList"], bool] = {
            "clone": self.clone != Reference(),
            "cloneList": self.clone_list != CloneList(),
            "data": self.data is not None,
        }
        return [name for name, present in given.items() if present]

    @property
    def fragment(self) -> dict[str, Any]:
        """The pattern's own fields as JSON, without those of the rule or loop around it."""
        own = Pattern(*(getattr(self, name) for name in Pattern.__struct_fields__))
        return dict(as_json(own))


class GenerateLoop(Pattern, frozen=True):
    list: str = ""
    context: tuple[Entry, ...] = ()
    preconditions: Preconditions = ()


class Generate(Pattern, frozen=True):
    synchronize: bool = False
    generate_existing: bool | None = None
    orphan_downstream_on_policy_delete: bool = False
    foreach: tuple[GenerateLoop, ...] = ()

    @property
    def patterns(self) -> dict[str, Pattern]:
        """By field."""
        loops = {f"generate.foreach[{i}]": loop for i, loop in enumerate(self.foreach)}
        return {**loops} or {"generate": self}


class Patches(Fields, frozen=True):
    patch_strategic_merge: Any = None
    patches_json6902: str = ""
    foreach: "tuple[MutateLoop, ...]" = ()


class MutateLoop(Patches, frozen=True):
    list: str = ""
    order: Literal["Ascending", "Descending"] | None = None
    context: tuple[Entry, ...] = ()
    preconditions: Preconditions = ()


class TargetSpec(Fields, frozen=True):
    api_version: str = ""
    kind: str = ""
    name: str = ""
    namespace: str = ""
    uid: str = ""
    selector: dict[str, Any] | None = None
    context: tuple[Entry, ...] = ()
    preconditions: Preconditions = ()

    @property
    def fragment(self) -> dict[str, Any]:
        """The fields that select, as JSON."""
        return dict(as_json(msgspec.structs.replace(self, context=(), preconditions=())))


class Mutate(Patches, frozen=True):
    targets: tuple[TargetSpec, ...] = ()
    mutate_existing_on_policy_update: bool | None = None


class RuleSpec(Fields, frozen=True):
    name: str = ""
    match: Match = Match()
    exclude: Match = Match()
    context: tuple[Entry, ...] = ()
    preconditions: Preconditions = ()
    generate: Generate = Generate()
    mutate: Mutate = Mutate()
    skip_background_requests: bool = True
    # Of use to other rule types only.
    validate: Any = None
    verify_images: Any = None
    image_extractors: Any = None
    cel_preconditions: Any = None
    report_properties: Any = None


class PolicySpec(Fields, frozen=True):
    admission: bool = True
    apply_rules: Literal["All", "One"] = "All"
    generate_existing: bool = False
    generate_existing_on_policy_update: bool = False
    mutate_existing_on_policy_update: bool = False
    use_server_side_apply: bool = False


class Excepted(Fields, frozen=True):
    policy_name: str
    rule_names: tuple[str, ...]


class ExceptionSpec(Fields, frozen=True):
    exceptions: tuple[Excepted, ...]
    match: Match
    conditions: Preconditions = ()


class BadField(PolicyError):
    """A field has the wrong type or value."""

    def __init__(self, field: str, reason: str) -> None:
        super().__init__(f"{field}: {reason}" if field else reason)
        self.field, self.reason = field, reason


def read(raw: object, shape: type[T], *, substituted: bool = False) -> T:
    """Raises BadField. A null from a variable is no absence: that would select every object."""
    try:
        return msgspec.convert(raw if substituted else _without_nulls(raw), shape)
    except msgspec.ValidationError as error:
        reason, _, path = str(error).partition(" - at `")
        reason = re.sub(r"`object( \| null)?`", "a map", reason).replace("`array`", "a list")
        field = path.partition("$")[2].strip(".`")
        raise BadField(field, reason[0].lower() + reason[1:]) from None


def read_head(obj: Mapping[str, Any]) -> Head:
    """Raises BadField. The rest of the object is not looked at."""
    return read({name: obj.get(name) for name in Head.__struct_encode_fields__}, Head)


def as_json(fields: object) -> Any:
    """Plain JSON data, without the fields that are at their defaults."""
    return _with_lists(msgspec.to_builtins(fields))


def unknown_fields(raw: Any, parsed: object, path: str = "") -> Iterator[str]:
    """The paths of what `read` passed over."""
    if isinstance(parsed, tuple):
        for index, (raw_item, item) in enumerate(zip(raw or (), parsed, strict=True)):
            yield from unknown_fields(raw_item, item, f"{path}[{index}]")
    elif isinstance(parsed, Fields) and raw:
        values = msgspec.structs.astuple(parsed)
        known = dict(zip(parsed.__struct_encode_fields__, values, strict=True))
        for name, value in raw.items():
            field = f"{path}.{name}" if path else name
            if name in known:
                yield from unknown_fields(value, known[name], field)
            else:
                yield field


def _without_nulls(raw: object) -> object:
    if isinstance(raw, Mapping):
        return {
            name: value if name in _OPAQUE else _without_nulls(value)
            for name, value in raw.items()
            if value is not None
        }
    return [_without_nulls(item) for item in raw] if isinstance(raw, list) else raw


def _with_lists(value: object) -> object:
    if isinstance(value, dict):
        return {name: _with_lists(item) for name, item in value.items()}
    return [_with_lists(item) for item in value] if isinstance(value, list | tuple) else value
