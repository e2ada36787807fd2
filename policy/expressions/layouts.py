"""Go's times: an instant with an offset, read by a layout such as `2006-01-02 15:04:05`.

Nanoseconds and the year 0, which a layout without a year gives, are beyond Python's datetime.
"""

import re
from datetime import date, datetime, timedelta
from typing import NamedTuple

from ..errors import PolicyError
from ..values import SECOND

RFC3339 = "2006-01-02T15:04:05Z07:00"

_EPOCH = datetime(1970, 1, 1)
_DAY = 86400
_CYCLE = 146097 * _DAY  # the calendar repeats every 400 years, weekdays included
_MONTHS = "january|february|march|april|may|june|july|august|september|october|november|december"
_SHORT_MONTHS = [name[:3] for name in _MONTHS.split("|")]
_ELEMENT = re.compile(
    r"(January|Jan(?![a-z])|Monday|Mon(?![a-z])|MST|002|0[1-6]|15|2006|__2|_2(?!006)|[1-5]|PM|pm"
    r"|[-Z]07(?:0000|:00:00|00|:00)?|[.,](?:0++|9++)(?![0-9])| +)"
)
_ONE_OR_TWO, _TWO = "[0-9]{1,2}", "[0-9]{2}"
_FRACTION = "(?:[.,][0-9]+)?"
# For each element, the field that it sets and the text that it takes.
_FIELDS = {
    "2006": ("year", "[0-9]{4}"),
    "06": ("short year", _TWO),
    "January": ("month name", f"(?i:{_MONTHS})"),
    "Jan": ("month name", f"(?i:{'|'.join(_SHORT_MONTHS)})"),
    "01": ("month", _TWO),
    "1": ("month", _ONE_OR_TWO),
    "Monday": ("", "(?i:(?:mon|tues|wednes|thurs|fri|satur|sun)day)"),
    "Mon": ("", "(?i:mon|tue|wed|thu|fri|sat|sun)"),
    "02": ("day", _TWO),
    "2": ("day", _ONE_OR_TWO),
    "_2": ("day", " ?" + _ONE_OR_TWO),
    "002": ("day of year", "[0-9]{3}"),
    "__2": ("day of year", " {0,2}[0-9]{1,3}"),
    "15": ("hour", _ONE_OR_TWO),
    "03": ("clock hour", _TWO),
    "3": ("clock hour", _ONE_OR_TWO),
    "04": ("minute", _TWO),
    "4": ("minute", _ONE_OR_TWO),
    "05": ("second", _TWO),
    "5": ("second", _ONE_OR_TWO),
    "PM": ("half", "[AP]M"),
    "pm": ("half", "[ap]m"),
    "MST": ("", "UTC|ChST|MeST|WITA|GMT(?:[-+][0-9]{1,2})?|[-+][0-9]{1,2}|[A-Z]{2,4}T|[A-Z]{3}"),
}


class Time(NamedTuple):
    nanoseconds: int  # since 1970 began in UTC
    offset: int = 0  # seconds east of UTC

    def civil(self) -> tuple[int, datetime]:
        """The year on the wall, and a datetime that is right in all but its year."""
        cycles, seconds = divmod(self.nanoseconds // SECOND + self.offset, _CYCLE)
        wall = _EPOCH + timedelta(seconds=seconds)
        return wall.year + 400 * cycles, wall

    def __str__(self) -> str:
        """RFC 3339, in whole seconds."""
        year, wall = self.civil()
        if not 0 <= year <= 9999:
            raise PolicyError("the time is outside the years 0 to 9999")
        hours, minutes = divmod(abs(self.offset) // 60, 60)
        zone = f"{'-' if self.offset < 0 else '+'}{hours:02}:{minutes:02}" if self.offset else "Z"
        return f"{year:04}-{wall:%m-%dT%H:%M:%S}{zone}"


def parse_time(text: str, layout: str = RFC3339) -> Time:
    """A time with no offset is in UTC, even if it has a zone's name."""
    try:
        return _assemble(_read(text, layout))
    except ValueError:
        wanted = "RFC 3339, such as 2024-01-31T12:00:00Z" if layout == RFC3339 else "its layout"
        raise PolicyError(f"the time does not fit {wanted}") from None


def _read(text: str, layout: str) -> dict[str, str]:
    parts = _ELEMENT.split(layout)  # literal text and elements, by turns
    fields, position = {}, 0
    for index, part in enumerate(parts):
        if index % 2 == 0:
            if not text.startswith(part, position):
                raise ValueError
            position += len(part)
            continue
        steps = [_element(part)]
        # Seconds may have a fraction that the layout does not mention.
        following = parts[index + 2] if index + 2 < len(parts) else ""
        if steps[0][0] == "second" and not following.startswith((".", ",")):
            steps.append(("fraction", _FRACTION))
        for field, pattern in steps:
            if not (found := re.compile(pattern, re.ASCII).match(text, position)):
                raise ValueError
            fields[field], position = found[0], found.end()
    if position != len(text):
        raise ValueError
    return fields


def _element(element: str) -> tuple[str, str]:
    if element in _FIELDS:
        return _FIELDS[element]
    if element[0] == " ":
        return "", r" +|\Z"
    if element[0] in ".,":
        return "fraction", _FRACTION if "9" in element else f"[.,][0-9]{{{len(element) - 1}}}"
    digits = re.sub("0[07]", _TWO, element[1:])
    return "offset", f"{'Z|' if element[0] == 'Z' else ''}[-+]{digits}"


def _assemble(fields: dict[str, str]) -> Time:
    year = int(fields.get("year", 0))
    if "short year" in fields:
        year = 1969 + (int(fields["short year"]) - 69) % 100
    cycles, year = divmod(year - 2000, 400)
    day = _date(2000 + year, fields)
    minute, second = int(fields.get("minute", 0)), int(fields.get("second", 0))
    wall = datetime(day.year, day.month, day.day, _hour(fields), minute, second)
    offset = _offset(fields.get("offset", "Z"))
    seconds = (wall - _EPOCH) // timedelta(seconds=1) + cycles * _CYCLE - offset
    return Time(seconds * SECOND + int(fields.get("fraction", "")[1:10].ljust(9, "0")), offset)


def _date(year: int, fields: dict[str, str]) -> date:
    implied = date(year, 1, 1) + timedelta(int(fields.get("day of year", 1)) - 1)
    month = int(fields.get("month", implied.month))
    if "month name" in fields:
        month = _SHORT_MONTHS.index(fields["month name"][:3].lower()) + 1
    day = date(year, month, int(fields.get("day", implied.day)))
    if "day of year" in fields and day != implied:
        raise ValueError
    return day


def _hour(fields: dict[str, str]) -> int:
    if int(fields.get("clock hour", 0)) > 12:
        raise ValueError
    hour, half = int(fields.get("clock hour", fields.get("hour", 0))), fields.get("half", "")
    if half.lower() == "pm" and hour < 12:
        return hour + 12
    return 0 if half.lower() == "am" and hour == 12 else hour


def _offset(text: str) -> int:
    digits = text[1:].replace(":", "").ljust(6, "0")
    hours, minutes, seconds = int(digits[:2]), int(digits[2:4]), int(digits[4:])
    if hours > 24 or minutes > 60 or seconds > 60:
        raise ValueError
    return (hours * 3600 + minutes * 60 + seconds) * (-1 if text[0] == "-" else 1)
