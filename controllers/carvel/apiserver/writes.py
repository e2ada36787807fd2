"""The verbs that write: create, update, patch, delete and deletecollection.

- What is stored has been validated as a whole, whichever verb produced it.
- Only the request's own namespace is written to. Changing a global object makes a local override.
- A patch that loses a race is applied again, unless it names a resource version.
"""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from ....client import AlreadyExists, Conflict, NotFound, retry_on_conflict
from .catalog import Catalog
from .last_applied import only_with_own_past
from .patches import json_patch, merge_patch, strategic_patch
from .queries import only
from .refusals import Refusal, about, not_found
from .resources import Json, at
from .selection import Selection
from .validation import field_errors, require_valid

PATCHES: dict[str, Callable[[Json, Any], Any]] = {
    "application/json-patch+json": json_patch,
    "application/merge-patch+json": merge_patch,
    "application/strategic-merge-patch+json": strategic_patch,
}
_PRECONDITIONS = ("uid", "resourceVersion")


class Written(NamedTuple):
    obj: Json
    created: bool


class Writer:
    """`may_create` raises unless the caller, who may update or patch, may also create."""

    def __init__(
        self, catalog: Catalog, query: Mapping[str, str], may_create: Callable[[], None]
    ) -> None:
        self._catalog, self._local, self._resource = catalog, catalog.local, catalog.local.resource
        self._query = only(query, "dryRun", "fieldManager", "fieldValidation")
        self._force = only(query, "force")
        self._may_create = may_create

    def create(self, body: Any) -> Written:
        return Written(self._local.create(self._valid(self._placed(body, "")), self._query), True)

    def update(self, name: str, body: Any) -> Written:
        obj = self._valid(self._placed(body, name))
        if self._local.get(name):
            return Written(self._local.update(obj, self._query), False)
        if base := self._catalog.global_object(name):
            return self._override(base, obj)
        if obj["metadata"].get("resourceVersion"):  # it was read, and has been deleted since
            raise not_found(self._resource, name)
        self._may_create()
        return self.create(obj)

    def patch(self, name: str, media_type: str, patch: Any) -> Written:
        def attempt() -> Written:
            current = self._local.get(name)
            base = current or self._catalog.global_object(name)
            if base is None:
                raise not_found(self._resource, name)
            obj = self._valid(self._placed(PATCHES[media_type](base, patch), name))
            if current is None:
                return self._override(base, obj)
            pinned = self._pinned(obj, current, *_PRECONDITIONS)
            return Written(self._local.update(pinned, self._query), False)

        return _retrying(attempt)

    def apply(self, name: str, body: Any) -> Written:
        """Server-side apply, which storage carries out, since it keeps the managed fields."""
        if not (at(body, "apiVersion") and at(body, "kind")):
            raise Refusal(400, "an apply patch needs both an apiVersion and a kind")
        config, query = self._placed(body, name), {**self._query, **self._force}

        def attempt() -> Written:
            if current := self._local.get(name):
                return Written(self._apply_to(current, config, query), False)
            if base := self._catalog.global_object(name):
                return self._override(base, self._valid(merge_patch(base, config)))
            self._may_create()
            return Written(self._local.apply(self._valid(config), query), True)

        return _retrying(attempt)

    def delete_all(self, selection: Selection, options: Json) -> Json:
        page = self._local.list(selection, {})
        deleted = []
        for obj in filter(selection.matches, page["items"]):
            try:
                self._local.delete(obj["metadata"]["name"], options)
            except NotFound:
                continue
            deleted.append(obj)
        if not options.get("dryRun"):
            self._catalog.hide_globals_if_all_match(selection)
        return {"metadata": page["metadata"], "items": deleted}

    def _apply_to(self, current: Json, config: Json, query: Mapping[str, str]) -> Json:
        try:
            return self._apply_validated(current, config, query)
        except Conflict as conflict:
            if not only_with_own_past(conflict, query["fieldManager"], current):
                raise
        config = self._pinned(config, current, *_PRECONDITIONS)  # lest it override a newer owner
        return self._apply_validated(current, config, {**query, "force": "true"})

    def _apply_validated(self, current: Json, config: Json, query: Mapping[str, str]) -> Json:
        if not field_errors(self._resource, config):
            return self._local.apply(self._pinned(config, current, "uid"), query)
        # A part of an object says too little. A dry run shows the whole that it would give.
        config = self._pinned(config, current, *_PRECONDITIONS)
        require_valid(self._resource, self._local.apply(config, {**query, "dryRun": "All"}))
        return self._local.apply(config, query)

    def _override(self, base: Json, obj: Json) -> Written:
        self._may_create()
        metadata = self._pinned(obj, base)["metadata"]
        kept = {f: metadata[f] for f in ("name", "labels", "annotations") if f in metadata}
        return self.create({**obj, "metadata": kept})

    def _pinned(self, obj: Json, base: Json, *fields: str) -> Json:
        """Check the caller's own preconditions against `base`, and add these `fields` of it."""
        ours, theirs = obj["metadata"], base["metadata"]
        for field in _PRECONDITIONS:
            if ours.get(field) and ours[field] != theirs[field]:
                what = (
                    f"has the {field} {theirs[field]}, not {ours[field]}: the object has been "
                    "modified; please apply your changes to the latest version and try again"
                )
                raise about(self._resource, theirs["name"], 409, what)
        return {**obj, "metadata": {**ours, **{field: theirs[field] for field in fields}}}

    def _placed(self, body: Any, name: str) -> Json:
        """Check that `body` is the object that the URL names, and fill in what it leaves out."""
        metadata = at(body, "metadata") or {}
        if not isinstance(body, dict) or not isinstance(metadata, dict):
            raise Refusal(400, f"a {self._resource.kind.kind} and its metadata must be objects")
        api_version, kind = self._resource.kind
        place = {"namespace": self._local.namespace, **({"name": name} if name else {})}
        for given, wanted in ((body, {"apiVersion": api_version, "kind": kind}), (metadata, place)):
            for field, value in wanted.items():
                if given.get(field) not in (None, "", value):
                    raise Refusal(
                        400,
                        f"the {field} of the object ({given[field]}) does not match "
                        f"the {field} on the URL ({value})",
                    )
        return {**body, "apiVersion": api_version, "kind": kind, "metadata": {**metadata, **place}}

    def _valid(self, obj: Json) -> Json:
        require_valid(self._resource, obj)
        # Storage insists on a spec, which Go's encoder always writes.
        return {**obj, "spec": {}} if obj.get("spec") is None else obj


def _retrying(attempt: Callable[[], Written]) -> Written:
    def guarded() -> Written:
        try:
            return attempt()
        except AlreadyExists as error:  # somebody else made the override first
            raise Conflict(str(error), code=409, details=error.details) from error
        except Conflict as error:
            if error.details.get("causes"):  # with another field manager, which will not pass
                raise Refusal(409, str(error), dict(error.details)) from error
            raise

    return retry_on_conflict(guarded)
