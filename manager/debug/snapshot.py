"""Turns a manager's status into bounded JSON data that is safe to show, and says what is wrong.

A runnable's status may hold anything. Only values of known types are spelled out: an unknown
object's `repr` could hold a token, so it is shown by its type alone.
"""

import dataclasses
import datetime
import math
from collections import deque
from collections.abc import Iterator, Mapping, Set
from decimal import Decimal
from enum import Enum
from itertools import islice
from pathlib import PurePath
from typing import Any
from uuid import UUID

import msgspec

from ...machinery.errors import describe
from ...machinery.keys import Key, Kind
from ...machinery.objects import Object

_MAX_TEXT, _MAX_ITEMS, _MAX_DEPTH, _MAX_VALUES = 2000, 1000, 8, 20_000
_SPELLED_OUT = (
    *(Key, Kind, Enum, PurePath, UUID, Decimal),
    *(datetime.date, datetime.time, datetime.timedelta),
)


class Running(msgspec.Struct):
    key: str
    age: float
    attempt: int
    causes: list[str]


class Retrying(msgspec.Struct):
    key: str
    attempts: int
    error: str
    causes: list[str]
    retry_in: float


class ControllerStatus(msgspec.Struct):
    """The manager does not know controllers, so they are recognised by this shape."""

    name: str
    state: str
    workers: int
    results: dict[str, int]
    depth: int
    delayed: int
    failing: int
    running: list[Running]
    retrying: list[Retrying]


def as_controller(status: object) -> ControllerStatus | None:
    try:
        return msgspec.convert(status, ControllerStatus)
    except msgspec.ValidationError:
        return None


def snapshot(status: Mapping[str, Any]) -> dict[str, Any]:
    """`Manager.status()`, cleaned, with the list `problems` added."""
    # Each runnable has an allowance of its own, so that a wordy one cannot crowd out the others.
    runnables = [
        {**each, "status": _Cleaner().clean(each["status"])} for each in status["runnables"]
    ]
    cleaned = {**status, "runnables": runnables}
    return {"problems": list(_problems(cleaned)), **cleaned}


def _problems(status: Mapping[str, Any]) -> Iterator[str]:
    for probe in ("healthz", "readyz"):
        for check, reason in status[probe].items():
            if reason is not None:
                yield f"/{probe} fails its check {check}: {reason}"
    if status["leader"] and status["leader"]["error"]:
        yield f"The Lease cannot be used: {status['leader']['error']}"
    broken: dict[str, list[str]] = {}  # by error, so that an outage is one line
    for informer in status["informers"]:
        if informer["state"] in ("failing", "dead"):
            broken.setdefault(informer["last_error"], []).append(informer["name"])
    for error, names in broken.items():
        which = f"{len(names)} caches are" if names[1:] else f"The cache of {names[0]} is"
        yield f"{which} going stale: {error}"
    for runnable in status["runnables"]:
        name, details = runnable["name"], runnable["status"]
        if (controller := as_controller(details)) and (count := controller.failing):
            yield f"The controller {name} is retrying {count:,} key{'s' * (count > 1)}"
        if isinstance(details, dict) and details.get("error"):
            yield f"{name}: {details['error']}"


class _Cleaner:
    def __init__(self) -> None:
        self._left = _MAX_VALUES
        self._open: list[int] = []  # the containers being walked, by id

    def clean(self, value: object) -> Any:
        self._left -= 1
        try:
            return self._convert(value)
        except Exception as error:  # another thread changed it meanwhile, say
            return f"<unreadable {type(value).__name__}: {type(error).__name__}>"

    def _convert(self, value: object) -> Any:
        if isinstance(value, Object):
            return f"<{value.kind.kind} {value.key}>"
        if isinstance(value, _SPELLED_OUT):
            return _cut(str(value))
        if value is None or isinstance(value, bool):
            return value
        if isinstance(value, int | float):
            return value if math.isfinite(value) else str(value)
        if isinstance(value, str):
            return _cut(value)
        if isinstance(value, bytes | bytearray):
            return f"<{len(value)} bytes>"
        if isinstance(value, BaseException):
            return _cut(describe(value))
        if id(value) in self._open or len(self._open) >= _MAX_DEPTH:
            return "…"
        self._open.append(id(value))
        try:
            return self._walk(value)
        finally:
            self._open.pop()

    def _walk(self, value: object) -> Any:
        if dataclasses.is_dataclass(value) and not isinstance(value, type):
            value = {f.name: getattr(value, f.name) for f in dataclasses.fields(value) if f.repr}
        if isinstance(value, Mapping):
            if value.get("kind") == "Secret" and ("data" in value or "stringData" in value):
                return "<Secret>"
            pairs = list(islice(value.items(), _MAX_ITEMS))
            shown = {str(self.clean(k)): self.clean(v) for k, v in pairs if self._left > 0}
            more = len(value) - len(shown)
            return shown | {"…": f"{more} more"} if more > 0 else shown
        if isinstance(value, list | tuple | deque | Set):
            items = [self.clean(v) for v in list(islice(value, _MAX_ITEMS)) if self._left > 0]
            more = len(value) - len(items)
            return [*items, f"… {more} more"] if more > 0 else items
        return f"<{type(value).__name__}>"


def _cut(text: str) -> str:
    return text if len(text) <= _MAX_TEXT else f"{text[:_MAX_TEXT]}…"
