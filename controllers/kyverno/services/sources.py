"""Answers a rule's context entries. Each wait ends with the reconcile that asked."""

import socket
from collections.abc import Sequence
from typing import Any

from ....client import ApiError
from ....informers import StaleCache
from ....machinery import Key
from ....manager import Manager
from ....policy import LookupFailed, Manifest, Service
from ..kinds import CONFIG_MAP
from .calls import Calls
from .config import Config
from .global_context import GlobalContext
from .logins import Logins
from .options import ServiceOptions
from .registry import Registries

_CACHED = "cache.kyverno.io/enabled"


class ClusterSources:
    """The `ContextSources` of a running controller. `global_context` has to be run."""

    def __init__(self, manager: Manager, config: Config, options: ServiceOptions) -> None:
        self._client = manager.client
        self._calls = Calls(manager.client, options)
        self._registries = Registries(
            Logins(manager, options), config.settings, insecure=options.insecure_registry
        )
        self._cached = (
            manager.informers.get(CONFIG_MAP, label_selector=_CACHED).lister
            if options.cache_config_maps
            else None
        )
        self.global_context = GlobalContext(manager, self._calls, limit=options.max_global_entries)

    def config_map(self, key: Key) -> Manifest:
        try:
            found = None if self._cached is None else self._cached.get(key)
            return (self._client.get(CONFIG_MAP, key) if found is None else found).to_dict()
        except (ApiError, StaleCache, ValueError) as error:
            raise LookupFailed(f"cannot read the ConfigMap {key}: {error}") from error

    def api_call(self, method: str, path: str, body: Manifest | None) -> Any:
        return self._calls.api(method, path, body)

    def service_call(self, method: str, service: Service, body: Manifest | None) -> Any:
        return self._calls.service(method, service, body)

    def image(self, reference: str, credentials: Manifest | None) -> Manifest:
        return self._registries.image(reference, credentials)

    def global_entry(self, name: str, projection: str) -> Any:
        return self.global_context.get(name, projection)

    def addresses(self, host: str) -> Sequence[str]:
        try:
            found = socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)
        except (OSError, ValueError) as error:
            raise LookupFailed(f"cannot look up the host {host!r}: {error}") from error
        return list(dict.fromkeys(str(address[0]) for *_, address in found))
