"""What a cluster serves, and the schemas of its kinds. Mirrors Kyverno's OpenAPI manager.

- Any thread may read. Discovery and each API version's schemas are replaced whole, so a reader
  sees the old or the new and never a gap.
- Each is fetched on first use. A request holds up only the readers that need its answer.
- A failure never passes for an absence: it keeps the last answer, or raises an ApiError.

Alone, it looks again only when a reader misses. A `CrdSync` keeps it current.
"""

import contextlib
import hashlib
import logging
import threading
from collections.abc import Callable, Mapping, Set
from dataclasses import dataclass
from typing import Any, Protocol
from urllib.parse import quote

from ...client import ApiError, Client, DiscoveryFailed, NotFound, Resource
from ...machinery import Kind
from . import openapi, shapes
from .cell import RETRY_INTERVAL, Cell
from .fields import FieldError
from .kinds import ServedKinds
from .openapi import Document, Schema

log = logging.getLogger("kubeloop.crdsync")

# Discovery does not list the kind of the `scale` subresource, and its own group does not define it.
_SCALE, _HOME_OF_SCALE = Kind("autoscaling/v1", "Scale"), "apps/v1"

_TRUSTED_FOR = 900.0
"""No event tells of an upgraded server, so after this long even a watched answer is doubted."""


class Keeper(Protocol):
    """What a registry asks of the controller that keeps it current."""

    def sees_changes(self) -> bool:
        """Whether it would hear of a new kind or schema, so that a miss needs no request."""

    def deleted(self) -> Set[tuple[str, str]]:
        """The group and plural of each deleted CRD that discovery may still list."""

    def refresh_later(self, api_version: str | None, after: float) -> None:
        """Refresh that API version's schemas, or with None the served kinds."""

    def announce_later(self) -> None:
        """Call `announce` from a thread of its own."""


@dataclass(frozen=True)
class Subscription:
    """`close()` ends it. A call that has begun may still finish."""

    close: Callable[[], object]


class SchemaRegistry:
    def __init__(self, client: Client) -> None:
        self._client = client
        self._kinds = Cell(self._discover, self._changed)
        self._lock = threading.Lock()  # guards the three fields below; never held for a request
        self._documents: dict[str, Cell[Document]] = {}
        self._subscribers: dict[object, Callable[[], object]] = {}
        self._keeper: Keeper | None = None

    def resources(self, group: str, version: str, kind: str) -> list[Resource]:
        """What these globs select. A version of `*` gives each kind once, as preferred.

        Raises DiscoveryFailed if nothing is found and `group` names one that cannot be read.
        """
        kinds = self._kinds.get()
        if found := kinds.select(group, version, kind):
            return found
        # An aggregated API can recover with no event.
        trusted = self._is_watched() and not kinds.doubt(group, version)
        self._missed(self._kinds, None, trusted=trusted)
        kinds = self._kinds.get()
        found = kinds.select(group, version, kind)
        if not found and (doubt := kinds.doubt(group, version)):
            raise doubt
        return found

    def schema(self, kind: Kind) -> Schema | None:
        """A read-only JSON Schema, or None if the kind is not served or has none."""
        cell = self._cell_of(kind)
        if cell is None:
            return None
        if kind not in cell.get().schemas:  # it is served, so they may be published by now
            self._missed(cell, _home(kind), trusted=False)
        return cell.get().schemas.get(kind)

    def skeleton(self, kind: Kind) -> dict[str, Any] | None:
        """A new object with every declared field, lists of one item, and zeros for scalars."""
        if (schema := self.schema(kind)) is None:
            return None
        fields = {"metadata": {}, **(shapes.skeleton(schema) or {})}
        return {**fields, "apiVersion": kind.api_version, "kind": kind.kind}

    def merge_keys(self, kind: Kind, path: tuple[str, ...]) -> tuple[str, ...] | None:
        """The keys by which a list merges: `()` for a set of scalars, None if it is replaced.

        `path` holds map keys; a list's items add no step. As in Kyverno, every list of a kind that
        is not built in is replaced, those in its metadata too.
        """
        if not self._is_built_in(kind):
            return None
        schema = self.schema(kind)
        found = (shapes.at(schema, path) if schema else None) or {}
        keys: tuple[str, ...] | None = found.get("mergeKeys")
        return keys

    def validate(self, obj: Mapping[str, Any]) -> list[FieldError]:
        """What the schema has against `obj`. That there is no schema is an `unchecked` error."""
        from .validation import validate  # jsonschema's memory is spent only where it is used

        for name in ("apiVersion", "kind"):
            if not obj.get(name) or not isinstance(obj[name], str):
                return [FieldError((name,), "required", "is required, as a string")]
        kind = Kind(obj["apiVersion"], obj["kind"])
        if (schema := self.schema(kind)) is None:
            return [FieldError(("kind",), "unchecked", "the server has no schema for this kind")]
        errors = validate(obj, schema)
        if errors and (cell := self._cell_of(kind)):  # the schema may have changed since
            self._missed(cell, _home(kind), trusted=self._is_watched() or self._is_built_in(kind))
            if (newer := self.schema(kind)) and newer is not schema:
                return validate(obj, newer)
        return errors

    def subscribe(self, callback: Callable[[], object]) -> Subscription:
        """Call `callback` after the served kinds, or a schema that has been used, changed.

        It runs on a thread of the `CrdSync`, or with none running on the reader that noticed.
        """
        token = object()

        def close() -> None:
            with self._lock:
                self._subscribers.pop(token, None)

        with self._lock:
            self._subscribers[token] = callback
        return Subscription(close)

    # The rest of the public methods are for `CrdSync`.

    def set_keeper(self, keeper: Keeper | None) -> None:
        with self._lock:
            self._keeper = keeper

    def refresh_kinds(self) -> ServedKinds:
        self._kinds.refresh()
        return self._kinds.get()

    def refresh_schemas(self, api_version: str) -> None:
        """Does nothing unless they have been used."""
        with self._lock:
            cell = self._documents.get(api_version)
        if cell is not None:
            cell.refresh()

    def in_use(self) -> dict[str, Document | None]:
        """By API version, the schemas that are held. None: they could not be fetched yet."""
        with self._lock:
            cells = dict(self._documents)
        return {api_version: cell.peek() for api_version, cell in cells.items()}

    def announce(self) -> None:
        with self._lock:
            callbacks = list(self._subscribers.values())
        for callback in callbacks:
            try:
                callback()
            except Exception:
                log.exception("a subscriber of the schema registry failed")

    def _cell_of(self, kind: Kind) -> Cell[Document] | None:
        """Only what is served gets a cell, so made-up names cost no memory and reach no URL."""
        if kind != _SCALE:
            found = self.resources(kind.group, kind.version, kind.kind)
            if not any(resource.kind == kind for resource in found):
                return None
        api_version = _home(kind)
        with self._lock:
            if api_version not in self._documents:
                self._documents[api_version] = Cell(
                    lambda old: self._download(api_version, old), self._changed
                )
            return self._documents[api_version]

    def _is_built_in(self, kind: Kind) -> bool:
        if "." in kind.group and not kind.group.endswith(".k8s.io"):
            return False  # known without its schemas
        cell = self._cell_of(kind)
        return cell is not None and kind in cell.get().built_in

    def _current_keeper(self) -> Keeper | None:
        with self._lock:
            return self._keeper

    def _is_watched(self) -> bool:
        return (keeper := self._current_keeper()) is not None and keeper.sees_changes()

    def _missed(self, cell: Cell[Any], api_version: str | None, *, trusted: bool) -> None:
        """Look again now, or if that was just done, as soon as the rate limit allows."""
        if trusted and not cell.is_older_than(_TRUSTED_FOR):
            return
        if not cell.refresh(unless_within=RETRY_INTERVAL) and (keeper := self._current_keeper()):
            keeper.refresh_later(api_version, RETRY_INTERVAL)

    def _changed(self) -> None:
        if (kinds := self._kinds.peek()) is not None:
            with self._lock:
                for api_version in self._documents.keys() - kinds.api_versions:
                    del self._documents[api_version]
        if keeper := self._current_keeper():
            keeper.announce_later()
        else:
            self.announce()

    def _discover(self, earlier: ServedKinds | None) -> ServedKinds:
        catalog, keeper = self._client.discover(), self._current_keeper()
        return ServedKinds(catalog, earlier, keeper.deleted() if keeper else frozenset())

    def _download(self, api_version: str, earlier: Document | None) -> Document:
        root = "apis" if "/" in api_version else "api"
        path = f"/openapi/v3/{root}/{quote(api_version)}"
        try:
            data = b""
            with contextlib.suppress(NotFound):
                data = self._client.request("GET", path, headers={"Accept": "application/json"})
            if not data:  # for what is not published, the server sends 404 or an empty 200
                return earlier or Document()
            digest = hashlib.sha256(data).digest()
            return earlier if earlier and earlier.digest == digest else openapi.parse(data, digest)
        except (ApiError, ValueError) as error:
            raise DiscoveryFailed(f"cannot read the schemas of {api_version}: {error}") from error


def _home(kind: Kind) -> str:
    """The API version whose document defines the kind."""
    return _HOME_OF_SCALE if kind == _SCALE else kind.api_version
