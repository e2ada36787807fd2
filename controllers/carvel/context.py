"""What kapp-controller's controllers share within one process."""

from collections.abc import Callable
from dataclasses import dataclass

from ...client import Client
from ...delivery.access import ClusterAccess
from ...delivery.fetch import Fetcher
from ...delivery.kapp import Kapp
from ...delivery.template import Templater
from ...delivery.workdirs import WorkDirs
from ...informers import InformerFactory
from .config import Config
from .metrics import Metrics


@dataclass(frozen=True, kw_only=True)
class Context:
    client: Client
    informers: InformerFactory
    config: Callable[[], Config]
    """Returns the config as it is now."""
    metrics: Metrics
    dirs: WorkDirs
    access: ClusterAccess
    fetcher: Fetcher
    templater: Templater
    kapp: Kapp
    namespace: str = ""
    """The only one to watch. Empty for all."""
    global_namespace: str = ""
    """Whose Packages show in every namespace. Empty for none."""
