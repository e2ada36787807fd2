"""Amounts such as `500m` and `1.5Gi`. Mirrors apimachinery's api/resource."""

import re
from dataclasses import dataclass, field
from decimal import ROUND_UP, Context, Decimal
from typing import Literal

Format = Literal["DecimalSI", "BinarySI", "DecimalExponent"]

_DECIMAL = {"n": -9, "u": -6, "m": -3, "": 0, "k": 3, "M": 6, "G": 9, "T": 12, "P": 15, "E": 18}
_SUFFIXES = {exponent: suffix for suffix, exponent in _DECIMAL.items()}
_BINARY = ("", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei")
# The bounds on the digits keep a hostile text from costing time or memory.
_QUANTITY = re.compile(
    r"([-+]?(?:[0-9]{1,100}(?:\.[0-9]{0,100})?|\.[0-9]{1,100}))"
    r"([KMGTPE]i|[numkMGTPE]?|[eE][-+]?[0-9]{1,3})"
)
_EXACT = Context(prec=2000, rounding=ROUND_UP)
_NANO = Decimal("1e-9")
_LARGEST_BINARY = Decimal(2**63 - 1)


@dataclass(frozen=True, order=True, slots=True)
class Quantity:
    """An exact amount. It compares by `value`, and `str` gives the API server's canonical form."""

    value: Decimal
    format: Format = field(default="DecimalSI", compare=False)
    """Whether it is written as `1k`, `1Ki` or `1e3`."""

    @classmethod
    def parse(cls, text: str) -> "Quantity":
        """Read a quantity, rounding up to the next `1n` as the server does. Raises ValueError."""
        match = _QUANTITY.fullmatch(text)
        if match is None:
            raise ValueError(
                f"{text[:80]!r} is not a quantity: write a number with an optional suffix, "
                "such as 250m, 2 or 1.5Gi"
            )
        number, suffix = Decimal(match[1]), match[2]
        if suffix in _DECIMAL:
            return cls(_rounded(number.scaleb(_DECIMAL[suffix], _EXACT)))
        if suffix not in _BINARY:
            return cls(_rounded(number.scaleb(int(suffix[1:]), _EXACT)), "DecimalExponent")
        value = _rounded(_EXACT.multiply(number, 1024 ** _BINARY.index(suffix)))
        value = max(-_LARGEST_BINARY, min(value, _LARGEST_BINARY))
        return cls(value, "DecimalSI" if 0 < abs(value) < 1 else "BinarySI")

    def __str__(self) -> str:
        value = _rounded(self.value)
        if not value:
            return "0"
        if self.format == "BinarySI" and abs(value) >= 1024 and value == int(value):
            whole, power = int(value), 0
            while whole % 1024 == 0 and power < len(_BINARY) - 1:
                whole, power = whole // 1024, power + 1
            return f"{whole}{_BINARY[power]}"
        whole, exponent = int(value.scaleb(9, _EXACT)), -9
        while whole % 1000 == 0 and (self.format == "DecimalExponent" or exponent < 18):
            whole, exponent = whole // 1000, exponent + 3
        if self.format == "DecimalExponent" and exponent:
            return f"{whole}e{exponent}"
        return f"{whole}{_SUFFIXES[exponent]}"


def _rounded(value: Decimal) -> Decimal:
    rounded = value.quantize(_NANO, context=_EXACT)
    return value if rounded == value else rounded
