"""The client for any kind, built in or custom. Mirrors client-go's dynamic client.

It always talks to the server; listers are for reading from a cache. It is safe to share between
threads. Inside a reconcile, every call is tied to that reconcile's Stop, leadership term and
controller name.
"""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, Protocol, TypeAlias

from ..machinery.codec import encode
from ..machinery.keys import Key, Kind, as_key
from ..machinery.objects import Object, record_of, view
from ..machinery.owners import set_owner
from ..machinery.records import Record
from ..machinery.stop import scope_of
from .decoding import decode_object
from .discovery import collection_path, object_path, require_namespace
from .errors import Forbidden, NotFound
from .reader import Reader
from .session import target
from .transport import Call
from .writes import is_gone


class _Model(Protocol):
    """A `kubernetes` model."""

    def to_json(self) -> str: ...


Manifest: TypeAlias = Mapping[str, Any] | _Model
"""What a write takes: an `Object`, any other mapping, or a `kubernetes` model."""
Validation: TypeAlias = Literal["Ignore", "Warn", "Strict"]

_JSON = "application/json"
_REVIEW = Kind("authorization.k8s.io/v1", "SelfSubjectAccessReview")
_PATCH_TYPES = {
    "merge": "application/merge-patch+json",
    "json": "application/json-patch+json",
    "strategic": "application/strategic-merge-patch+json",
    "apply": "application/apply-patch+yaml",
}


class Client(Reader):
    """Make one with `Client.connect()`, `Client.in_cluster()` or `Client(configuration)`.

    A write returns the object as the server stored it, and never changes its argument. It takes
    `dry_run`; `field_manager`, by default the running controller's name; and `field_validation`,
    which says what the server does about unknown fields.
    """

    def create(
        self,
        obj: Manifest,
        *,
        owner: Object | None = None,
        field_manager: str | None = None,
        field_validation: Validation | None = None,
        dry_run: bool = False,
    ) -> Object:
        """Create `obj`, controlled by `owner` if there is one. Raises AlreadyExists."""
        draft = _draft(obj, owner)
        resource = self.resource(draft.kind)
        require_namespace(resource, draft.key)
        path = collection_path(resource, draft.namespace)
        query = _query(field_manager, field_validation, dry_run)
        return self._write("POST", draft.kind, path, draft, _JSON, query)

    def update(
        self,
        obj: Manifest,
        *,
        field_manager: str | None = None,
        field_validation: Validation | None = None,
        dry_run: bool = False,
    ) -> Object:
        """Replace the object with `obj`. Raises Conflict if its resource version is out of date."""
        return self._replace(obj, None, _query(field_manager, field_validation, dry_run))

    def update_status(
        self,
        obj: Manifest,
        *,
        field_manager: str | None = None,
        field_validation: Validation | None = None,
        dry_run: bool = False,
    ) -> Object:
        """As `update`, through the status subresource, which ignores everything else."""
        return self._replace(obj, "status", _query(field_manager, field_validation, dry_run))

    def patch(
        self,
        kind: Kind,
        key: Key | str,
        patch: Manifest | Sequence[Mapping[str, Any]],
        *,
        type: Literal["merge", "json", "strategic", "apply"] = "merge",
        subresource: str | None = None,
        force: bool = False,
        field_manager: str | None = None,
        field_validation: Validation | None = None,
        dry_run: bool = False,
    ) -> Object:
        """Change part of an object. A `metadata.resourceVersion` in `patch` makes it conditional.

        A `json` patch is a list of operations. `strategic` works for built-in kinds only.
        `force` is for `apply`.
        """
        if type not in _PATCH_TYPES:
            raise ValueError(f"the patch type {type!r} is not one of {', '.join(_PATCH_TYPES)}")
        if isinstance(patch, str | bytes) or isinstance(patch, Sequence) != (type == "json"):
            raise TypeError(
                "a patch is a mapping, or with type='json' a list of operations; "
                f"this is a {patch.__class__.__name__} with type={type!r}"
            )
        path = self._path(kind, key, subresource)
        query = _query(field_manager, field_validation, dry_run)
        query["force"] = "true" if force else None
        return self._write("PATCH", kind, path, patch, _PATCH_TYPES[type], query)

    def apply(
        self,
        obj: Manifest,
        *,
        owner: Object | None = None,
        field_manager: str | None = None,
        force: bool = True,
        subresource: str | None = None,
        field_validation: Validation | None = None,
        dry_run: bool = False,
    ) -> Object:
        """Server-side apply: make the fields in `obj` so, creating the object if need be.

        Fields that this field manager applied before and now leaves out are removed. Without
        `force`, a field that another manager owns raises Conflict.
        """
        draft = _draft(obj, owner)
        (draft.get("metadata") or {}).pop("managedFields", None)
        return self.patch(
            draft.kind,
            draft.key,
            draft,
            type="apply",
            subresource=subresource,
            force=force,
            field_manager=field_manager,
            field_validation=field_validation,
            dry_run=dry_run,
        )

    def create_subresource(
        self,
        kind: Kind,
        key: Key | str,
        subresource: str,
        body: Manifest,
        *,
        field_manager: str | None = None,
        field_validation: Validation | None = None,
        dry_run: bool = False,
    ) -> Object:
        """POST to a subresource, such as a Pod's `eviction` or a ServiceAccount's `token`."""
        path = self._path(kind, key, subresource)
        query = _query(field_manager, field_validation, dry_run)
        return view(self._send("POST", kind, path, body, _JSON, query))

    def update_subresource(
        self,
        kind: Kind,
        key: Key | str,
        subresource: str,
        body: Manifest,
        *,
        field_manager: str | None = None,
        field_validation: Validation | None = None,
        dry_run: bool = False,
    ) -> Object:
        """PUT to a subresource, such as a Deployment's `scale`."""
        _require_whole(body)
        path = self._path(kind, key, subresource)
        query = _query(field_manager, field_validation, dry_run)
        return self._write("PUT", kind, path, body, _JSON, query)

    def delete(
        self,
        kind: Kind,
        key: Key | str,
        *,
        uid: str | None = None,
        resource_version: str | None = None,
        propagation: Literal["Background", "Foreground", "Orphan"] | None = None,
        grace_period: int | None = None,
        dry_run: bool = False,
    ) -> Object | None:
        """Delete an object. Returns it if finalizers or a grace period keep it for now, else None.

        Raises NotFound, or Conflict if its `uid` or `resource_version` is not the one given.
        """
        resource, key = self.resource(kind), as_key(key)
        path = object_path(resource, key)
        options = _given(
            apiVersion="v1",
            kind="DeleteOptions",
            preconditions=_given(uid=uid, resourceVersion=resource_version) or None,
            propagationPolicy=propagation,
            gracePeriodSeconds=grace_period,
            dryRun=["All"] if dry_run else None,
        )
        key = key if resource.namespaced else Key("", key.name)
        # A deletion has no resource version to order it by. But whatever bore the name before the
        # request was sent is gone once the name is seen to be free.
        earlier = self._observers.known_uids(kind, key)
        try:
            _, body = self._call(
                Call("DELETE", path, self._tie(), encode(options), {"Content-Type": _JSON}), kind
            )
        except NotFound as error:
            if error.details.get("name"):
                self._observers.deleted(kind, key, earlier)
            raise
        answer = decode_object(body or b"{}")
        stays = answer.deletion_timestamp is not None and not is_gone(answer)
        if not dry_run:
            if stays:
                self._acknowledge(kind, answer)
            else:
                last = answer.uid or (view(answer).get("details") or {}).get("uid")
                self._observers.deleted(kind, key, earlier | {last} if last else earlier)
        return view(answer) if stays else None

    def can(
        self, verb: str, kind: Kind, *, namespace: str = "", name: str = "", subresource: str = ""
    ) -> bool | None:
        """Ask whether this client is authorized to do something, as `kubectl auth can-i` does.

        Without `namespace` or `name` it asks about all of them. The answer is None from a cluster
        that forbids the question. Admission may still refuse what is authorized.
        """
        resource = self.resource(kind)
        attributes = {
            "verb": verb,
            "group": kind.group,
            "resource": resource.plural,
            "subresource": subresource,
            "namespace": namespace if resource.namespaced else "",
            "name": name,
        }
        if kind == ("v1", "Namespace"):  # the server takes one to lie within itself
            attributes["namespace"] = name
        review = {
            "apiVersion": _REVIEW.api_version,
            "kind": _REVIEW.kind,
            "spec": {"resourceAttributes": attributes},
        }
        try:
            path = collection_path(self.resource(_REVIEW), None)
            answer = self._send("POST", _REVIEW, path, review, _JSON, _query(None, None, False))
        except Forbidden:
            return None
        return bool(view(answer).at("status", "allowed"))

    def _replace(
        self, obj: Manifest, subresource: str | None, query: dict[str, str | None]
    ) -> Object:
        _require_whole(obj)
        draft = _draft(obj, None)
        path = self._path(draft.kind, draft.key, subresource)
        return self._write("PUT", draft.kind, path, draft, _JSON, query)

    def _write(
        self,
        method: str,
        kind: Kind,
        path: str,
        body: object,
        content_type: str,
        query: dict[str, str | None],
    ) -> Object:
        answer = self._send(method, kind, path, body, content_type, query)
        if not query["dryRun"]:
            self._acknowledge(kind, answer)
        return view(answer)

    def _send(
        self,
        method: str,
        kind: Kind,
        path: str,
        body: object,
        content_type: str,
        query: dict[str, str | None],
    ) -> Record:
        stop = self._tie()
        query["fieldManager"] = (
            query["fieldManager"]
            or scope_of(stop).controller
            or self._options.get("field_manager", "kubeloop")
        )
        call = Call(method, target(path, query), stop, encode(body), {"Content-Type": content_type})
        return decode_object(self._call(call, kind)[1])

    def _acknowledge(self, kind: Kind, answer: Record) -> None:
        self._observers.written(kind, answer.key, answer)
        if (writes := scope_of(self._tie()).writes) is not None:
            writes.append((answer.uid, answer.resource_version))


def _draft(obj: Manifest, owner: Object | None) -> Object:
    """A private copy of `obj`, ready to send."""
    try:
        draft = Object(obj)
    except ValueError as error:
        raise TypeError(f"an object must be a mapping or a kubernetes model: {error}") from None
    if not all(record_of(draft).kind):
        raise ValueError(f"the object {draft.name!r} needs both an apiVersion and a kind")
    if owner is not None:
        set_owner(draft, owner)
    return draft


def _require_whole(obj: Manifest) -> None:
    if isinstance(obj, Object) and obj.partial:
        raise ValueError(
            f"{obj.kind.kind} {obj.key} is partial, as objects from a metadata-only or transformed "
            "cache are, so replacing it would erase the fields that it lacks. Use patch."
        )


def _query(manager: str | None, validation: str | None, dry_run: bool) -> dict[str, str | None]:
    return {
        "fieldManager": manager,
        "fieldValidation": validation,
        "dryRun": "All" if dry_run else None,
    }


def _given(**fields: object) -> dict[str, object]:
    return {name: value for name, value in fields.items() if value is not None}
