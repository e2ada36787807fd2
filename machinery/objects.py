"""A Kubernetes object as a mutable mapping of its JSON.

Every read of a cache makes a new Object over the same immutable bytes, and each top-level field
is decoded when it is first used. So an Object is cheap, is its holder's to change, and keeps the
fields that this library has never heard of. Like a dict, it has no lock.
"""

from collections.abc import Iterable, Iterator, Mapping, MutableMapping
from typing import Any, TypeVar, cast

import msgspec
from msgspec import Raw

from .codec import decode, deep_copy, encode
from .keys import Key, Kind
from .quantities import Quantity
from .records import Record, make_record, split

T = TypeVar("T")

_split_list = msgspec.json.Decoder(list[Raw]).decode


class Object(MutableMapping[str, Any]):
    """An object's JSON, with shortcuts to its metadata.

    `Object(mapping)` copies a mapping, a `kubernetes` model or another Object.
    """

    __slots__ = ("_members", "_record", "final_state_unknown", "in_initial_list")

    _record: Record
    _members: dict[str, Any] | None  # None until used; a Raw value is not decoded yet

    final_state_unknown: bool
    """In a delete handler: the deletion itself was missed, and this is the last state seen."""

    in_initial_list: bool
    """In an add handler: the object was already there when the handler began to watch."""

    def __init__(self, content: Mapping[str, Any] | object) -> None:
        partial = isinstance(content, Object) and content.partial
        self._record = make_record(split(encode(content)), None, partial)
        self._members = None
        self.final_state_unknown = self.in_initial_list = False

    @property
    def kind(self) -> Kind:
        """Its `apiVersion` and `kind`."""
        if self._members is None:
            return self._record.kind
        return Kind(self.get("apiVersion") or "", self.get("kind") or "")

    @property
    def key(self) -> Key:
        """Its namespace and name."""
        return Key(self.namespace, self.name)

    @property
    def name(self) -> str:
        """`metadata.name`."""
        meta = self._live_metadata()
        return self._record.name if meta is None else meta.get("name") or ""

    @property
    def namespace(self) -> str:
        """`metadata.namespace`; `""` at cluster scope."""
        meta = self._live_metadata()
        return self._record.namespace if meta is None else meta.get("namespace") or ""

    @property
    def uid(self) -> str:
        """`metadata.uid`; `""` until the server has stored it."""
        meta = self._live_metadata()
        return self._record.uid if meta is None else meta.get("uid") or ""

    @property
    def resource_version(self) -> str:
        """`metadata.resourceVersion`; `""` until the server has stored it."""
        meta = self._live_metadata()
        return self._record.resource_version if meta is None else meta.get("resourceVersion") or ""

    @property
    def generation(self) -> int:
        """`metadata.generation`; 0 for the kinds that keep none."""
        meta = self._live_metadata()
        return self._record.generation if meta is None else meta.get("generation") or 0

    @property
    def deletion_timestamp(self) -> str | None:
        """When its deletion was asked for, in RFC 3339, or None."""
        meta = self._live_metadata()
        return self._record.deletion_timestamp if meta is None else meta.get("deletionTimestamp")

    @property
    def labels(self) -> MutableMapping[str, str]:
        """A live view of `metadata.labels`, which the first write creates."""
        return _StringMap(self, "labels")

    @property
    def annotations(self) -> MutableMapping[str, str]:
        """A live view of `metadata.annotations`, which the first write creates."""
        return _StringMap(self, "annotations")

    @property
    def partial(self) -> bool:
        """Whether fields may be missing, as in a metadata-only or transformed cache."""
        return self._record.partial

    def at(self, *path: str | int, default: Any = None) -> Any:
        """Return a copy of the value at a path, or `default` if any step is missing or null.

        It decodes only that value, so `pod.at("spec", "nodeName")` is several times cheaper than
        indexing. A number steps into a list.
        """
        record, value = self._record, cast(Any, self._members)
        if value is None and path and path[0] in record.fields:
            value, path = Raw(record.values[record.fields.index(path[0])]), path[1:]
        elif value is None:
            value = self._json_members()
        try:
            for step in path:
                if isinstance(step, int):
                    items = _split_list(value) if type(value) is Raw else value
                    value = items[step] if isinstance(items, list | tuple) else None
                elif type(value) is Raw:
                    value = split(value).get(step)
                else:
                    value = value.get(step) if isinstance(value, Mapping) else None
        except (msgspec.ValidationError, IndexError):  # the former if it is another type of JSON
            return default
        value = decode(value) if type(value) is Raw else deep_copy(value)
        return default if value is None else value

    def to_dict(self) -> dict[str, Any]:
        """Return an independent copy made of plain dicts and lists."""
        return cast(dict[str, Any], deep_copy(self))

    def to(self, target: type[T]) -> T:
        """Convert to a `kubernetes` model, dataclass, TypedDict or `msgspec.Struct`.

        Fields that `target` lacks are dropped, so write changes back with a patch.
        Raises ValueError, naming the field, if the object does not fit.
        """
        try:
            if hasattr(target, "openapi_types"):
                return cast(T, cast(Any, target).from_dict(self.to_dict()))
            return msgspec.json.decode(encode(self), type=target, dec_hook=_custom)
        except ValueError as error:
            raise ValueError(
                f"{self.kind.kind} {self.key} does not fit {target.__name__}: {_misfit(error)}"
            ) from None

    def __getitem__(self, field: str) -> Any:
        members = self._members if self._members is not None else self._json_members()
        value = members[field]
        if type(value) is Raw:
            value = members[field] = decode(value)
        return value

    def __setitem__(self, field: str, value: Any) -> None:
        self._json_members()[field] = value

    def __delitem__(self, field: str) -> None:
        del self._json_members()[field]

    def __contains__(self, field: object) -> bool:
        return field in self._json_members()

    def __iter__(self) -> Iterator[str]:
        return iter(self._json_members())

    def __len__(self) -> int:
        return len(self._json_members())

    def __copy__(self) -> "Object":
        return Object(self)

    def __deepcopy__(self, memo: object) -> "Object":
        return Object(self)

    def __repr__(self) -> str:
        # Identity only: a Secret's data must not reach a log through an f-string.
        return f"<Object {self.kind} {self.key}>"

    def _json_members(self) -> dict[str, Any]:
        if self._members is None:
            record = self._record
            api_version, kind = record.kind
            members: dict[str, Any] = {"apiVersion": api_version} if api_version else {}
            if kind:
                members["kind"] = kind
            members.update(zip(record.fields, map(Raw, record.values), strict=True))
            self._members = members
        return self._members

    def _live_metadata(self) -> Mapping[str, Any] | None:
        """The metadata if the holder may have changed it; None while the record speaks for it."""
        if self._members is None:
            return None
        meta = self._members.get("metadata")
        if type(meta) is Raw:
            return None
        return meta if isinstance(meta, Mapping) else {}


def view(record: Record) -> Object:
    """A new Object over `record`. This runs for every cache read, so it copies nothing."""
    obj = Object.__new__(Object)
    obj._record = record
    obj._members = None
    obj.final_state_unknown = obj.in_initial_list = False
    return obj


def views(records: Iterable[Record]) -> list[Object]:
    """`view` for each, without the cost of a call for each."""
    found, new = [], Object.__new__
    for record in records:
        obj = new(Object)
        obj._record = record
        obj._members = None
        obj.final_state_unknown = obj.in_initial_list = False
        found.append(obj)
    return found


def record_of(obj: Object) -> Record:
    """The record that `obj` was read from, without the changes made since."""
    return obj._record


def _custom(target: type, value: Any) -> Any:
    """Decode a field of a type that msgspec does not know. It checks the result's type."""
    try:
        return Quantity.parse(value) if target is Quantity else value
    except ValueError:
        raise ValueError("not a quantity") from None  # without the value, which may be secret


def _misfit(error: ValueError) -> str:
    # pydantic's own message quotes the values, which may be secret.
    if (details := getattr(error, "errors", None)) is None:
        return str(error)
    return "; ".join(f"{'.'.join(map(str, d['loc']))}: {d['msg']}" for d in details())


class _StringMap(MutableMapping[str, str]):
    """Labels or annotations. Reading never adds an empty map to the object."""

    __slots__ = ("_field", "_obj")

    def __init__(self, obj: Object, field: str) -> None:
        self._obj, self._field = obj, field

    def _read(self) -> Mapping[str, str]:
        if self._field == "labels" and self._obj._live_metadata() is None:
            return self._obj._record.labels or {}
        found = (self._obj.get("metadata") or {}).get(self._field)
        if type(found) is _StringMap and found._obj is self._obj and found._field == self._field:
            raise TypeError(
                f"{self._field} is a live view, and was stored in place of the map that it shows. "
                f"Drop that assignment: a write to obj.{self._field} changes the object itself."
            )
        return found or {}

    def _write(self) -> dict[str, str]:
        if self._obj.get("metadata") is None:
            self._obj["metadata"] = {}
        meta = self._obj["metadata"]
        if not isinstance(meta.get(self._field), dict):
            meta[self._field] = dict(self._read())
        return cast(dict[str, str], meta[self._field])

    def __getitem__(self, name: str) -> str:
        return self._read()[name]

    def __setitem__(self, name: str, value: str) -> None:
        self._write()[name] = value

    def __delitem__(self, name: str) -> None:
        if name not in self._read():
            raise KeyError(name)
        del self._write()[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._read())

    def __len__(self) -> int:
        return len(self._read())

    def __repr__(self) -> str:
        return repr(dict(self._read()))
