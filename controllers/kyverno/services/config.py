"""The `kyverno` ConfigMap. Every read gives what the cluster has now, with no restart."""

import logging
import math
import re
from dataclasses import dataclass
from typing import NamedTuple

from ....informers import InformerFactory
from ....machinery import Key, Kind, Quantity
from ....policy import KindSelector, PolicyError, Settings, globs
from ..kinds import NAMESPACE
from .live import LiveConfigMap, Values
from .options import ServiceOptions

log = logging.getLogger("kubeloop.kyverno")

_GROUP = re.compile(r"\[([^\[\]]*)\]")
_REGISTRY = re.compile(r"[\w-]+(\.[\w-]+)*(:[0-9]+)?", re.ASCII)


class _Filter(NamedTuple):
    kind: KindSelector
    namespace: str
    name: str

    def hides(self, kind: Kind, namespace: str, name: str, subresource: str) -> bool:
        if not self.kind.matches(kind, subresource):
            return False
        if kind == NAMESPACE and globs.matches(self.namespace, name):
            return True
        return globs.matches(self.namespace, namespace) and globs.matches(self.name, name)


@dataclass(frozen=True)
class _Parsed:
    filters: tuple[_Filter, ...]
    success_events: bool
    success_actions: frozenset[str]  # empty for all
    settings: Settings


class Config:
    def __init__(self, informers: InformerFactory, options: ServiceOptions) -> None:
        key = Key(options.namespace, options.config_name)
        self._live = LiveConfigMap(informers, key, lambda values: _parse(values, options))

    def filtered(self, kind: Kind, namespace: str, name: str, subresource: str = "") -> bool:
        """Whether `resourceFilters` says that this object is never a trigger."""
        filters = self._live.get().filters
        return any(one.hides(kind, namespace, name, subresource) for one in filters)

    def settings(self) -> Settings:
        return self._live.get().settings

    def reports_success(self, action: str) -> bool:
        """Whether a PolicyApplied Event with this action is wanted."""
        parsed = self._live.get()
        actions = parsed.success_actions
        return parsed.success_events and (not actions or action in actions)


def _parse(values: Values, options: ServiceOptions) -> _Parsed:
    default = Settings()
    return _Parsed(
        filters=values.get("resourceFilters", _filters, ()),
        success_events=values.get("generateSuccessEvents", _boolean, False),
        success_actions=values.get("successEventActions", _words, frozenset()),
        settings=Settings(
            default_registry=values.get("defaultRegistry", _registry, default.default_registry),
            write_default_registry=values.get("enableDefaultRegistryMutation", _boolean, True),
            max_context_size=values.get("maxContextSize", _size, default.max_context_size),
            deferred_loading=options.deferred_loading,
            tenant_service_calls=options.tenant_service_calls,
        ),
    )


def _filters(text: str) -> tuple[_Filter, ...]:
    filters = []
    for group in filter(None, _GROUP.findall(text)):
        kind, namespace, name = f"{group},,".split(",")[:3]
        try:
            filters.append(_Filter(KindSelector.parse(kind), namespace, name))
        except PolicyError as error:  # the other filters must go on protecting what they name
            log.warning("the resource filter [%s] is ignored: %s", group, error)
    return tuple(filters)


def _boolean(text: str) -> bool:
    if text.lower() not in ("1", "t", "true", "0", "f", "false"):
        raise ValueError(f"{text!r} is neither true nor false")
    return text.lower() in ("1", "t", "true")


def _words(text: str) -> frozenset[str]:
    return frozenset(filter(None, map(str.strip, text.split(","))))


def _registry(text: str) -> str:
    if not _REGISTRY.fullmatch(text):
        raise ValueError(f"{text!r} is not a host, such as registry.example.com")
    return text


def _size(text: str) -> int:
    size = Quantity.parse(text).value
    if size < 0:
        raise ValueError("a size cannot be negative")
    return math.ceil(size)
