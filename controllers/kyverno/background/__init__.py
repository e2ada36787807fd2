"""Kyverno's generate and mutate-existing rules at work.

    policies ─ Book → Policies → Keeper ─ puts rules in force in → Served
    watches (standalone), sweeps, sources → Ledger → Work → Decision ┐
    UpdateRequests (beside Kyverno) → UpdateRequests ────────────────┴→ Run → Writer, Mutator

The two modes differ only in how they learn of triggers.
"""

from dataclasses import dataclass

from ....machinery import Key
from ....manager import Manager
from ..services import Services
from .kit import Kit
from .policies import Policies
from .requests import UpdateRequests
from .served import Served
from .work import Work

__all__ = ["BackgroundOptions", "install"]


@dataclass(frozen=True, kw_only=True)
class BackgroundOptions:
    standalone: bool = False
    workers: int = 10
    rescan: float = 3600.0


def install(manager: Manager, services: Services, options: BackgroundOptions) -> None:
    """Add the controllers, all of which need the lease."""
    kit = Kit(manager, services)
    served: dict[Key, Served] = {}
    work = Work(kit, served, workers=options.workers)
    policies = Policies(kit, served, work, standalone=options.standalone, rescan=options.rescan)
    manager.add(work)
    manager.add(policies)
    if not options.standalone:
        manager.add(UpdateRequests(kit, policies.book, served, workers=options.workers))
