"""Status conditions, by the API conventions. Mirrors apimachinery's api/meta.

These work in memory and say whether they changed anything, so that the caller writes only then.
"""

import re
from collections.abc import Mapping
from typing import Any, Literal

from ..machinery.clock import timestamp
from ..machinery.codec import truncate
from ..machinery.objects import Object

_REASON = re.compile(r"[A-Za-z]([A-Za-z0-9_,:]{0,1022}[A-Za-z0-9_])?")
_MAX_MESSAGE = 32768


def get_condition(obj: Mapping[str, Any], type: str) -> dict[str, Any] | None:
    """Return the condition of that type, or None."""
    return next((c for c in _conditions(obj) if c.get("type") == type), None)


def set_condition(
    obj: Object,
    type: str,
    status: bool | Literal["True", "False", "Unknown"],
    *,
    reason: str,
    message: str = "",
) -> bool:
    """Set a condition for the object's current generation, and say whether that changed anything.

    `lastTransitionTime` moves only when `status` changes. A message that is too long is cut.
    """
    if str(status) not in ("True", "False", "Unknown"):
        raise ValueError(f"a condition's status is True, False or 'Unknown', not {status!r}")
    if not _REASON.fullmatch(reason):
        raise ValueError(f"the reason {reason!r} must be one word, such as SourceMissing")
    current = get_condition(obj, type)
    wanted: dict[str, Any] = {
        "type": type,
        "status": str(status),
        "reason": reason,
        "message": truncate(message, _MAX_MESSAGE),
    }
    if obj.generation:
        wanted["observedGeneration"] = obj.generation
    if current is None:
        conditions = [*_conditions(obj), wanted | {"lastTransitionTime": timestamp()}]
        obj["status"] = {**(obj.get("status") or {}), "conditions": conditions}
        return True
    # The server omits an empty message.
    if all(current.get(field, "") == value for field, value in wanted.items()):
        return False
    if current.get("status") != wanted["status"]:
        wanted["lastTransitionTime"] = timestamp()
    current.update(wanted)
    return True


def remove_condition(obj: Object, type: str) -> bool:
    """Remove the condition of that type, and say whether there was one."""
    if get_condition(obj, type) is None:
        return False
    obj["status"]["conditions"] = [c for c in _conditions(obj) if c.get("type") != type]
    return True


def _conditions(obj: Mapping[str, Any]) -> list[dict[str, Any]]:
    return (obj.get("status") or {}).get("conditions") or []
