"""A manager with no server and no threads, for unit tests of `reconcile`."""

import uuid
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any
from unittest import mock

from prometheus_client import CollectorRegistry

from ..client import Client, NotFound, ObjectList
from ..client.credentials import Credentials
from ..client.endpoint import Endpoint
from ..client.settings import Settings
from ..informers import InformerFactory, NamespaceSet
from ..informers.query import Query
from ..informers.shared import SharedInformer
from ..machinery.fields import Fields, FieldSelector
from ..machinery.keys import Key, Kind, as_key
from ..machinery.objects import Object, record_of, view
from ..machinery.protocols import Recorder
from ..machinery.records import Record, metadata_of
from ..machinery.selectors import LabelSelector, Selector
from ..machinery.stop import Stop
from ..manager import Manager


@dataclass(frozen=True)
class RecordedEvent:
    """What a recorder of an `OfflineManager` was told. `type` is Normal or Warning."""

    type: str
    key: Key
    reason: str
    note: str
    action: str = "Reconcile"
    related: Key | None = None


class OfflineManager(Manager):
    """Build a controller with this in place of a `Manager`, then call its `reconcile`.

    Its listers show `objects`, are synced from the start, and call no handler. Its `client` is a
    mock with Client's signatures unless one is given. `events` lists what its recorders were told.
    It has a `registry` of its own, and always leads.
    """

    def __init__(self, objects: Iterable[Mapping[str, Any]] = (), *, client: Any = None) -> None:
        self.events: list[RecordedEvent] = []
        self._factory = _Factory()
        super().__init__(informers=self._factory)
        self._mock = _mock_client(self._factory.objects) if client is None else client
        self._version = 0
        for obj in objects:
            self.put(obj)

    @property
    def client(self) -> Any:
        """The mock. Its reads see the objects, and its writes are recorded and store nothing."""
        return self._mock

    @property
    def is_leader(self) -> bool:
        """True."""
        return True

    def run(self, stop: Stop | None = None) -> None:
        """Raise RuntimeError: there is no server to run against."""
        raise RuntimeError(
            "an OfflineManager cannot run: call the controller's reconcile(Request(key)), "
            "or run a Manager on the control_plane fixture"
        )

    def recorder(self, name: str) -> Recorder:
        """Return a recorder that appends to `events`."""
        return _Recorder(self.events)

    def put(self, obj: Mapping[str, Any]) -> Object:
        """Add or replace an object, and return it with a uid and a resource version.

        One with a `spec` also gets a generation, which rises when that changes.
        """
        stored = Object(obj)
        if not (all(stored.kind) and stored.name):
            raise ValueError("an object needs an apiVersion, a kind and a metadata.name")
        before = self._factory.objects.get((stored.kind, stored.key))
        self._version += 1
        metadata = stored["metadata"]
        metadata.setdefault("uid", before.uid if before else str(uuid.uuid4()))
        if before or "resourceVersion" not in metadata:
            metadata["resourceVersion"] = str(self._version)
        if "spec" in stored:
            changed = before is None or view(before).at("spec") != stored.at("spec")
            least = (before.generation if before else 0) + changed
            metadata["generation"] = max(least, metadata.get("generation", 0))
        self._factory.change(stored.kind, stored.key, record_of(Object(stored)))
        return stored

    def remove(self, kind: Kind, key: Key | str) -> None:
        """Remove an object. Raises KeyError if there is none."""
        self._factory.change(kind, as_key(key), None)


def _mock_client(objects: Mapping[tuple[Kind, Key], Record]) -> Any:
    """Reads see `objects`, and a write returns what it was given. Nothing is stored."""

    def get(
        kind: Kind, key: Key | str, *, metadata_only: bool = False, **options: object
    ) -> Object:
        if (record := objects.get((kind, as_key(key)))) is None:
            raise NotFound(f"{kind.kind} {key} not found", code=404, reason="NotFound")
        return view(metadata_of(record) if metadata_only else record)

    def list_(
        kind: Kind,
        *,
        namespace: str | None = None,
        label_selector: Selector = "",
        field_selector: Fields = "",
        metadata_only: bool = False,
        **options: object,
    ) -> ObjectList:
        labels, fields = LabelSelector.parse(label_selector), FieldSelector.parse(field_selector)
        return ObjectList(
            get(kind, key, metadata_only=metadata_only)
            for (its_kind, key), record in sorted(objects.items())
            if its_kind == kind
            and (not namespace or key.namespace in (namespace, ""))
            and labels.matches(record.labels)
            and fields.matches(view(record))
        )

    def patch(kind: Kind, key: Key | str, patch: Any, **options: object) -> Object:
        current = get(kind, key)
        return Object(_merged(current, patch)) if isinstance(patch, Mapping) else current

    client = mock.create_autospec(Client, instance=True)
    client.get.side_effect, client.patch.side_effect = get, patch
    client.list.side_effect = list_
    client.pages.side_effect = lambda kind, **options: iter([list_(kind, **options)])
    for write in (client.create, client.update, client.update_status, client.apply):
        write.side_effect = lambda obj, **options: Object(obj)
    client.can.return_value, client.namespace = True, "default"
    client.delete.return_value, client.bound.return_value = None, client
    return client


def _merged(target: Any, patch: Any) -> Any:
    if not isinstance(patch, Mapping):
        return patch
    base = target if isinstance(target, Mapping) else {}
    changed = {name: _merged(base.get(name), value) for name, value in patch.items()}
    return {name: value for name, value in {**base, **changed}.items() if value is not None}


class _Factory(InformerFactory):
    def __init__(self) -> None:
        nowhere = Settings(Endpoint("https://offline.invalid", ""), Credentials([]))
        super().__init__(Client(nowhere, registry=CollectorRegistry()))  # which is never called
        self.objects: dict[tuple[Kind, Key], Record] = {}

    def start(self) -> None:
        """There is nothing to watch."""

    def change(self, kind: Kind, key: Key, record: Record | None) -> None:
        if record is None:
            del self.objects[kind, key]
        else:
            self.objects[kind, key] = record
        for shared in self._all():
            self._fill(shared)

    def _build(self, query: Query) -> SharedInformer:
        shared = super()._build(query)
        shared.cache.set_running(True)
        shared.cache.becomes_filled()
        shared.synced.set()
        self._fill(shared)
        if isinstance(query.namespaces, NamespaceSet):
            query.namespaces._follow(lambda names: self._fill(shared))
        return shared

    def _fill(self, shared: SharedInformer) -> None:
        query = shared.query
        records = [
            query.shape(metadata_of(record) if query.metadata_only else record)
            for record in self.objects.values()
            if record.kind == query.kind
            and (query.namespaces is None or record.namespace in query.namespaces)
            and query.selects(record)
        ]
        shared.cache.replace("", records, "", 0.0)


class _Recorder:
    def __init__(self, events: list[RecordedEvent]) -> None:
        self._events = events

    def normal(self, obj: Object, reason: str, note: str, **details: Any) -> None:
        self._record("Normal", obj, reason, note, **details)

    def warning(self, obj: Object, reason: str, note: str, **details: Any) -> None:
        self._record("Warning", obj, reason, note, **details)

    def _record(
        self,
        type: str,
        obj: Object,
        reason: str,
        note: str,
        *,
        action: str = "Reconcile",
        related: Object | None = None,
    ) -> None:
        other = None if related is None else related.key
        self._events.append(RecordedEvent(type, obj.key, reason, note, action, other))
