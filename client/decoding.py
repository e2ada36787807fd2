"""Turns the server's answers into Objects, parsing nothing of each but its identity.

No schema is checked, so one odd object cannot spoil a list or a stream.
"""

import logging
from collections.abc import Callable
from typing import Any, TypeVar

import msgspec

from ..machinery.codec import MAX_DEPTH, PRUNED, encode, prune
from ..machinery.keys import Kind
from ..machinery.objects import Object, view
from ..machinery.records import Record, make_record, split
from .errors import ServerError

log = logging.getLogger("kubeloop.client")

T = TypeVar("T")


class ObjectList(list[Object]):
    """Objects, with the `resource_version` from which a watch continues where they leave off."""

    resource_version: str = ""


# An object, cut into its top-level fields in the same pass; or anything else, to be skipped.
_Item = dict[str, msgspec.Raw] | list[Any] | str | float | bool | None


class _ListMetadata(msgspec.Struct, rename="camel"):
    resource_version: str | None = None
    token: str | None = msgspec.field(default=None, name="continue")


class _Page(msgspec.Struct):
    items: list[_Item] | None  # required: taking some other JSON for an empty list is ruinous
    metadata: _ListMetadata | None = None


class _Event(msgspec.Struct, gc=False):
    type: str
    object: _Item


_decode_page = msgspec.json.Decoder(_Page).decode
_decode_event = msgspec.json.Decoder(_Event).decode


def decode_object(body: bytes, kind: Kind | None = None, partial: bool = False) -> Record:
    return _guarded(lambda data, pruned: _record(split(data), kind, partial, pruned), body)


def decode_page(body: bytes, kind: Kind, partial: bool) -> tuple[ObjectList, str | None]:
    """Return the page and the token for the next."""

    def parse(data: bytes, pruned: bool) -> tuple[ObjectList, str | None]:
        page, objects = _decode_page(data), ObjectList()
        for item in page.items or ():
            if isinstance(item, dict) and (record := _record(item, kind, partial, pruned)).name:
                objects.append(view(record))
            else:
                log.warning("skipped an item without a name in a list of %s", kind)
        metadata = page.metadata or _ListMetadata()
        objects.resource_version = metadata.resource_version or ""
        return objects, metadata.token

    return _guarded(parse, body)


class EventDecoder:
    """For the lines of one watch."""

    def __init__(self, kind: Kind, partial: bool) -> None:
        self._kind, self._partial = kind, partial
        self._ours = [msgspec.Raw(encode(name)) for name in (kind.kind, "PartialObjectMetadata")]

    def decode(self, line: bytes, pruned: bool = False) -> tuple[str, Record]:
        """The record has the watch's kind, unless it is of some other, as a Status is."""
        try:
            event = _decode_event(line)
            members = event.object if isinstance(event.object, dict) else {}
            kind = self._kind if "kind" not in members or members["kind"] in self._ours else None
            if pruned:
                return event.type, _record(members, kind, self._partial, pruned)
            return event.type, make_record(members, kind, self._partial)
        except RecursionError:
            if pruned:
                raise
            return self.decode(prune(line), True)
        except ValueError as error:
            raise _unreadable(error) from error


def _record(
    members: dict[str, msgspec.Raw], kind: Kind | None, partial: bool, pruned: bool
) -> Record:
    if not (pruned and any(PRUNED in bytes(value) for value in members.values())):
        return make_record(members, kind, partial)
    record = make_record(members, kind, True)
    log.warning("%s %s is cut off below %d levels of nesting", record.kind, record.key, MAX_DEPTH)
    return record


def _guarded(parse: Callable[[bytes, bool], T], data: bytes) -> T:
    try:
        try:
            return parse(data, False)
        except RecursionError:
            return parse(prune(data), True)
    except ValueError as error:
        raise _unreadable(error) from error


def _unreadable(error: ValueError) -> ServerError:
    return ServerError(f"the API server's answer cannot be read: {error}")
