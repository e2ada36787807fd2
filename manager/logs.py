"""Log formats for programs. The library itself only ever calls `logging.getLogger`."""

import json
import logging
from datetime import UTC, datetime
from typing import Literal, TextIO

from ..machinery.stop import current_stop, scope_of

_BUILT_IN = {*vars(logging.makeLogRecord({})), "message", "asctime", "prefix"}


class _Formatter(logging.Formatter):
    def __init__(self, as_json: bool) -> None:
        super().__init__()
        self._as_json = as_json

    def format(self, record: logging.LogRecord) -> str:
        moment = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        head = {
            "time": moment.replace("+00:00", "Z"),
            "level": record.levelname,
            "logger": record.name,
            "message": record.getMessage().removeprefix(getattr(record, "prefix", "")),
        }
        # Handlers run on the thread that logs, so this tags any library's lines in a reconcile.
        scope = scope_of(current_stop.get())
        fields = {"controller": scope.controller, "key": str(scope.key)} if scope.controller else {}
        fields |= {name: value for name, value in vars(record).items() if name not in _BUILT_IN}
        trace = self.formatException(record.exc_info) if record.exc_info else ""
        if self._as_json:
            return json.dumps(
                head | fields | head | ({"traceback": trace} if trace else {}), default=str
            )
        where = [str(fields.pop(name)) for name in ("controller", "key") if name in fields]
        line = [
            head["time"],
            f"{record.levelname:<7}",
            f"[{' '.join(where).strip()}]" if where else f"{record.name}:",
            # Text from the cluster must not be able to pass for a line of its own.
            head["message"].replace("\r", "\\r").replace("\n", "\n    "),
            *(f"{name}={value!r}" for name, value in fields.items()),
        ]
        return " ".join(line) + (f"\n{trace}".replace("\n", "\n    ") if trace else "")


def configure_logging(
    *,
    format: Literal["text", "json"] = "text",
    level: int | str = logging.INFO,
    stream: TextIO | None = None,
) -> None:
    """Send all logging to `stream`, by default standard error, in place of any other handler.

    Every line logged during a reconcile, by whichever logger, carries the controller and the key.
    """
    if format not in ("text", "json"):
        raise ValueError(f"the log format is 'text' or 'json', not {format!r}")
    handler = logging.StreamHandler(stream)
    handler.setFormatter(_Formatter(format == "json"))
    logging.basicConfig(level=level, handlers=[handler], force=True)
