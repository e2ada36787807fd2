"""Builds the services, and hands them to the controllers as one value."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from ....manager import Manager
from ....policy import ContextSources, PolicyException, Settings
from ...crdsync import CrdSync, SchemaRegistry
from .config import Config
from .events import Events
from .exceptions import watch_exceptions
from .metrics import Metrics
from .options import ServiceOptions
from .queries import QueryCounter
from .sources import ClusterSources

_NEVER = 1e9  # seconds


@dataclass(frozen=True)
class Services:
    """Any thread may use them once the manager's caches are filled."""

    namespace: str
    schemas: SchemaRegistry
    sources: ContextSources
    exceptions: Callable[[], Iterable[PolicyException]]
    settings: Callable[[], Settings]
    config: Config
    events: Events
    metrics: Metrics


def start_services(
    manager: Manager, options: ServiceOptions, *, queries: QueryCounter | None = None
) -> Services:
    """Add the services to `manager`, which starts and stops them. None needs the lease.

    `queries` is the `on_call` of the manager's client, if it has one. This asks the server
    which versions of the optional kinds it serves.
    """
    config = Config(manager.informers, options)
    sources = ClusterSources(manager, config, options)
    metrics = Metrics(manager, options, queries)
    schemas = SchemaRegistry(manager.client)
    manager.add(sources.global_context)
    manager.add(metrics)
    manager.add(
        CrdSync(manager.client, manager.informers, schemas, resync=options.resync or _NEVER)
    )
    return Services(
        namespace=options.namespace,
        schemas=schemas,
        sources=sources,
        exceptions=watch_exceptions(manager, options.exception_namespace),
        settings=config.settings,
        config=config,
        events=Events(manager, config, options.omit_events),
        metrics=metrics,
    )
