"""Arithmetic on numbers, quantities and durations. A string is tried as a quantity first.

Numbers are doubles. Quantities and durations are exact until the result is written.
"""

import math
import re
from decimal import Decimal
from fractions import Fraction
from functools import reduce
from typing import Any, NamedTuple

from ...machinery import Quantity
from ..errors import PolicyError
from ..values import as_duration, as_quantity, as_text, duration_text, is_number
from .signatures import ARRAY, NUMBER, STRING, Function

_NANO = 9
_QUANTITY = re.compile(r"[-+]?[0-9]*(?:\.([0-9]*))?(.*)")


class _Operand(NamedTuple):
    type: str
    amount: Fraction  # of nanoseconds, for a duration
    quantity: Quantity | None = None


def _operand(value: Any) -> _Operand:
    if is_number(value):
        return _Operand("number", Fraction(as_text(float(value))))
    if (quantity := as_quantity(value)) is not None:
        return _Operand("quantity", Fraction(quantity.value), quantity)
    if (duration := as_duration(value)) is not None:
        return _Operand("duration", Fraction(duration))
    raise PolicyError("an operand is not a number, a quantity or a duration")


def _alike(left: Any, right: Any) -> tuple[_Operand, _Operand]:
    a, b = _operand(left), _operand(right)
    if a.type != b.type:
        raise PolicyError(
            f"cannot mix a {a.type} with a {b.type}; strings such as '5' and '5m' are quantities"
        )
    return a, b


def _result(amount: Fraction, like: _Operand) -> str | float:
    if like.type == "duration":
        return duration_text(int(amount))
    if like.quantity is None:
        return float(amount)
    if abs(amount) > 10**300:
        raise OverflowError
    nanos = math.ceil(abs(amount) * 10**_NANO) * (-1 if amount < 0 else 1)
    return str(Quantity(Decimal(f"{nanos}e-{_NANO}"), format=like.quantity.format))


def _add(left: Any, right: Any, sign: int = 1) -> str | float:
    a, b = _alike(left, right)
    if a.type == "number":
        return float(left) + sign * float(right)
    return _result(a.amount + sign * b.amount, a if a.amount else b)


def _sum(values: list[Any]) -> Any:
    if not values:
        raise PolicyError("the array is empty")
    _operand(values[0])
    return reduce(_add, values)


def _multiply(left: Any, right: Any) -> str | float:
    a, b = _operand(left), _operand(right)
    if a.type == b.type == "number":
        return float(left) * float(right)
    if "number" not in (a.type, b.type):
        raise PolicyError(f"cannot multiply a {a.type} by a {b.type}: one must be a number")
    return _result(a.amount * b.amount, b if a.type == "number" else a)


def _decimal_places(text: str) -> int:
    """How many Kubernetes keeps of a quantity as it is written."""
    fraction, suffix = _QUANTITY.findall(text)[0]
    if suffix.endswith("i"):
        return _NANO if fraction else 0
    power = Quantity.parse(f"1{suffix}").value.adjusted()
    return max(0, min(_NANO, len(fraction) - power))


def _divide(left: Any, right: Any) -> str | float:
    a, b = (_operand(left), _operand(right)) if is_number(right) else _alike(left, right)
    if not b.amount:
        raise PolicyError("division by zero")
    if a.type == "number":
        return float(left) / float(right)
    quotient = a.amount / b.amount
    if a.type == b.type:
        return float(quotient)
    if a.type == "quantity":
        scale = 10 ** max(_decimal_places(left), _decimal_places(as_text(right)))
        quotient = Fraction(int(quotient * scale), scale)
    return _result(quotient, a)


def _modulo(left: Any, right: Any) -> str | float:
    a, b = _alike(left, right)
    if a.amount.denominator != 1 or b.amount.denominator != 1:
        raise PolicyError("both operands must be whole")
    if not b.amount:
        raise PolicyError("division by zero")
    return _result(a.amount - b.amount * int(a.amount / b.amount), a)


def _round(number: float, places: float) -> float:
    if places < 0 or places != int(places):
        raise PolicyError("the number of places must be whole and not negative")
    shift = math.pow(10, places)
    fraction, whole = math.modf(abs(number) * shift)
    return math.copysign(whole + (fraction >= 0.5), number) / shift


_OPERAND = NUMBER + STRING
FUNCTIONS = {
    "add": Function(_add, _OPERAND, _OPERAND),
    "divide": Function(_divide, _OPERAND, _OPERAND),
    "modulo": Function(_modulo, _OPERAND, _OPERAND),
    "multiply": Function(_multiply, _OPERAND, _OPERAND),
    "round": Function(_round, NUMBER, NUMBER),
    "subtract": Function(lambda left, right: _add(left, right, -1), _OPERAND, _OPERAND),
    "sum": Function(_sum, ARRAY),
}
