"""When an App or PackageRepository runs next. It is all read from the status, so it holds across
a restart and a change of leader.
"""

import random
import time
from collections.abc import Mapping
from datetime import datetime
from typing import Any

from ...machinery import Object
from .status import condition_of

_STAGES = ("fetch", "template", "deploy")
_FAILED = ("ReconcileFailed", "DeleteFailed")
_MAX_EXPONENT = 30
_JITTER = 5.0


def period(status: Mapping[str, Any], sync_period: float) -> float:
    """The time between runs: after n failures in a row 2^n seconds, up to the sync period."""
    failures = status.get("consecutiveReconcileFailures", 0)
    if condition_of(status) in _FAILED and 0 < failures < _MAX_EXPONENT:
        return min(2.0**failures, sync_period)
    return sync_period


def jitter(status: Mapping[str, Any]) -> float:
    """What to add to a wait, so that objects that were made together drift apart."""
    return 0.0 if condition_of(status) in _FAILED else random.uniform(0, _JITTER)


def until_due(obj: Object, sync_period: float, *, now: float | None = None) -> float:
    """The seconds until `obj` is to run, or 0. Ask only while it is not running."""
    status = obj.at("status", default={})
    times = [at for stage in _STAGES if (at := status.get(stage, {}).get("updatedAt"))]
    if not times or status.get("observedGeneration") != obj.generation:
        return 0.0
    if condition_of(status) == "Reconciling":  # a process ended halfway through the run
        return 0.0
    age = (time.time() if now is None else now) - max(map(seconds, times))
    return max(period(status, sync_period) - age, 0.0)


def seconds(timestamp: str) -> float:
    """An RFC 3339 time as seconds since the epoch."""
    return datetime.fromisoformat(timestamp.upper()).timestamp()
