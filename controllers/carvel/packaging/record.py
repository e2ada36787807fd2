"""The ConfigMaps in which kapp keeps track of a repository: its record and its last changes.

They are written as kapp writes them, so kapp can list, inspect, deploy over and delete the result.
"""

import contextlib
import json
import time
from collections.abc import Iterator
from typing import Any, Self

from ....client import Client, NotFound
from ....machinery import Key, Object
from ..apiserver.resources import GROUP, RESOURCES, VERSION, Json
from ..kinds import CONFIG_MAP
from ..status import now
from .entries import APP_LABEL
from .errors import PackagingError

_IS_RECORD = "kapp.k14s.io/is-app"
_IS_CHANGE = "kapp.k14s.io/is-app-change"
_CHANGE_OF_LABEL = "kapp.k14s.io/app-change-app-label"
_CHANGE_OF_NAME = "kapp.k14s.io/app-change-app"
_CHANGES_GO_BY_LABEL = "kapp.k14s.io/app-changes-use-app-label"
_CHANGES_KEPT = 5
_LONGEST_LABEL = 63
_NEVER = "0001-01-01T00:00:00Z"
_USED = {
    "usedGVs": [{"Group": GROUP, "Version": VERSION}],
    "usedGKs": [
        {"Group": GROUP, "Kind": kind} for kind in sorted(r.kind.kind for r in RESOURCES.values())
    ],
}


class Record:
    def __init__(self, client: Client, config_map: Object, spec: Json) -> None:
        self._client, self._config_map, self._spec = client, config_map, spec
        self.label: str = spec["labelValue"]
        """The value of the label that the repository's objects carry."""

    @classmethod
    def find(cls, client: Client, repository: Key) -> Self | None:
        """Raises PackagingError if something else has the record's name."""
        namespace, name = repository
        for candidate in (f"{name}.pkgr.apps.k14s.io", f"{name}.pkgr"):
            if (config_map := _get(client, Key(namespace, candidate))) is not None:
                if (spec := _spec_of(config_map)) is None:
                    raise PackagingError(
                        f"The ConfigMap {config_map.key} has the name of this repository's record, "
                        "but is not one. Delete it, or give the repository another name"
                    )
                return cls(client, config_map, spec)
        legacy = _get(client, Key(namespace, f"{name}-ctrl"))
        spec = None if legacy is None else _spec_of(legacy)
        # Apps named their records alike.
        if legacy is None or spec is None or spec.get("usedGVs") != _USED["usedGVs"]:
            return None
        return cls(client, legacy, spec)

    @classmethod
    def open(cls, client: Client, repository: Key) -> Self:
        """Find the record or make it. One under the name that old releases used is renamed."""
        found = cls.find(client, repository)
        if found is not None and not found._config_map.name.endswith("-ctrl"):
            return found
        label = str(time.time_ns()) if found is None else found.label
        spec = {"labelKey": APP_LABEL, "labelValue": label, **_USED}
        metadata = {
            "name": f"{repository.name}.pkgr",
            "labels": {_IS_RECORD: ""},
            "annotations": {_CHANGES_GO_BY_LABEL: ""},
        }
        record = cls(client, client.create(_manifest(repository.namespace, metadata, spec)), spec)
        if found is not None:
            found.delete()
        return record

    @contextlib.contextmanager
    def change(self, summary: str) -> Iterator[None]:
        """Note the writes of the block. One that a crash cuts short stays without an outcome."""
        change: Json = {
            "startedAt": now(),
            "finishedAt": _NEVER,
            "description": f"update: {summary}",
            "namespaces": [self._config_map.namespace],
        }
        note = self._client.create(self._note_of(change))
        self._store(lastChangeName=note.name, lastChange=change, **_USED)
        successful = False
        try:
            yield
            successful = True
        finally:
            change |= {"finishedAt": now(), "successful": successful}
            self._client.patch(CONFIG_MAP, note.key, _data(change))
            self._store(lastChange=change)
            earlier = [other for other in self._changes() if other.name != note.name]
            for old in earlier[: 1 - _CHANGES_KEPT]:
                self._delete(old)

    def delete(self) -> None:
        for config_map in (*self._changes(), self._config_map):
            self._delete(config_map)

    def _note_of(self, change: Json) -> Json:
        namespace, name = self._config_map.key
        labels = {_IS_CHANGE: "", _CHANGE_OF_LABEL: self.label}
        if len(name) <= _LONGEST_LABEL:
            labels[_CHANGE_OF_NAME] = name
        return _manifest(namespace, {"generateName": f"{name}-change-", "labels": labels}, change)

    def _changes(self) -> list[Object]:
        """Oldest first."""
        namespace, name = self._config_map.key
        if _CHANGES_GO_BY_LABEL in self._config_map.annotations or len(name) > _LONGEST_LABEL:
            labels = {_IS_CHANGE: "", _CHANGE_OF_LABEL: self.label}
        else:
            labels = {_IS_CHANGE: "", _CHANGE_OF_NAME: name}
        found = self._client.list(
            CONFIG_MAP, namespace=namespace, label_selector=labels, metadata_only=True
        )
        return sorted(found, key=lambda change: change["metadata"]["creationTimestamp"])

    def _store(self, **fields: Any) -> None:
        self._spec |= fields
        self._client.patch(CONFIG_MAP, self._config_map.key, _data(self._spec))

    def _delete(self, config_map: Object) -> None:
        with contextlib.suppress(NotFound):
            self._client.delete(CONFIG_MAP, config_map.key)


def _get(client: Client, key: Key) -> Object | None:
    try:
        return client.get(CONFIG_MAP, key)
    except NotFound:
        return None


def _spec_of(config_map: Object) -> Json | None:
    try:
        spec = json.loads(config_map.at("data", "spec", default=""))
    except (ValueError, RecursionError):
        return None
    is_record = isinstance(spec, dict) and _IS_RECORD in config_map.labels
    return spec if is_record and isinstance(spec.get("labelValue"), str) else None


def _data(spec: Json) -> Json:
    return {"data": {"spec": json.dumps(spec, separators=(",", ":"))}}


def _manifest(namespace: str, metadata: Json, spec: Json) -> Json:
    metadata = {"namespace": namespace, **metadata}
    return {"apiVersion": "v1", "kind": CONFIG_MAP.kind, "metadata": metadata, **_data(spec)}
