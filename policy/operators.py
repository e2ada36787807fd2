"""The operators of conditions, on a key and a value whose variables are already substituted.

Operands of the wrong type are no error: the condition is false, or for NotEquals true.
"""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

from . import globs, patterns
from .errors import LimitExceeded, PolicyError
from .expressions.versions import as_version
from .json_data import parse_json
from .limits import MAX_GLOB_PAIRS
from .values import (
    ORDERINGS,
    SECOND,
    as_duration,
    as_number,
    as_quantity,
    as_text,
    equal,
    is_number,
    order,
)


def is_operator(name: str) -> bool:
    return name.lower() in _OPERATORS


def holds(key: Any, operator: str, value: Any) -> bool:
    """The operator's name may be in any case. A null key makes every operator false."""
    if not is_operator(operator):
        raise PolicyError(
            f"unknown operator {operator!r}: use Equals, NotEquals, AnyIn, AllIn, AnyNotIn, "
            "AllNotIn, GreaterThan, GreaterThanOrEquals, LessThan or LessThanOrEquals"
        )
    try:
        return key is not None and _OPERATORS[operator.lower()](key, value)
    except RecursionError:
        raise LimitExceeded("the key or the value is nested too deep") from None


def _nanoseconds(operand: Any) -> int | None:
    return int(operand) * SECOND if is_number(operand) else as_duration(operand)


def _order_by(read: Callable[[Any], Any], key: Any, value: Any) -> int | None:
    """-1, 0 or 1; None unless both can be read."""
    if (left := read(key)) is None or (right := read(value)) is None:
        return None
    return order(left, right)


def _order_as_durations(key: Any, value: Any) -> int | None:
    """One must be written as a duration, and the other may be seconds. "0" is neither."""
    if "0" in (key, value) or (is_number(key) and is_number(value)):
        return None
    return _order_by(_nanoseconds, key, value)


def _equals(key: Any, value: Any) -> bool:
    if is_number(key):
        return key == as_number(value)
    if not isinstance(key, str):
        return equal(key, value)
    if (place := _order_as_durations(key, value)) is not None:
        return place == 0
    if (quantity := as_quantity(key)) is not None:
        return quantity == as_quantity(value)
    return isinstance(value, str) and globs.matches(value, key)


def _compares(sign: str, key: Any, value: Any) -> bool:
    place = _order_as_durations(key, value)
    for read in (as_quantity, as_number, as_version):
        if place is None:
            place = _order_by(read, key, value)
    return place in ORDERINGS[sign]


def _compares_durations(sign: str, key: Any, value: Any) -> bool:
    return _order_by(_nanoseconds, key, value) in ORDERINGS[sign]


def _texts(operand: Any) -> list[str]:
    return [as_text(item) for item in (operand if isinstance(operand, list) else [operand])]


def _listed(text: str) -> list[str] | None:
    """The items that a string stands for. None for JSON other than an array of strings."""
    try:
        items = parse_json(text)
    except PolicyError:
        return [text]
    return items if isinstance(items, list) and all(isinstance(i, str) for i in items) else None


def _among(keys: list[str], values: list[str]) -> list[bool]:
    """For each key, whether it is one of the values. Either side may be the glob."""
    exact = set(values)
    wild = [value for value in exact if globs.has_wildcard(value)]
    pairs = sum(len(wild) + len(exact) * globs.has_wildcard(key) for key in keys)
    if pairs > MAX_GLOB_PAIRS:
        raise LimitExceeded(f"the condition would compare more than {MAX_GLOB_PAIRS} globs")
    return [
        key in exact
        or any(globs.matches(value, key) for value in wild)
        or (globs.has_wildcard(key) and any(globs.matches(key, value) for value in exact))
        for key in keys
    ]


def _memberships(key: Any, value: Any) -> list[bool] | None:
    """For each item of the key, whether it is in the value. None if that cannot be asked."""
    if isinstance(key, dict) or not isinstance(value, list | str):
        return None
    keys = _texts(key)
    if isinstance(value, list):
        return _among(keys, _texts(value))
    matched = [globs.matches(value, item) for item in keys]
    if patterns.is_range(value):
        found = [patterns.matches(value, item) for item in keys]
    elif (items := _listed(value)) is not None:
        found = _among(keys, items)
    else:
        return matched if any(matched) else None
    return [one or other for one, other in zip(matched, found, strict=True)]


def _in_set(
    quantifier: Callable[[Iterable[bool]], bool], wanted: bool, key: Any, value: Any
) -> bool:
    if quantifier is any and isinstance(key, list) and isinstance(value, int | float):
        value = [value]
    found = _memberships(key, value)
    return found is not None and quantifier(member == wanted for member in found)


def _in(wanted: bool, key: Any, value: Any) -> bool:
    """The deprecated In and NotIn."""
    if isinstance(key, dict) or not isinstance(value, list | str):
        return False
    keys = _texts(key)
    if isinstance(value, str):
        if keys == [value] or (not isinstance(key, list) and globs.matches(value, keys[0])):
            return wanted
        items = _listed(value)
        if items is None or items == [value]:
            return False
        value = items
    if isinstance(key, list):
        return set(keys).issubset(_texts(value)) == wanted
    return _among(keys, _texts(value)) == [wanted]


_COMPARISONS = {
    "greaterthan": ">",
    "greaterthanorequals": ">=",
    "lessthan": "<",
    "lessthanorequals": "<=",
}
_OPERATORS: dict[str, Callable[[Any, Any], bool]] = {
    **dict.fromkeys(("equal", "equals"), _equals),
    **dict.fromkeys(("notequal", "notequals"), lambda key, value: not _equals(key, value)),
    "anyin": partial(_in_set, any, True),
    "allin": partial(_in_set, all, True),
    "anynotin": partial(_in_set, any, False),
    "allnotin": partial(_in_set, all, False),
    "in": partial(_in, True),
    "notin": partial(_in, False),
    **{name: partial(_compares, sign) for name, sign in _COMPARISONS.items()},
    **{f"duration{n}": partial(_compares_durations, sign) for n, sign in _COMPARISONS.items()},
}
