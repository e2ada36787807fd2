"""Turns the server's answers into Objects, parsing nothing of each but its identity.

No schema is checked, so one odd object cannot spoil a list or a stream.
"""

import logging
from collections.abc import Callable
from typing import TypeVar

import msgspec

from ..machinery.codec import MAX_DEPTH, PRUNED, prune
from ..machinery.keys import Kind
from ..machinery.objects import Object, view
from ..machinery.records import Record, parse_record
from .errors import ServerError

log = logging.getLogger("kubeloop.client")

T = TypeVar("T")


class ObjectList(list[Object]):
    """Objects, with the `resource_version` from which a watch continues where they leave off."""

    resource_version: str = ""


class _ListMetadata(msgspec.Struct, rename="camel"):
    resource_version: str | None = None
    token: str | None = msgspec.field(default=None, name="continue")


class _Page(msgspec.Struct):
    items: list[msgspec.Raw] | None  # required: taking some other JSON for an empty list is ruinous
    metadata: _ListMetadata | None = None


class _Event(msgspec.Struct, gc=False):
    type: str
    object: msgspec.Raw


_decode_page = msgspec.json.Decoder(_Page).decode
_decode_event = msgspec.json.Decoder(_Event).decode


def decode_object(body: bytes, kind: Kind | None = None, partial: bool = False) -> Record:
    return _guarded(lambda data, pruned: _record(data, kind, partial, pruned), body)


def decode_page(body: bytes, kind: Kind, partial: bool) -> tuple[ObjectList, str | None]:
    """Return the page and the token for the next."""

    def parse(data: bytes, pruned: bool) -> tuple[ObjectList, str | None]:
        page, objects = _decode_page(data), ObjectList()
        for item in page.items or ():
            raw = bytes(item)  # a Raw would keep the whole page alive
            if raw.startswith(b"{") and (record := _record(raw, kind, partial, pruned)).name:
                objects.append(view(record))
            else:
                log.warning("skipped an item without a name in a list of %s", kind)
        metadata = page.metadata or _ListMetadata()
        objects.resource_version = metadata.resource_version or ""
        return objects, metadata.token

    return _guarded(parse, body)


def decode_event(line: bytes, partial: bool) -> tuple[str, Record]:
    def parse(data: bytes, pruned: bool) -> tuple[str, Record]:
        event = _decode_event(data)
        raw = bytes(event.object)
        return event.type, _record(raw if raw.startswith(b"{") else b"{}", None, partial, pruned)

    return _guarded(parse, line)


def _record(raw: bytes, kind: Kind | None, partial: bool, pruned: bool) -> Record:
    if not (pruned and PRUNED in raw):
        return parse_record(raw, kind, partial)
    record = parse_record(raw, kind, True)
    log.warning("%s %s is cut off below %d levels of nesting", record.kind, record.key, MAX_DEPTH)
    return record


def _guarded(parse: Callable[[bytes, bool], T], data: bytes) -> T:
    try:
        try:
            return parse(data, False)
        except RecursionError:
            return parse(prune(data), True)
    except ValueError as error:
        raise ServerError(f"the API server's answer cannot be read: {error}") from error
