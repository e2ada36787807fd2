"""Log formats for programs. The library itself only ever calls `logging.getLogger`."""

import json
import logging
import re
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Literal, TextIO, TypeAlias

from ..machinery.stop import current_stop, scope_of

_BUILT_IN = {*vars(logging.makeLogRecord({})), "message", "asctime"}
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029]")

TimeFormat: TypeAlias = Literal[
    "default", "iso8601", "rfc3339", "rfc3339nano", "epoch", "millis", "nanos"
]
"""How a log line shows its time, by the names that Go's zap uses."""


def _date(timespec: str) -> Callable[[float], str]:
    return lambda now: (
        datetime.fromtimestamp(now, UTC).isoformat(timespec=timespec).replace("+00:00", "Z")
    )


_TIME_FORMATS: dict[TimeFormat, Callable[[float], str | float]] = {
    "default": _date("milliseconds"),
    "iso8601": _date("milliseconds"),
    "rfc3339": _date("seconds"),
    "rfc3339nano": _date("microseconds"),  # a record's time is no finer
    "epoch": float,
    "millis": lambda now: int(now * 1e3),
    "nanos": lambda now: int(now * 1e6) * 1000,
}


class _Formatter(logging.Formatter):
    def __init__(self, as_json: bool, time_format: TimeFormat) -> None:
        super().__init__()
        self._as_json, self._time = as_json, _TIME_FORMATS[time_format]

    def format(self, record: logging.LogRecord) -> str:
        extras = {name: value for name, value in vars(record).items() if name not in _BUILT_IN}
        prefix = extras.pop("prefix", "") if record.name == "kubeloop.controllers" else ""
        head = {
            "time": self._time(record.created),
            "level": record.levelname,
            "logger": record.name,
            "message": record.getMessage().removeprefix(prefix),
        }
        # Handlers run on the thread that logs, so this tags any library's lines in a reconcile.
        scope = scope_of(current_stop.get())
        fields = {"controller": scope.controller, "key": str(scope.key)} if scope.controller else {}
        fields = fields | extras if prefix else fields | extras | fields
        trace = self.formatException(record.exc_info) if record.exc_info else ""
        trace = "\n".join(filter(None, [trace, record.stack_info]))
        if self._as_json:
            rest = {name: _plain(value) for name, value in fields.items() if name not in head}
            return json.dumps(head | rest | ({"traceback": trace} if trace else {}), default=str)
        where = [str(fields.pop(name)) for name in ("controller", "key") if name in fields]
        line = [
            str(head["time"]),
            f"{record.levelname:<7}",
            f"[{' '.join(where).strip()}]" if where else f"{record.name}:",
            str(head["message"]),
            *(f"{name}={value!r}" for name, value in fields.items()),
        ]
        # Text from the cluster must not be able to pass for a line of its own.
        text = (" ".join(line) + (f"\n{trace}" if trace else "")).replace("\n", "\n    ")
        return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], text)


def _plain(value: object) -> object:
    """`value`, or its text if JSON cannot hold it: NaN, a cycle, or a tuple as a key."""
    try:
        json.dumps(value, default=str, allow_nan=False)
    except (TypeError, ValueError):
        return str(value)
    return value


def configure_logging(
    *,
    format: Literal["text", "json"] = "text",
    level: int | str = logging.INFO,
    stream: TextIO | None = None,
    time_format: TimeFormat = "default",
) -> None:
    """Send all logging to `stream`, by default standard error, in place of any other handler.

    Every line logged during a reconcile, by whichever logger, carries the controller and the key.
    Times are in UTC.
    """
    if format not in ("text", "json"):
        raise ValueError(f"the log format is 'text' or 'json', not {format!r}")
    if time_format not in _TIME_FORMATS:
        raise ValueError(
            f"the time format is one of {', '.join(_TIME_FORMATS)}, not {time_format!r}"
        )
    if isinstance(level, str):
        if level.upper() not in logging.getLevelNamesMapping():
            raise ValueError(f"the log level is DEBUG, INFO, WARNING or ERROR, not {level!r}")
        level = level.upper()
    handler = logging.StreamHandler(stream)
    handler.setFormatter(_Formatter(format == "json", time_format))
    logging.basicConfig(level=level, handlers=[handler], force=True)
