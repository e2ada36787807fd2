"""Go's duration syntax, as flags and Kubernetes objects spell it."""

import re
from fractions import Fraction

_NANOSECONDS = {
    "ns": 1,
    "us": 10**3,
    "\N{MICRO SIGN}s": 10**3,
    "\N{GREEK SMALL LETTER MU}s": 10**3,
    "ms": 10**6,
    "s": 10**9,
    "m": 60 * 10**9,
    "h": 3600 * 10**9,
}
_PART = re.compile(rf"([0-9]+(?:\.[0-9]*)?|\.[0-9]+)({'|'.join(_NANOSECONDS)})")
_DURATION = re.compile(rf"[-+]?(?:0|(?:{_PART.pattern})+)")


def parse_duration(text: str) -> float:
    """Return the seconds in a duration such as `1h30m` or `500ms`. Raises ValueError."""
    if not _DURATION.fullmatch(text):
        raise ValueError(
            f"{text!r} is not a duration: write numbers with units (ns, us, ms, s, m, h), "
            "such as 30s or 1h30m"
        )
    total = sum(int(Fraction(number) * _NANOSECONDS[unit]) for number, unit in _PART.findall(text))
    if text.startswith("-"):
        total = -total
    if not -(2**63) <= total < 2**63:
        raise ValueError(f"the duration {text!r} is out of range: the limit is about 292 years")
    return total / 10**9


def format_duration(seconds: float) -> str:
    """Write a duration as Go does: `1h30m0s`, `1.5s`, `500ms`, `0s`."""

    def decimal(nanoseconds: int, unit: str) -> str:
        whole, rest = divmod(nanoseconds, _NANOSECONDS[unit])
        digits = len(str(_NANOSECONDS[unit])) - 1
        return f"{whole}.{rest:0{digits}d}".rstrip("0").rstrip(".") + unit

    total = round(abs(Fraction(repr(float(seconds)))) * 10**9)
    if total == 0:
        return "0s"
    sign = "-" if seconds < 0 else ""
    for unit in ("ns", "\N{MICRO SIGN}s", "ms"):
        if total < 1000 * _NANOSECONDS[unit]:
            return sign + decimal(total, unit)
    minutes, rest = divmod(total, _NANOSECONDS["m"])
    hours, minutes = divmod(minutes, 60)
    prefix = f"{hours}h{minutes}m" if hours else f"{minutes}m" if minutes else ""
    return sign + prefix + decimal(rest, "s")
