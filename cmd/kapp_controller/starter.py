"""Adds the controllers to a running manager, once the APIs that they need are served."""

from ...client import ApiError, UnknownKind
from ...controllers.carvel import packaging
from ...controllers.carvel.apiserver import ApiServer
from ...controllers.carvel.app import Apps
from ...controllers.carvel.context import Context
from ...controllers.carvel.kinds import PACKAGE, PACKAGE_INSTALL, PACKAGE_REPOSITORY
from ...machinery import Backoff, KubeloopError, Runnable, Stop
from ...manager import Manager
from ..startup import log


class Starter(Runnable):
    """Without an `api_server`, Apps need no package API, and the rest use another process's."""

    name = "starter"
    needs_lease = False  # a standby fills its caches too

    def __init__(
        self, manager: Manager, context: Context, api_server: ApiServer | None, *, workers: int
    ) -> None:
        self._manager, self._context, self._api_server = manager, context, api_server
        self._apps = Apps(context, workers=workers)
        self._ready = Stop()
        manager.add_ready_check("controllers", self._ready.is_set)

    def run(self, stop: Stop) -> None:
        try:
            if self._api_server is not None and not self._api_server.wait_until_ready(stop=stop):
                return
        except KubeloopError:
            return  # the server has failed, and tells the manager itself
        self._manager.add(self._apps)
        self._ready.set()
        if self._api_server is not None or self._packaging_is_served(stop):
            packaging.install(self._manager, self._context)
        log.info("started the controllers")

    def _packaging_is_served(self, stop: Stop) -> bool:
        client, backoff = self._context.client.bound(stop), Backoff(base=0.5, cap=30)
        while True:
            try:
                for kind in (PACKAGE_INSTALL, PACKAGE_REPOSITORY, PACKAGE):
                    client.resource(kind)
                return True
            except UnknownKind as error:
                log.warning("running Apps only, until a restart: %s", error)
                return False
            except ApiError as error:
                log.warning("the packaging controllers are waiting: %s", error)
            stop.wait(backoff.step())
