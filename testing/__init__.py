"""What controllers are tested with: a real control plane, network faults, and waiting.

pytest imports this package in every run, for the plugin. So each name loads on first use.
"""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .clock import FakeClock
    from .control_plane import ControlPlane
    from .errors import ControlPlaneError, MissingControllerManager
    from .fault_proxy import FaultProxy
    from .offline import OfflineManager
    from .waiting import eventually, running

__all__ = [
    "ControlPlane",
    "ControlPlaneError",
    "FakeClock",
    "FaultProxy",
    "MissingControllerManager",
    "OfflineManager",
    "eventually",
    "running",
]

_MODULES = {
    "ControlPlane": "control_plane",
    "ControlPlaneError": "errors",
    "FakeClock": "clock",
    "FaultProxy": "fault_proxy",
    "MissingControllerManager": "errors",
    "OfflineManager": "offline",
    "eventually": "waiting",
    "running": "waiting",
}

if not TYPE_CHECKING:  # or a type checker would accept any name

    def __getattr__(name: str) -> object:
        if name not in _MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(importlib.import_module(f".{_MODULES[name]}", __name__), name)

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
