"""Carvel's fetch, template and deploy stages, carried out by the real programs.

    with WorkDirs(parent) as dirs, Sidecar(socket) as sidecar:      # or OwnSidecar(argv)
        sidecar.configure(Network(ca_certs=pem), stop)
        access = ClusterAccess(client)
        fetcher = Fetcher(sidecar, client.get, dirs)
        templater = Templater(sidecar, client.get, dirs, access, controller_version="0.53.0")
        kapp = Kapp(access, dirs)

        with dirs.new() as work:
            fetched = fetcher.fetch(app, app["spec"]["fetch"], work, stop)
            rendered = templater.template(app, app["spec"]["template"], fetched.directory, stop)
        deployed = kapp.deploy(app, rendered, stop)

A stage does not raise for bad input, a failed program or a set Stop. It returns a `Result` that is
fit for a status, so check `ok` before going on. Threads may share all of these objects.
"""

from .access import ClusterAccess
from .fetch import Fetcher, FetchResult
from .kapp import AssociatedResources, DeployResult, Kapp
from .network import Network
from .programs import Command, Outcome, Runner
from .references import CONFIG_MAP, SECRET, Reader, Reference, references
from .results import SEE_USEFUL_MESSAGE, DeliveryError, Result, status_text
from .sidecar import SOCKET_VARIABLE, OwnSidecar, Sidecar
from .sidecar_server import serve
from .template import Templater, TemplateResult
from .workdirs import WorkDirs

__all__ = [
    "CONFIG_MAP",
    "SECRET",
    "SEE_USEFUL_MESSAGE",
    "SOCKET_VARIABLE",
    "AssociatedResources",
    "ClusterAccess",
    "Command",
    "DeliveryError",
    "DeployResult",
    "FetchResult",
    "Fetcher",
    "Kapp",
    "Network",
    "Outcome",
    "OwnSidecar",
    "Reader",
    "Reference",
    "Result",
    "Runner",
    "Sidecar",
    "TemplateResult",
    "Templater",
    "WorkDirs",
    "references",
    "serve",
    "status_text",
]
