"""Functions on RFC 3339 times and Go durations."""

import re
from datetime import timedelta

from ..errors import PolicyError
from ..values import SECOND, as_duration, duration_text
from .environment import Environment
from .layouts import RFC3339, Time, parse_time
from .signatures import STRING, Function

_INTEGER = re.compile(r"[-+]?[0-9]{1,18}")
_YEAR_ONE = -62135596800 * SECOND  # Go counts the multiples of a duration from there


def _instant(text: str) -> int:
    return parse_time(text).nanoseconds


def _duration(text: str) -> int:
    if (duration := as_duration(text)) is None:
        raise PolicyError("argument 2 is not a duration, such as 90s or 1h30m")
    return duration


def _now(environment: Environment) -> Time:
    now = environment.now()
    offset = (now.utcoffset() or timedelta()) // timedelta(seconds=1)
    return Time(round(now.timestamp() * 10**6) * 1000, offset)


def _add(text: str, duration: str) -> str:
    time = parse_time(text)
    return str(Time(time.nanoseconds + _duration(duration), time.offset))


def _truncate(text: str, duration: str) -> str:
    time, step = parse_time(text), _duration(duration)
    excess = (time.nanoseconds - _YEAR_ONE) % step if step > 0 else 0
    return str(Time(time.nanoseconds - excess, time.offset))


def _since(environment: Environment, layout: str, start: str, end: str) -> str:
    layout = layout or RFC3339
    later = parse_time(end, layout) if end else _now(environment)
    return duration_text(later.nanoseconds - parse_time(start, layout).nanoseconds)


def _parse(layout: str, text: str) -> str:
    if not _INTEGER.fullmatch(layout):
        return str(parse_time(text, layout))
    if not _INTEGER.fullmatch(text):
        raise PolicyError("a layout that is an integer takes a time in Unix seconds")
    return str(Time(int(text) * SECOND))


def _between(text: str, start: str, end: str) -> bool:
    time, earliest, latest = map(_instant, (text, start, end))
    return earliest < time < latest


def _to_cron(text: str) -> str:
    _, wall = parse_time(text).civil()
    return f"{wall.minute} {wall.hour} {wall.day} {wall.month} {wall.isoweekday() % 7}"


FUNCTIONS = {
    "time_add": Function(_add, STRING, STRING),
    "time_after": Function(lambda a, b: _instant(a) > _instant(b), STRING, STRING),
    "time_before": Function(lambda a, b: _instant(a) < _instant(b), STRING, STRING),
    "time_between": Function(_between, STRING, STRING, STRING),
    "time_diff": Function(lambda a, b: duration_text(_instant(b) - _instant(a)), STRING, STRING),
    "time_now": Function(lambda env: str(_now(env)), environment=True),
    "time_now_utc": Function(lambda env: str(Time(_now(env).nanoseconds)), environment=True),
    "time_parse": Function(_parse, STRING, STRING),
    "time_since": Function(_since, STRING, STRING, STRING, environment=True),
    "time_to_cron": Function(_to_cron, STRING),
    "time_truncate": Function(_truncate, STRING, STRING),
    "time_utc": Function(lambda text: str(Time(_instant(text))), STRING),
}
