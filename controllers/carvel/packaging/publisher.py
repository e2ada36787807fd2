"""A repository's deploy stage: makes its namespace hold its entries, and no others of its own.

- Every entry is validated before the first write.
- A conflict holds back only its own entry. Otherwise two repositories that each own some of what
  they share could never both move on.
- Nothing is pruned until all else is in place.
- An object that is right already costs no request, so a sync that changes nothing only reads.
"""

import contextlib
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Literal, NamedTuple, TypeAlias

from ....client import AlreadyExists, ApiError, Client, Conflict, NotFound, retry_on_conflict
from ....machinery import Key, Object, Stop, Stopped
from ..apiserver.resources import RESOURCES, Json, Resource
from ..apiserver.validation import field_errors
from ..versions import Version
from .entries import Entry
from .errors import PackagingError, refuse
from .record import Record

_Name: TypeAlias = tuple[Resource, str]
_Verb: TypeAlias = Literal["create", "delete", "update"]


class _Present(NamedTuple):
    entry: Entry
    metadata: Json


class _Change(NamedTuple):
    verb: _Verb
    entry: Entry
    metadata: Json  # as it is in the cluster


class Publisher:
    """Both methods return what to show as the stage's output, and raise KubeloopError.

    `stop` ends the work between two writes. One that was cut short could land after the deletion
    that set it had looked for what to remove.
    """

    def __init__(self, client: Client, repository: Key, stop: Stop) -> None:
        self._client, self._repository, self._stop = client, repository, stop

    def publish(self, entries: Sequence[Entry]) -> str:
        offered = _checked(entries)
        record = Record.open(self._client, self._repository)
        present = dict(self._present(offered.keys(), record.label))
        changes, conflicts = [], []
        for name, entry in offered.items():
            try:
                changes += _plan(entry.marked(self._repository, record.label), present.get(name))
            except PackagingError as conflict:
                conflicts.append(str(conflict))
        # Highest version first, or an install that is waiting would step through the older ones.
        changes.sort(key=_rank, reverse=True)
        if not conflicts:
            changes += _deletions(left for name, left in present.items() if name not in offered)
        summary = " / ".join(_totals(changes))
        with record.change(summary) if changes else contextlib.nullcontext():
            for change in changes:
                self._apply(change, record.label)
            refuse(conflicts)
        return _report(changes)

    def withdraw(self) -> str:
        try:
            record = Record.find(self._client, self._repository)
        except PackagingError:  # the ConfigMap is somebody else's, and must not block a deletion
            record = None
        label = None if record is None else record.label
        changes = _deletions(present for _, present in self._present((), label))
        for change in changes:
            self._apply(change, label)
        if record is not None:
            record.delete()
        return _report(changes)

    def _present(
        self, wanted: Collection[_Name], label: str | None
    ) -> Iterator[tuple[_Name, _Present]]:
        """The `wanted` objects and our own, from storage: the API shows global ones as local."""
        for resource in RESOURCES.values():
            namespace = self._repository.namespace
            for page in self._client.pages(resource.stored_kind, namespace=namespace):
                for present in filter(None, (_read(resource, stored) for stored in page)):
                    name = resource, present.entry.key.name
                    if name in wanted or present.entry.belongs_to(self._repository, label):
                        yield name, present

    def _apply(self, change: _Change, label: str | None) -> None:
        """If somebody else wrote the object meanwhile, decide about it afresh."""
        if self._stop.is_set():
            raise Stopped("the sync was cut short")
        untried = [change]

        def attempt() -> None:
            for step in [untried.pop()] if untried else self._replan(change, label):
                try:
                    self._write(step)
                except (AlreadyExists, NotFound) as error:
                    if isinstance(error, NotFound) and step.verb == "create":
                        raise  # it is the namespace that has gone
                    raise Conflict(str(error), code=409, reason="Conflict") from error

        try:
            retry_on_conflict(attempt)
        except ApiError as error:
            raise PackagingError(f"{change.verb} {change.entry}: {error}") from error

    def _replan(self, change: _Change, label: str | None) -> list[_Change]:
        resource, (namespace, name) = change.entry.resource, change.entry.key
        present = None
        with contextlib.suppress(NotFound):
            key = Key(namespace, resource.stored_name(name))
            present = _read(resource, self._client.get(resource.stored_kind, key))
        if change.verb != "delete":
            return _plan(change.entry, present)
        if present is not None and present.entry.belongs_to(self._repository, label):
            return [_Change("delete", *present)]
        return []

    def _write(self, change: _Change) -> None:
        verb, entry, metadata = change
        if verb == "create":
            self._client.create(entry.manifest())
        elif verb == "update":
            self._client.update(entry.manifest(metadata))
        elif orphan := entry.orphaned():
            self._client.update(orphan.manifest(metadata))
        else:
            with contextlib.suppress(NotFound):
                version = metadata["resourceVersion"]
                self._client.delete(entry.resource.kind, entry.key, resource_version=version)


def _checked(entries: Sequence[Entry]) -> dict[_Name, Entry]:
    if not entries:
        raise PackagingError(
            "The repository holds no Package or PackageMetadata. Refusing to prune them all; "
            "to remove them, delete the repository"
        )
    found: dict[_Name, Entry] = {}
    faults: list[str] = []
    for entry in entries:
        errors = field_errors(entry.resource, entry.manifest())
        faults += [f"{entry} is invalid: {error}" for error in errors]
        if not found.setdefault((entry.resource, entry.key.name), entry).same_as(entry):
            faults.append(f"Found resource '{entry}' multiple times with different content")
    refuse(faults)
    return found


def _deletions(doomed: Iterable[_Present]) -> list[_Change]:
    """Lowest version first, or an install that may be downgraded would step down."""
    return sorted((_Change("delete", *present) for present in doomed), key=_rank)


def _rank(change: _Change) -> Version:
    try:
        return Version.parse(change.entry.spec.get("version", ""))
    except ValueError:  # a PackageMetadata
        return Version(0, 0, 0)


def _read(resource: Resource, stored: Object) -> _Present | None:
    if (obj := resource.to_public(stored.to_dict())) is None:
        return None
    obj["metadata"].pop("managedFields", None)
    return _Present(Entry.of(resource, obj, stored.namespace, []), obj["metadata"])


def _plan(entry: Entry, present: _Present | None) -> list[_Change]:
    if present is None:
        return [_Change("create", entry, {})]
    if entry.same_as(present.entry) or not entry.replaces(present.entry):
        return []
    return [_Change("update", entry, present.metadata)]


def _totals(changes: Sequence[_Change]) -> tuple[str, str]:
    """In kapp's words, which tools look for."""
    count = Counter(change.verb for change in changes)
    return (
        f"Op: {count['create']} create, {count['delete']} delete, {count['update']} update, "
        "0 noop, 0 exists",
        f"Wait to: 0 reconcile, 0 delete, {len(changes)} noop",
    )


def _report(changes: Sequence[_Change]) -> str:
    rows = [f"{verb} {entry.resource.singular}/{entry.key.name}" for verb, entry, _ in changes]
    return "\n".join(["Changes", *rows, *_totals(changes), "Succeeded"])
