"""A ConfigMap as a parsed value that follows its changes."""

import logging
import threading
from collections.abc import Callable, Mapping
from typing import Generic, TypeVar

from ....informers import InformerFactory
from ....machinery import Key, KubeloopError
from ..kinds import CONFIG_MAP

log = logging.getLogger("kubeloop.kyverno")

T = TypeVar("T")


class Values:
    """A ConfigMap's data. One bad value spoils no other."""

    def __init__(self, source: Key, data: Mapping[str, str]) -> None:
        self._source, self._data = source, data

    def get(self, name: str, parse: Callable[[str], T], default: T) -> T:
        text = self._data.get(name, "").strip()
        try:
            return parse(text) if text else default
        except (ValueError, KubeloopError) as error:
            log.warning("%s in the ConfigMap %s keeps its default: %s", name, self._source, error)
            return default


class LiveConfigMap(Generic[T]):
    """Watches that one ConfigMap, and parses each version once. An absent one has no data."""

    def __init__(self, informers: InformerFactory, key: Key, parse: Callable[[Values], T]) -> None:
        self._key, self._parse = key, parse
        self._informer = informers.get(
            CONFIG_MAP, namespace=key.namespace, field_selector={"metadata.name": key.name}
        )
        self._lock = threading.Lock()  # guards the two fields below
        self._version = ""
        self._value = parse(Values(key, {}))
        # So that a bad value is reported when it is written, and not when a rule next runs.
        self._informer.add_handler(
            on_add=lambda _: self.get(), on_update=lambda *_: self.get(), name=key.name
        )

    def get(self) -> T:
        """Raises StaleCache before the first list: defaults must not pass for the real values."""
        with self._lock:
            found = self._informer.lister.get(self._key)
            version = "" if found is None else found.resource_version
            if version != self._version:
                data = {} if found is None else found.at("data", default={})
                self._version, self._value = version, self._parse(Values(self._key, data))
                log.info("the ConfigMap %s %s", self._key, "was loaded" if version else "is gone")
            return self._value

    def get_or_default(self) -> T:
        """As `get`, for a caller that must not wait for the first list."""
        return self.get() if self._informer.has_synced() else self._value
