"""Puts the package API server together, and runs it.

Every replica serves, so it needs no lease. It keeps no state: objects live in the Internal kinds.
"""

import logging
import time
from collections.abc import Mapping
from typing import Any

from ....client import ApiError, Client
from ....informers import InformerFactory
from ....machinery import Backoff, KubeloopError, Runnable, Stop, Stopped, WaitTimeout
from .ca_bundle import CaBundle
from .certificate import ServingCertificate
from .discovery import Documents
from .options import ApiServerOptions
from .resources import API_PATH, PACKAGES
from .storage import collect_warning
from .trust import TrustSource

log = logging.getLogger("kubeloop.carvel.apiserver")


class ApiServer(Runnable):
    """Serves while `run` runs, which is once. `informers` must be running by then.

    An informer of Packages cannot sync before this server is up. So whatever runs the server must
    not first wait for one: call `wait_until_ready`, and get such informers after that.
    """

    name = "package-api"
    needs_lease = False

    def __init__(
        self, client: Client, informers: InformerFactory, options: ApiServerOptions
    ) -> None:
        try:
            from .handler import Handler
            from .listener import Listener
        except ModuleNotFoundError as error:
            raise KubeloopError(
                f"the package API server needs {error.name}. Install kubeloop[carvel], "
                "or pass --start-api-server=false."
            ) from error
        self._options = options
        # The controllers' calls come back through here. Under one rate limit, each would wait
        # for itself. The limits on requests in flight bound this client instead.
        self._client = client.fork(qps=None, on_warning=collect_warning)
        self._trust = TrustSource(informers)
        self._documents = Documents()
        self._handler = Handler(self._client, self._trust, self._documents, options)
        self._listener = Listener(options, self._handler.respond)
        self._started, self._ended = Stop(), Stop()
        self._failure: Exception | None = None

    def run(self, stop: Stop) -> None:
        """Raises KubeloopError if it cannot listen, or cannot set the APIService's CA bundle."""
        try:
            if self._trust.wait_for_sync(stop):
                self._serve(stop)
        except Stopped:
            pass
        except Exception as error:
            self._failure = error
            raise
        finally:
            self._ended.set()
            self._client.close()

    def wait_until_ready(self, timeout: float | None = None, *, stop: Stop | None = None) -> bool:
        """Wait until Packages can be listed through kube-apiserver.

        The APIService's condition is not enough: it turns Available under any certificate.
        Returns False if `stop` is set or the server stops first. Raises WaitTimeout with the last
        answer, or KubeloopError if `run` failed.
        """
        deadline = None if timeout is None else time.monotonic() + timeout
        over = stop.child() if stop else Stop()
        backoff, obstacle = Backoff(base=0.05, cap=1.0, jitter=0), None
        with self._ended.on_set(over.set):
            while (found := self._obstacle(over)) and not over.is_set():
                if deadline is not None and time.monotonic() >= deadline:
                    raise WaitTimeout(f"the package API is not ready after {timeout:g}s: {found}")
                if found != obstacle:
                    log.info("waiting for the package API: %s", obstacle := found)
                over.wait(backoff.step())
        if self._failure is not None:
            raise KubeloopError(str(self._failure)) from self._failure
        return not over.is_set()

    def status(self) -> Mapping[str, Any]:
        return {
            "serving": self._started.is_set() and not self._ended.is_set(),
            "connections": self._listener.connections(),
            **self._handler.in_flight(),
        }

    def _serve(self, stop: Stop) -> None:
        options, client = self._options, self._client.bound(stop)
        certificate = ServingCertificate(options)
        bundle = CaBundle(client, certificate)
        with self._listener.serving(lambda: certificate.context(self._trust.current().bundle)):
            log.info("serving the package API on %s:%d", options.bind_address, options.port)
            bundle.publish(stop)
            self._documents.load_openapi(client)
            self._started.set()
            # It has to poll: kapp-controller's role may not watch APIServices.
            while not stop.wait(options.ca_bundle_period):
                bundle.mend(stop)
                self._documents.load_openapi(client)

    def _obstacle(self, stop: Stop) -> str | None:
        if not self._started.is_set():  # or another replica could answer for this one
            return "the server has not started"
        try:
            path = f"{API_PATH}/{PACKAGES.plural}"
            self._client.bound(stop).request("GET", path, query={"limit": 1})
        except (ApiError, Stopped) as error:
            return (
                f"{error}. Check that the APIService leads to port {self._options.port} "
                f"through the Service {self._options.host_name}."
            )
        return None
