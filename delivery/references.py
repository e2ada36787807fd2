"""The Secrets and ConfigMaps that a spec names, and reading them."""

import base64
import contextlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple, TypeAlias

from ..machinery import Key, Kind
from . import specs
from .results import DeliveryError

SECRET = Kind("v1", "Secret")
CONFIG_MAP = Kind("v1", "ConfigMap")

Reader: TypeAlias = Callable[[Kind, Key], Mapping[str, Any]]
"""Reads a Secret or ConfigMap as it is now, or raises an ApiError. `Client.get` is one."""


class Reference(NamedTuple):
    """An object in its owner's namespace."""

    kind: Kind
    name: str


def references(spec: Mapping[str, Any]) -> frozenset[Reference]:
    """The objects whose change calls for a new run of an App with this `spec`.

    Kubeconfigs and sops keys are not among them. A malformed part of the spec names nothing.
    """
    found: set[Reference] = set()
    with contextlib.suppress(DeliveryError):
        found.update(of_fetch(specs.parse(spec.get("fetch"), list[specs.FetchEntry], "fetch")))
    with contextlib.suppress(DeliveryError):
        steps = specs.parse(spec.get("template"), list[specs.TemplateStep], "template")
        found.update(_of_template(steps))
    return frozenset(found)


def of_fetch(entries: Iterable[specs.FetchEntry]) -> Iterator[Reference]:
    for entry in entries:
        source = entry.source
        if isinstance(source, specs.Inline):
            yield from _of_sources(source.paths_from)
            continue
        holder = source.repository if isinstance(source, specs.Chart) else source
        if holder and holder.secret_ref:
            yield Reference(SECRET, holder.secret_ref.name)


def _of_template(steps: Iterable[specs.TemplateStep]) -> Iterator[Reference]:
    for step in steps:
        if step.ytt and step.ytt.inline:
            yield from _of_sources(step.ytt.inline.paths_from)
        if templater := step.ytt or step.helm_template or step.cue:
            yield from _of_sources(templater.values_from)


def _of_sources(sources: Iterable[specs.FilesSource | specs.ValuesSource]) -> Iterator[Reference]:
    return filter(None, map(of_source, sources))


def of_source(source: specs.FilesSource | specs.ValuesSource) -> Reference | None:
    if source.secret_ref:
        return Reference(SECRET, source.secret_ref.name)
    if source.config_map_ref:
        return Reference(CONFIG_MAP, source.config_map_ref.name)
    return None


def read_document(read: Reader, namespace: str, reference: Reference) -> dict[str, Any]:
    """The object, less the metadata that changes while its content does not."""
    try:
        obj = read(reference.kind, Key(namespace, reference.name))
    except ValueError as error:  # a name that no object can have
        raise DeliveryError(f"Invalid {reference.kind.kind} reference: {error}") from None
    return {
        "apiVersion": reference.kind.api_version,
        "kind": reference.kind.kind,
        "metadata": {"name": reference.name},
        "type": obj.get("type", ""),
        "data": obj.get("data") or {},
    }


def read_files(read: Reader, namespace: str, reference: Reference) -> dict[str, bytes]:
    """The object's `data`, decoded, in the order of its keys."""
    data = sorted(read_document(read, namespace, reference)["data"].items())
    if reference.kind == SECRET:
        return {key: base64.b64decode(value or "") for key, value in data}
    return {key: value.encode() for key, value in data}
