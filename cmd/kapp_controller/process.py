"""Puts the controller's process together.

It starts: the sidecar, one load of the config, the manager with the API server, and once that
answers through Kubernetes, the controllers. No fetch can therefore lack its proxy or CA, and no
kapp meets an API that is registered and not yet served.
"""

import contextlib
import sys
from collections.abc import Iterator
from pathlib import Path

import prometheus_client

from ...client import Client
from ...controllers.carvel.apiserver import ApiServer, ApiServerOptions, parse_cipher_suites
from ...controllers.carvel.apiserver.trust import SETTINGS
from ...controllers.carvel.config import Config, ConfigController
from ...controllers.carvel.context import Context
from ...controllers.carvel.kinds import (
    APP,
    CONFIG_MAP,
    INTERNAL_PACKAGE,
    INTERNAL_PACKAGE_METADATA,
    NAMESPACE,
    PACKAGE_INSTALL,
    PACKAGE_REPOSITORY,
    SECRET,
)
from ...controllers.carvel.metrics import Metrics
from ...controllers.carvel.versions import CONTROLLER_VERSION
from ...delivery.access import ClusterAccess
from ...delivery.fetch import Fetcher
from ...delivery.kapp import Kapp
from ...delivery.results import DeliveryError
from ...delivery.sidecar import OwnSidecar, Sidecar
from ...delivery.template import Templater
from ...delivery.workdirs import WorkDirs
from ...machinery import KubeloopError, Stop, Stopped
from ...manager import LeaderElection, Manager
from .. import preflight
from ..preflight import Need
from ..program import UsageError
from ..startup import log
from .settings import Settings
from .starter import Starter

_WATCH = ("list", "watch")
_READ = ("get", *_WATCH)
_PACKAGING = (PACKAGE_INSTALL, PACKAGE_REPOSITORY, INTERNAL_PACKAGE, INTERNAL_PACKAGE_METADATA)


def run(settings: Settings, stop: Stop) -> None:
    # They would double the counters of each object.
    prometheus_client.disable_created_metrics()  # type: ignore[no-untyped-call]
    home = settings.system_namespace()
    options = _api_options(settings, home) if settings.start_api_server.value else None
    election = settings.election.chosen(home)
    with contextlib.ExitStack() as stack:
        stack.enter_context(contextlib.suppress(Stopped))  # a signal during the start
        client = stack.enter_context(
            settings.startup.connect(timeout=settings.request_timeout.value or None)
        )
        manager = _manager(settings, client, election)
        api_server = ApiServer(client, manager.informers, options) if options else None
        dirs = stack.enter_context(WorkDirs(settings.work_folder))
        sidecar = stack.enter_context(_sidecar(settings))
        preflight.check(
            client, [*_needs(settings, home), *preflight.election_needs(election)], stop
        )
        log.info("connected to %s, as kapp-controller %s", client.server, CONTROLLER_VERSION)

        config = ConfigController(
            client.bound(stop), manager.informers, home, lambda new: _apply(new, sidecar, stop)
        )
        config.load()
        context = _context(settings, manager, config, dirs, sidecar)
        starter = Starter(manager, context, api_server, workers=settings.concurrency.value)
        for runnable in (config, api_server, starter):
            if runnable is not None:
                manager.add(runnable)
        manager.run(stop)


def _api_options(settings: Settings, home: str) -> ApiServerOptions:
    folder = settings.api_certificates.value
    try:
        return ApiServerOptions(
            port=settings.api_port(),
            system_namespace=home,
            service_name=settings.service_name,
            bind_address=settings.api_address.value,
            global_namespace=settings.global_namespace.value,
            cipher_suites=parse_cipher_suites(settings.cipher_suites.value),
            certificate_folder=Path(folder) if folder else None,
        )
    except ValueError as error:
        raise KubeloopError(str(error)) from error


def _manager(settings: Settings, client: Client, election: LeaderElection | None) -> Manager:
    debug = settings.pprof_address.value if settings.pprof.value else None
    if debug:
        log.warning("profiling is on: whoever reaches %s sees this process's insides", debug)
    try:
        return Manager(
            client,
            leader_election=election,
            metrics_address=settings.metrics_address.value,
            health_address=settings.health_address.value,
            debug_address=debug,
        )
    except ValueError as error:  # a malformed address
        raise UsageError(str(error)) from error


def _sidecar(settings: Settings) -> Sidecar:
    if settings.socket:
        return Sidecar(settings.socket)
    # -P, so that it imports nothing from the folder that it happens to start in.
    command = [sys.executable, "-P", "-m", str(__package__), "--sidecarexec"]
    return OwnSidecar([*command, *settings.startup.logging_flags()])


def _needs(settings: Settings, home: str) -> list[Need]:
    watched = settings.namespace.value
    namespaces = {watched, home} if watched else {""}
    return [
        Need((*_READ, "patch"), APP, watched),
        *(_packaging_needs(settings) if settings.start_api_server.value else ()),
        *(Need(_READ, kind, name) for name in sorted(namespaces) for kind in (SECRET, CONFIG_MAP)),
    ]


def _packaging_needs(settings: Settings) -> Iterator[Need]:
    watched, shared = settings.namespace.value, settings.global_namespace.value
    yield from (Need(_READ, kind, watched) for kind in _PACKAGING)
    yield Need(_WATCH, CONFIG_MAP, SETTINGS.namespace, SETTINGS.name)
    if shared:
        yield Need(_WATCH, NAMESPACE, name=watched)
        if watched not in ("", shared):
            yield Need(_READ, INTERNAL_PACKAGE, shared)


def _apply(config: Config, sidecar: Sidecar, stop: Stop) -> None:
    try:
        sidecar.configure(config.network, stop)
    except DeliveryError as error:
        if not stop.is_set():
            log.warning("%s. It gets the config before it runs anything.", error)


def _context(
    settings: Settings, manager: Manager, config: ConfigController, dirs: WorkDirs, sidecar: Sidecar
) -> Context:
    client = manager.client
    access = ClusterAccess(client, ca_data=settings.kubernetes_ca)
    return Context(
        client=client,
        informers=manager.informers,
        config=lambda: config.current,
        metrics=Metrics(manager.registry),
        dirs=dirs,
        access=access,
        fetcher=Fetcher(sidecar, client.get, dirs),
        templater=Templater(
            sidecar, client.get, dirs, access, controller_version=CONTROLLER_VERSION
        ),
        kapp=Kapp(access, dirs),
        namespace=settings.namespace.value,
        global_namespace=settings.global_namespace.value,
    )
