"""`context` entries. Each sees those before it, and loads when an expression first reads it."""

from collections.abc import Iterable
from functools import partial
from typing import Any

import msgspec

from ..machinery import Key
from . import confinement, schema
from .errors import LimitExceeded, LookupFailed, OutOfBounds, PolicyError, located
from .expressions import search
from .json_data import compact_json
from .limits import MAX_CONTEXT_CHAIN
from .lookups import Service
from .scope import FOREIGN, Scope, Value, split_name
from .substitution import Substitution
from .values import as_text


def with_context(scope: Scope, entries: Iterable[schema.Entry]) -> Scope:
    presets = scope.world.presets
    given = {split_name(name)[0] for name in (*presets.values, *presets.per_element)}
    for entry in entries:
        if entry.variable or entry.name not in given:
            scope = scope.with_entry(entry.name, partial(_load, scope, entry))
    return scope


def _load(scope: Scope, entry: schema.Entry) -> Value:
    loading = scope.world.loading
    if len(loading) >= MAX_CONTEXT_CHAIN:
        raise LimitExceeded(
            f"more than {MAX_CONTEXT_CHAIN} context entries each read the one before: "
            "join some of them into one"
        )
    loading.append(entry.name)
    try:
        with located(f"context entry {entry.name}"):
            confinement.check_calls(scope.world.policy.namespace, entry, scope.world.settings)
            value = _Loader(scope).load(*entry.sources.values())
            return value._replace(size=len(compact_json(value.data)))
    finally:
        loading.pop()


class _Loader:
    def __init__(self, scope: Scope) -> None:
        self._scope = scope
        self._home = scope.world.policy.namespace
        self._sources = scope.world.sources
        self._fill = Substitution(scope)

    def load(self, source: schema.Source) -> Value:
        match source:
            case schema.Reference():
                return self._config_map(source)
            case schema.Variable():
                return self._variable(source)
            case schema.ApiCall():
                return Value(self._api_call(source), FOREIGN)
            case schema.ImageRegistry():
                return Value(self._narrow(self._image(source), source.jmes_path), FOREIGN)
            case schema.GlobalReference():
                return Value(self._narrow(self._global(source), source.jmes_path), FOREIGN)

    def _config_map(self, reference: schema.Reference) -> Value:
        namespace = self._fill.text(reference.namespace) or self._home or "default"
        key = Key(namespace, self._fill.text(reference.name))
        confinement.check_namespace(self._home, namespace, "read ConfigMaps in")
        if not key.name:
            raise PolicyError("the ConfigMap's name is empty")
        for name in key:
            confinement.check_name(name)
        found = self._sources.config_map(key)
        data = {"data": found.get("data"), "metadata": found.get("metadata")}
        return Value(data, frozenset({key}))

    def _variable(self, variable: schema.Variable) -> Value:
        try:
            data = self._computed(variable)
        except (LimitExceeded, OutOfBounds):
            raise
        except PolicyError:
            if variable.default is None:
                raise
            data = self._fill.fragment(variable.default)
        if data is None and variable.value is None:
            data = self._fill.fragment(variable.default)
        if data is None:
            raise PolicyError("its value is null: give it a default")
        return Value(data, self._fill.origins)

    def _computed(self, variable: schema.Variable) -> Any:
        if variable.value is not None:
            return self._narrow(self._fill.fragment(variable.value), variable.jmes_path)
        if not variable.jmes_path:
            return None
        found = self._scope.search(self._fill.expression(variable.jmes_path))
        self._fill.origins |= found.origins
        return found.data

    def _api_call(self, call: schema.ApiCall) -> Any:
        body = {self._fill.text(pair.key): self._fill.fragment(pair.value) for pair in call.data}
        payload = body if call.method == "POST" else None
        try:
            if call.service:
                data = self._sources.service_call(call.method, self._service(call.service), payload)
            else:
                path = confinement.api_path(self._home, self._fill.text(call.url_path))
                data = self._sources.api_call(call.method, path, payload)
        except LookupFailed:
            if call.default is None:
                raise
            return self._fill.fragment(call.default)
        return self._narrow(data, call.jmes_path)

    def _service(self, service: schema.ServiceCall) -> Service:
        text = self._fill.text
        headers = {
            text(pair.key): text("" if pair.value is None else as_text(pair.value))
            for pair in service.headers
        }
        return Service(text(service.url), text(service.ca_bundle), headers)

    def _image(self, image: schema.ImageRegistry) -> Any:
        credentials = None
        if given := image.image_registry_credentials:
            given = msgspec.structs.replace(
                given, secrets=tuple(map(self._fill.text, given.secrets))
            )
            credentials = schema.as_json(confinement.registry_credentials(self._home, given))
        return self._sources.image(self._fill.text(image.reference), credentials)

    def _global(self, reference: schema.GlobalReference) -> Any:
        confinement.check_cluster_wide(self._home, "a global context entry")
        name, _, projection = self._fill.text(reference.name).partition(".")
        return self._sources.global_entry(name, projection)

    def _narrow(self, data: Any, jmes_path: str) -> Any:
        if not jmes_path:
            return data
        return search(self._fill.expression(jmes_path), data, self._scope.world.environment)
