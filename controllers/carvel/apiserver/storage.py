"""Reads and writes the Internal kinds, as the controller, in the served kinds' terms.

kube-apiserver does the rest: schema, unknown fields, managed fields, finalizers, dry runs and
namespace lifecycle. Its errors and warnings are passed on, with no internal name left in them.
"""

import contextlib
import logging
from collections.abc import Iterator, Mapping
from contextvars import ContextVar
from typing import Any

import msgspec

from ....client import AlreadyExists, ApiError, Client, NotFound, Unauthorized, UnknownKind, Watch
from ....machinery import is_dns_subdomain
from . import last_applied
from .refusals import Refusal, about, not_found
from .resources import STORAGE_GROUP, STORAGE_PATH, Json, Resource, in_public_terms
from .selection import Selection

log = logging.getLogger("kubeloop.carvel.apiserver")

APPLY_PATCH = "application/apply-patch+yaml"
_METADATA_ONLY = {"Accept": "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"}
_warnings: ContextVar[list[str] | None] = ContextVar("kubeloop.carvel.warnings", default=None)


def collect_warning(text: str) -> None:
    """The client's `on_warning`, which it calls on the thread that made the request."""
    if (collected := _warnings.get()) is not None:
        collected.append(in_public_terms(text))


@contextlib.contextmanager
def warnings_into(collected: list[str]) -> Iterator[None]:
    token = _warnings.set(collected)
    try:
        yield
    finally:
        _warnings.reset(token)


class Storage:
    """One resource in one namespace, or in all of them if that is ""."""

    def __init__(self, client: Client, resource: Resource, namespace: str) -> None:
        self.client, self.resource, self.namespace = client, resource, namespace

    def get(self, name: str, query: Mapping[str, str] | None = None) -> Json | None:
        if not is_dns_subdomain(self.resource.stored_name(name)):
            return None
        try:
            return self._public(self._call("GET", name, query=query))
        except NotFound:
            return None

    def list(self, selection: Selection, query: Mapping[str, str]) -> Json:
        """A page of what matches the labels. The caller applies `selection.matches`."""
        selectors = {
            "labelSelector": selection.labels,
            "fieldSelector": selection.stored_fields(self.resource),
        }
        page = self._call("GET", "", query={**query, **selectors})
        items = [obj for stored in page["items"] if (obj := self.readable(stored))]
        return {"metadata": page["metadata"], "items": items}

    def names(self) -> set[str | None]:
        items = self._call("GET", "", headers=_METADATA_ONLY)["items"] or ()
        return {self.resource.public_name(item["metadata"]["name"]) for item in items}

    def watch(self, selection: Selection, resource_version: str, timeout: float) -> Watch:
        """Its objects are stored ones, for `readable`."""
        with self._translating(""):
            return self.client.watch(
                self.resource.stored_kind,
                namespace=self.namespace or None,
                label_selector=selection.labels,
                field_selector=selection.stored_fields(self.resource),
                resource_version=resource_version,
                timeout=timeout,
            )

    def create(self, obj: Json, query: Mapping[str, str]) -> Json:
        return self._write("POST", obj, query, None)

    def update(self, obj: Json, query: Mapping[str, str]) -> Json:
        return self._write("PUT", obj, query, None)

    def apply(self, obj: Json, query: Mapping[str, str]) -> Json:
        return self._write("PATCH", obj, query, {"Content-Type": APPLY_PATCH})

    def delete(self, name: str, options: Json) -> Json:
        """Returns the object if finalizers keep it, else a Status."""
        if not is_dns_subdomain(self.resource.stored_name(name)):
            raise not_found(self.resource, name)
        answer = self._call("DELETE", name, body=options)
        if answer["kind"] == "Status":
            return {**answer, "details": self._reworded(answer.get("details", {}), name)}
        return self._public(answer)

    def readable(self, stored: Json) -> Json | None:
        obj = self.resource.to_public(stored)
        if obj is None:
            log.warning(
                "left out the %s %s/%s, whose name is not base32hex. Delete it, and create a %s.",
                self.resource.stored_kind.kind,
                stored["metadata"].get("namespace"),
                stored["metadata"]["name"],
                self.resource.kind.kind,
            )
        else:
            last_applied.restore(self.resource, obj)
        return obj

    def _write(
        self, method: str, obj: Json, query: Mapping[str, str], headers: Mapping[str, str] | None
    ) -> Json:
        name, stored = obj["metadata"]["name"], self.resource.to_stored(obj)
        return self._public(self._call(method, name, query=query, body=stored, headers=headers))

    def _public(self, stored: Json) -> Json:
        obj = self.readable(stored)
        assert obj is not None  # it was asked for by a name that we encoded
        return obj

    def _call(self, method: str, name: str, **request: Any) -> Json:
        scope = f"/namespaces/{self.namespace}" if self.namespace else ""
        path = f"{STORAGE_PATH}{scope}/{self.resource.stored_plural}"
        if name and method != "POST":
            path += f"/{self.resource.stored_name(name)}"
        with self._translating(name):
            return msgspec.json.decode(self.client.request(method, path, **request), type=Json)

    @contextlib.contextmanager
    def _translating(self, name: str) -> Iterator[None]:
        try:
            yield
        except Unauthorized as error:  # a 401 would blame the caller
            raise Refusal(503, f"kapp-controller cannot reach its storage: {error}") from error
        except ApiError as error:
            absent = isinstance(error, NotFound) and not error.details.get("name")
            if absent or isinstance(error, UnknownKind):
                crd = f"{self.resource.stored_plural}.{STORAGE_GROUP}"
                raise Refusal(503, f"the CRD {crd} is not served. Install it.") from error
            raise self._translated(error, name) from error

    def _translated(self, error: ApiError, name: str) -> ApiError:
        if not error.code:
            return error
        message, details = self._reworded(str(error), name), self._reworded(error.details, name)
        what = {NotFound: "not found", AlreadyExists: "already exists"}.get(type(error))
        if what and error.details.get("group") == STORAGE_GROUP:
            ours = about(self.resource, name, error.code, what)
            message, details = str(ours), ours.details
        return type(error)(message, code=error.code, reason=error.reason, details=details)

    def _reworded(self, value: Any, name: str) -> Any:
        if isinstance(value, str):
            stored = self.resource.stored_name(name)
            if value == stored:
                return name
            parts = value.split(f'"{stored}"')  # the name may itself look like an internal term
            return f'"{name}"'.join(map(in_public_terms, parts))
        if isinstance(value, Mapping):
            return {key: self._reworded(item, name) for key, item in value.items()}
        if isinstance(value, list):
            return [self._reworded(item, name) for item in value]
        return value
