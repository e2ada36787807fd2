"""What `reconcile` is given, and what it may answer."""

import logging
import math
from collections.abc import Hashable, MutableMapping
from dataclasses import dataclass, field
from typing import Any, Generic, Literal

import msgspec

from ..machinery.errors import KubeloopError
from ..machinery.keys import Key, Kind
from ..machinery.stop import Stop, scope_of
from ..workqueue.queue import K


class TerminalError(KubeloopError):
    """Raise this when trying again cannot help. The key runs again only when something changes."""


@dataclass(frozen=True, slots=True)
class Requeue:
    """Return this to have the key run again `after` so many seconds, or sooner if it changes."""

    after: float

    def __post_init__(self) -> None:
        if not isinstance(self.after, int | float) or not math.isfinite(self.after):
            raise ValueError(f"Requeue needs a number of seconds, not {self.after!r}")


class Cause(msgspec.Struct, frozen=True, gc=False):
    """One reason for a reconcile. It is for people: `reconcile` acts on state, not on this."""

    type: Literal["initial", "add", "update", "delete", "resync", "enqueue", "requeue", "retry"]
    kind: Kind | None = None
    """With `key`, the object that the event was about, if there was one."""
    key: Key | None = None

    def __str__(self) -> str:
        return self.type if self.kind is None else f"{self.type} of {self.kind.kind} {self.key}"


@dataclass(frozen=True, slots=True)
class Request(Generic[K]):
    """One run of `reconcile`. In a unit test, make one with `Request(key)`."""

    key: K
    stop: Stop = field(default_factory=Stop, kw_only=True)
    """Set when the work must end now: at the end of the grace period, term or timeout."""
    attempt: int = field(default=1, kw_only=True)
    """1, plus the number of times in a row that this key has failed."""
    causes: tuple[Cause, ...] = field(default=(), kw_only=True)
    """Why it runs: the first few distinct reasons since it last ran."""

    @property
    def log(self) -> "logging.LoggerAdapter[logging.Logger]":
        """A logger that puts the controller and key on every line."""
        return KeyLog(scope_of(self.stop).controller or "", self.key)


class KeyLog(logging.LoggerAdapter[logging.Logger]):
    """Adds `controller` and `key` to each record, and to its text for formatters that lack them."""

    def __init__(self, controller: str, key: Hashable) -> None:
        self._prefix = f"[{f'{controller} {key}'.lstrip()}] "
        extra = {"controller": controller, "key": str(key), "prefix": self._prefix}
        super().__init__(logging.getLogger("kubeloop.controllers"), extra)

    def process(
        self, msg: Any, kwargs: MutableMapping[str, Any]
    ) -> tuple[Any, MutableMapping[str, Any]]:
        kwargs["extra"] = {**(kwargs.get("extra") or {}), **(self.extra or {})}
        return msg, kwargs

    def log(self, level: int, msg: object, *args: object, **kwargs: Any) -> None:
        if self.isEnabledFor(level):
            prefix = self._prefix.replace("%", "%%") if args else self._prefix
            kwargs["stacklevel"] = kwargs.get("stacklevel", 1) + 1
            super().log(level, f"{prefix}{msg}", *args, **kwargs)
