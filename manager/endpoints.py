"""Which HTTP routes a manager serves on which address."""

import logging
from collections.abc import Callable, Mapping
from typing import Any

from prometheus_client import CollectorRegistry
from prometheus_client.exposition import choose_encoder

from ..client import ConfigError
from .probes import Probe
from .server import Address, HttpRequest, HttpResponse, HttpServer, Route

log = logging.getLogger("kubeloop.manager")


class Endpoints:
    """Those that are given the same address share a server."""

    def __init__(
        self,
        addresses: Mapping[str, str | None],
        registry: CollectorRegistry,
        status: Callable[[], Mapping[str, Any]],
    ) -> None:
        self.liveness, self.readiness = Probe("healthz"), Probe("readyz")
        self.servers: list[HttpServer] = []
        self.bound: dict[str, str] = {}
        self._registry, self._status = registry, status
        self._wanted: dict[Address, list[str]] = {}
        for what, text in addresses.items():
            if text not in (None, "", "0"):  # controller-runtime's way of saying "off"
                # The debug page shows names and errors, so it is private unless told otherwise.
                address = Address.parse(str(text), what, "127.0.0.1" if what == "debug" else "")
                self._wanted.setdefault(address, []).append(what)
        for (host, port), names in self._wanted.items():
            if (
                host
                and port
                and "debug" in names
                and (public := self._wanted.get(Address("", port)))
            ):
                raise ConfigError(
                    f"the debug page is on {host} alone, so it cannot share port {port} with "
                    f"{' and '.join(public)}. Give it another port, or name one host for all."
                )

    def start(self) -> None:
        for address, names in self._wanted.items():
            routes = [route for what in names for route in self._routes(what, address)]
            server = HttpServer(address, " and ".join(names), routes)
            self.servers.append(server)
            self.bound = self.bound | dict.fromkeys(names, str(server.address))
            log.info("serving %s on %s", " and ".join(names), server.address)

    def close(self) -> None:
        for server in self.servers:
            server.close()

    def _routes(self, what: str, address: Address) -> list[Route]:
        if what == "debug":
            from .debug.route import debug_route

            return [debug_route(self._status, address.host)]
        return [self._metrics] if what == "metrics" else [self.liveness, self.readiness]

    def _metrics(self, request: HttpRequest) -> HttpResponse | None:
        if request.path != "/metrics":
            return None
        encode, content_type = choose_encoder(request.headers.get("Accept", ""))
        return HttpResponse(200, encode(self._registry), content_type)
