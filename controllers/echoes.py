"""Notices a key whose every run writes something that makes it run again.

Such a loop never fails, so back-off does not slow it and nothing else reports it. The usual cause
is a timestamp or a changing message in the status.
"""

import threading
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from typing import Any

from cachetools import TTLCache

from ..machinery.objects import view
from .agenda import Causes, Transition

_STREAK = 10
_WRITES_KEPT = 16
_BOOKKEEPING = {"metadata.resourceVersion", "metadata.generation", "metadata.managedFields"}


@dataclass(slots=True)
class _History:
    writes: list[tuple[str, str]] = field(default_factory=list)  # uid and resource version
    streak: int = 0
    warned: bool = False


class EchoDetector:
    def __init__(self) -> None:
        self._lock = threading.Lock()  # guards _histories
        self._histories: TTLCache[Hashable, _History] = TTLCache(maxsize=2048, ttl=60)

    def after_run(self, key: Hashable, causes: Causes, writes: list[tuple[str, str]]) -> str | None:
        """Return a warning, once for each loop."""
        with self._lock:
            history = self._histories.get(key)
            if history is None:
                # When it is full, keep those it has: in a long round of keys, evicting the oldest
                # would forget each just before it came up again.
                if writes and len(self._histories) < self._histories.maxsize:
                    self._histories[key] = _History(writes[-_WRITES_KEPT:])
                return None
            if not writes:
                del self._histories[key]
                return None
            echo = next((t for t in causes.values() if t and _stamp(t) in history.writes), None)
            # A write that changed nothing returns a version that is already known.
            wrote_again = any(write not in history.writes for write in writes)
            history.streak = history.streak + 1 if echo and wrote_again else 0
            history.writes = (history.writes + writes)[-_WRITES_KEPT:]
            self._histories[key] = history
            if echo is None or history.streak < _STREAK or history.warned:
                return None
            history.warned = True
        return (
            f"has triggered itself {_STREAK} times in a row: each run {_describe(echo)}. "
            "Write only what has really changed, or filter the watch with `when`."
        )


def _stamp(transition: Transition) -> tuple[str, str]:
    return transition[1].uid, transition[1].resource_version


def _describe(transition: Transition) -> str:
    """Paths only. The values may be secret."""
    old, new = transition
    if old is None:
        return f"creates a {new.kind.kind}, most recently {new.key}"
    paths = list(_differences(view(old).to_dict(), view(new).to_dict(), ""))
    what = ", ".join(paths[:5]) or "a field that this cache does not hold"
    return f"changes {what} of {new.kind.kind} {new.key}"


def _differences(old: Any, new: Any, path: str) -> Iterator[str]:
    if old == new or path in _BOOKKEEPING:
        return
    if isinstance(old, dict) and isinstance(new, dict):
        for name in sorted(old.keys() | new.keys()):
            yield from _differences(
                old.get(name), new.get(name), f"{path}.{name}" if path else name
            )
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for index, pair in enumerate(zip(old, new, strict=True)):
            yield from _differences(pair[0], pair[1], f"{path}[{index}]")
    else:
        yield path
