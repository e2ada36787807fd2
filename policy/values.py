"""What a JSON value is, and what else it can be read as. Each `as_` gives None if it cannot."""

import math
import re
from fractions import Fraction
from typing import Any, TypeGuard

from ..machinery import Quantity, format_duration, parse_duration
from .errors import LimitExceeded, PolicyError
from .json_data import compact_json
from .limits import MAX_STRING_SIZE

SECOND = 10**9
# For each sign of comparison, the results of `order` that satisfy it.
ORDERINGS = {
    **dict.fromkeys(("", "=", "=="), (0,)),
    **dict.fromkeys(("!", "!="), (-1, 1)),
    ">": (1,),
    ">=": (0, 1),
    "<": (-1,),
    "<=": (-1, 0),
}

DECIMAL = re.compile(r"[-+]?(?:\.[0-9]++|[0-9]++(?:\.[0-9]*+)?)(?:[eE][-+]?[0-9]++)?")
# No real duration is longer, and exact arithmetic on a long text is slow.
_LONGEST_DURATION = 100
_TYPES = ((bool, "boolean"), (str, "string"), (list, "array"), (dict, "object"))


def type_name(value: Any) -> str:
    """The name that JMESPath has for a value's type."""
    for python_type, name in _TYPES:
        if isinstance(value, python_type):
            return name
    return "null" if value is None else "number" if is_number(value) else "expression"


def is_number(value: Any) -> TypeGuard[float]:
    return isinstance(value, int | float) and not isinstance(value, bool)


def equal(left: Any, right: Any) -> bool:
    """Deep equality in which 1 equals 1.0, but not true."""
    if left != right:
        return False
    if isinstance(left, dict):
        return all(map(equal, left.values(), map(right.get, left)))
    if isinstance(left, list):
        return all(map(equal, left, right))
    return isinstance(left, bool) == isinstance(right, bool)


def order(left: Any, right: Any) -> int:
    """-1, 0 or 1."""
    return int(left > right) - int(left < right)


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else compact_json(value)


def as_bytes(text: str) -> bytes:
    """Bytes that base64_decode could not read as UTF-8 come back as they were."""
    return text.encode(errors="surrogateescape")


def as_number(value: Any) -> float | None:
    if is_number(value):
        return value
    if isinstance(value, str) and DECIMAL.fullmatch(value) and math.isfinite(float(value)):
        return int(value) if len(value) <= 20 and value.lstrip("+-").isdigit() else float(value)
    return None


def as_quantity(value: Any) -> Quantity | None:
    if not isinstance(value, str):
        return None
    try:
        return Quantity.parse(value)
    except ValueError:
        return None


def as_duration(value: Any) -> int | None:
    """The nanoseconds in a Go duration."""
    if not isinstance(value, str) or len(value) > _LONGEST_DURATION:
        return None
    try:
        return round(Fraction(repr(parse_duration(value))) * SECOND)
    except ValueError:
        return None


def duration_text(nanoseconds: int) -> str:
    if abs(nanoseconds) >= 2**63:
        raise PolicyError("the duration is out of range: the limit is about 292 years")
    return format_duration(nanoseconds / SECOND)


def check_length(length: int) -> None:
    """Call this before building a string that may be far longer than its parts."""
    if length > MAX_STRING_SIZE:
        raise LimitExceeded(f"the result would be longer than {MAX_STRING_SIZE} characters")
