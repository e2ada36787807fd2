"""Carries out an authorized request that is not a watch: options and body in, an answer out."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from .bodies import JSON, YAML, decode
from .catalog import Catalog
from .queries import is_true
from .refusals import Refusal
from .resources import Json
from .routes import Route
from .storage import APPLY_PATCH
from .views import View
from .writes import PATCHES, Writer, Written


@dataclass(frozen=True)
class Operation:
    route: Route
    query: Mapping[str, str]
    catalog: Catalog
    view: View
    body: bytes
    content_type: str
    user_agent: str
    warnings: list[str]
    may_create: Callable[[], None]

    def perform(self) -> tuple[int, Json]:
        """The HTTP status, and the answer in the form that was asked for."""
        route, view = self.route, self.view
        if route.verb == "get":
            return 200, view.one(self.catalog.get(route.name, self.query))
        if route.verb == "list":
            return 200, view.many(self.catalog.list(route.selection, self.query))
        if self.query.get("dryRun", "All") != "All":
            raise Refusal(422, "dryRun must be All, or be left out")
        if route.verb == "delete":
            return 200, view.one(self.catalog.local.delete(route.name, self._delete_options()))
        if route.verb == "deletecollection":
            deleted = self._writer().delete_all(route.selection, self._delete_options())
            return 200, view.many(deleted)
        obj, created = self._write()
        return 201 if created else 200, view.one(obj)

    @property
    def _media_type(self) -> str:
        return self.content_type.partition(";")[0].strip().lower() or JSON

    def _write(self) -> Written:
        writer, name = self._writer(), self.route.name
        if self.route.verb == "create":
            return writer.create(self._decoded(JSON, YAML))
        if self.route.verb == "update":
            return writer.update(name, self._decoded(JSON, YAML))
        patch = self._decoded(*PATCHES, APPLY_PATCH)
        if self._media_type == APPLY_PATCH:
            if not self.query.get("fieldManager"):
                raise Refusal(422, "fieldManager is required for an apply patch")
            return writer.apply(name, patch)
        if "force" in self.query:
            raise Refusal(422, "force may be given only with an apply patch")
        return writer.patch(name, self._media_type, patch)

    def _writer(self) -> Writer:
        # Storage would otherwise credit every field to this server.
        program = "".join(filter(str.isprintable, self.user_agent.partition("/")[0]))
        manager = program.encode()[:128].decode(errors="ignore") or "unknown"
        query = {**self.query, "fieldManager": self.query.get("fieldManager") or manager}
        return Writer(self.catalog, query, self.may_create)

    def _decoded(self, *accepted: str) -> Any:
        if self._media_type not in accepted:
            raise Refusal(
                415, f"a body of type {self._media_type} cannot be read. Use {', '.join(accepted)}."
            )
        value, duplicates = decode(self.body, may_be_yaml=self._media_type in (YAML, APPLY_PATCH))
        # Storage finds the unknown fields, but it gets no repeated one to find.
        complaints = [f'duplicate field "{name}"' for name in duplicates]
        validation = self.query.get("fieldValidation")
        if complaints and validation == "Strict":
            raise Refusal(400, f"strict decoding error: {', '.join(complaints)}")
        if validation != "Ignore":
            self.warnings.extend(complaints)
        return value

    def _delete_options(self) -> Json:
        options = self._decoded(JSON, YAML) if self.body else self._options_in_query()
        if not isinstance(options, dict):
            raise Refusal(400, "the body of a delete must be DeleteOptions")
        if "dryRun" in self.query:
            options["dryRun"] = ["All"]
        return {**options, "apiVersion": "v1", "kind": "DeleteOptions"}

    def _options_in_query(self) -> Json:
        # There is no gracePeriodSeconds, since custom resources ignore it.
        options: Json = {"propagationPolicy": self.query.get("propagationPolicy") or None}
        if "orphanDependents" in self.query:
            options["orphanDependents"] = is_true(self.query, "orphanDependents")
        return options
