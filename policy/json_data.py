"""Plain JSON data: read strictly, written as Go writes it, copied and measured."""

import json
import math
from decimal import Decimal
from typing import Any

import msgspec

from .errors import LimitExceeded, PolicyError
from .limits import MAX_DOCUMENT_DEPTH

_GO_ESCAPES = {ord(character): f"\\u{ord(character):04x}" for character in "<>&\u2028\u2029"}
_VALUE_SIZE = 16  # what any value counts for, beside its text
TOO_DEEP = f"maps and lists are nested more than {MAX_DOCUMENT_DEPTH} deep"


def parse_json(text: str) -> Any:
    """One JSON value, with none of Python's extensions such as NaN."""
    try:
        return _checked(msgspec.json.decode(text), 0)
    except RecursionError:
        raise LimitExceeded(TOO_DEEP) from None
    except (msgspec.DecodeError, UnicodeError) as error:
        reason = error if isinstance(error, msgspec.DecodeError) else "it is not UTF-8"
        raise PolicyError(f"not valid JSON: {reason}") from None


def compact_json(value: Any) -> str:
    """JSON as Go prints it: keys sorted, no spaces, `<`, `>` and `&` escaped."""
    try:
        return _json(value).translate(_GO_ESCAPES)
    except RecursionError:
        raise LimitExceeded(TOO_DEEP) from None


def tidy_number(number: float) -> float:
    """A whole number as an int, so that it prints without a fraction wherever it goes."""
    if isinstance(number, float) and number.is_integer() and abs(number) < 2**63:
        return int(number)
    return number


class Allowance:
    """Bounds the size of all the values that are added to it."""

    def __init__(self, limit: int, refusal: str) -> None:
        self._room, self._refusal = limit, refusal

    def add(self, value: Any, *, copies: int = 1) -> None:
        """Call this before making the copies. Raises LimitExceeded."""
        if copies > 0:
            self._room -= copies * _size_of(value, self._room)
        if self._room < 0:
            raise LimitExceeded(self._refusal)


def clone(value: Any) -> Any:
    """A deep copy in which no part occurs twice, so that each can be changed by itself."""
    if isinstance(value, dict):
        return {key: clone(item) for key, item in value.items()}
    return [clone(item) for item in value] if isinstance(value, list) else value


def check_depth(value: Any, above: int = 0) -> None:
    """Refuse a value that, put `above` levels down, is too deep to walk by recursion."""
    level = [value]
    for _ in range(above, MAX_DOCUMENT_DEPTH):
        level = [
            child
            for item in level
            if isinstance(item, dict | list)
            for child in (item.values() if isinstance(item, dict) else item)
        ]
        if not level:
            return
    if any(isinstance(item, dict | list) for item in level):
        raise LimitExceeded(TOO_DEEP)


def _size_of(value: Any, limit: int) -> int:
    """About the memory that a copy would take. Counting stops once it is past `limit`."""
    size, pending = _VALUE_SIZE, [value]
    while pending and size <= limit:
        item = pending.pop()
        if isinstance(item, str):
            size += len(item)
        elif isinstance(item, list):
            size += _VALUE_SIZE * len(item)
            pending += item
        elif isinstance(item, dict):
            size += _VALUE_SIZE * len(item) + sum(map(len, item))
            pending += item.values()
    return size


def _json(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ",".join([f"{_json(key)}:{_json(value[key])}" for key in sorted(value)]) + "}"
    if isinstance(value, list):
        return "[" + ",".join([_json(item) for item in value]) + "]"
    if not isinstance(value, float):
        return json.dumps(value, ensure_ascii=False)
    if not math.isfinite(value):
        raise PolicyError("JSON has no infinite number and no NaN")
    if value == 0 or 1e-6 <= abs(value) < 1e21:
        return format(Decimal(repr(value)), "f").removesuffix(".0")
    return repr(value).replace("e-0", "e-")


def _checked(value: Any, depth: int) -> Any:
    if not isinstance(value, dict | list):
        return tidy_number(value)
    if depth >= MAX_DOCUMENT_DEPTH:
        raise LimitExceeded(TOO_DEEP)
    if isinstance(value, list):
        return [_checked(item, depth + 1) for item in value]
    return {key: _checked(item, depth + 1) for key, item in value.items()}
