"""The settings in `kapp-controller-config`: the Secret of that name, else the ConfigMap.

The two are never merged. A reload swaps every value at once, or on a bad value none.
"""

import contextlib
import json
import logging
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from ...client import Client, NotFound
from ...delivery.network import Network
from ...delivery.references import Reference, read_files
from ...informers import InformerFactory
from ...machinery import Key, KubeloopError, parse_duration
from .. import Controller, Request, TerminalError
from .kinds import CONFIG_MAP, SECRET
from .references import names_and_versions

log = logging.getLogger("kubeloop.carvel")

NAME = "kapp-controller-config"
LOADED = "the config is in force"
SHORTEST_SYNC_PERIOD = 30.0

_INSTALL_SYNC_PERIOD = 600.0


class BadConfig(KubeloopError):
    """A value cannot be read. The message names its key."""


@dataclass(frozen=True)
class Config:
    network: Network = field(default_factory=Network)
    skip_tls_verify: tuple[str, ...] = ()
    deploy_options: tuple[str, ...] = ()
    app_default_sync_period: float = SHORTEST_SYNC_PERIOD
    app_minimum_sync_period: float = SHORTEST_SYNC_PERIOD
    package_install_default_sync_period: float = _INSTALL_SYNC_PERIOD

    @classmethod
    def parse(cls, data: Mapping[str, str]) -> "Config":
        hosts = (host.strip() for host in data.get("dangerousSkipTLSVerify", "").split(","))
        return cls(
            network=_network(data),
            skip_tls_verify=tuple(filter(None, hosts)),
            deploy_options=_strings(data, "kappDeployRawOptions"),
            app_default_sync_period=_period(data, "appDefaultSyncPeriod"),
            app_minimum_sync_period=_period(data, "appMinimumSyncPeriod"),
            package_install_default_sync_period=_period(
                data, "packageInstallDefaultSyncPeriod", _INSTALL_SYNC_PERIOD
            ),
        )


class ConfigController(Controller[Key]):
    """Keeps `current` up to date, and calls `apply` with each config that it has read.

    Call `load` once before anything is fetched, so that no fetch lacks its proxy or its CA.
    """

    needs_lease = False  # a standby has a sidecar too, and must be ready to lead

    def __init__(
        self,
        client: Client,
        informers: InformerFactory,
        namespace: str,
        apply: Callable[[Config], None],
    ) -> None:
        super().__init__("config")
        self._client, self._key, self._apply = client, Key(namespace, NAME), apply
        self.current = Config()
        """Replaced whole, so read it once for values that belong together."""
        selector = {"metadata.name": NAME}
        for kind in (SECRET, CONFIG_MAP):
            self.watch(
                names_and_versions(informers, kind, namespace=namespace, field_selector=selector)
            )
        self.enqueue(self._key)  # a deletion between `load` and the first list brings no event

    def load(self) -> None:
        """Read the config from the server and apply it. Raises BadConfig."""
        try:
            self.current = Config.parse(self._read())
        except BadConfig as error:
            raise BadConfig(f"{self._key}: {error}") from None
        self._apply(self.current)
        log.info(LOADED)

    def reconcile(self, request: Request[Key]) -> None:
        try:
            self.load()
        except BadConfig as error:
            raise TerminalError(f"{error}. The previous config stays in force.") from None

    def _read(self) -> Mapping[str, str]:
        for kind in (SECRET, CONFIG_MAP):
            with contextlib.suppress(NotFound):
                files = read_files(self._client.get, self._key.namespace, Reference(kind, NAME))
                return {key: value.decode(errors="replace") for key, value in files.items()}
        return {}


def _network(data: Mapping[str, str]) -> Network:
    api_server = os.environ.get("KUBERNETES_SERVICE_HOST", "")
    return Network(
        ca_certs=data.get("caCerts", ""),
        http_proxy=data.get("httpProxy", ""),
        https_proxy=data.get("httpsProxy", ""),
        no_proxy=data.get("noProxy", "").replace("KAPPCTRL_KUBERNETES_SERVICE_HOST", api_server, 1),
    )


def _period(data: Mapping[str, str], key: str, default: float = SHORTEST_SYNC_PERIOD) -> float:
    text = data.get(key, "").strip()
    try:
        return max(parse_duration(text), SHORTEST_SYNC_PERIOD) if text else default
    except ValueError:
        raise BadConfig(f"{key} is not a duration such as 45s or 1h30m") from None


def _strings(data: Mapping[str, str], key: str) -> tuple[str, ...]:
    problem = BadConfig(f'{key} is not a JSON array of strings, such as ["--diff-changes=true"]')
    try:
        values = json.loads(data.get(key, "").strip() or "null")
    except ValueError:
        raise problem from None
    if values is None:
        return ()
    if not isinstance(values, list) or not all(isinstance(value, str) for value in values):
        raise problem
    return tuple(values)
