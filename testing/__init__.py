"""What controllers are tested with: a real control plane, network faults, and waiting.

pytest imports this package in every run, for the plugin. So each name loads on first use.
"""

from typing import TYPE_CHECKING

from .._lazy import load_on_first_use

if TYPE_CHECKING:
    from .clock import FakeClock
    from .control_plane import ControlPlane
    from .errors import ControlPlaneError, MissingControllerManager
    from .fault_proxy import FaultProxy
    from .offline import OfflineManager, RecordedEvent
    from .waiting import eventually, running

__all__ = [
    "ControlPlane",
    "ControlPlaneError",
    "FakeClock",
    "FaultProxy",
    "MissingControllerManager",
    "OfflineManager",
    "RecordedEvent",
    "eventually",
    "running",
]

load_on_first_use(
    globals(),
    {
        "clock": ["FakeClock"],
        "control_plane": ["ControlPlane"],
        "errors": ["ControlPlaneError", "MissingControllerManager"],
        "fault_proxy": ["FaultProxy"],
        "offline": ["OfflineManager", "RecordedEvent"],
        "waiting": ["eventually", "running"],
    },
)
