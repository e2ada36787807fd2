"""The PackageInstall and PackageRepository controllers.

Both read Packages from the Internal kinds that store them, so neither waits for the aggregated API
to start. Repositories write through that API, where validation and admission apply.
"""

from typing import TYPE_CHECKING

from ..context import Context
from .installs import Installs
from .repositories import Repositories

if TYPE_CHECKING:
    from ....manager import Manager

__all__ = ["install"]

# More than upstream's one, so that a source or a cluster that hangs holds up nobody else.
_WORKERS = 4


def install(manager: "Manager", context: Context) -> None:
    """Add both controllers to `manager`, which may be running."""
    manager.add(Installs(context, workers=_WORKERS))
    manager.add(Repositories(context, workers=_WORKERS))
