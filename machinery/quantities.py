"""Amounts such as `500m` and `1.5Gi`. Mirrors apimachinery's api/resource."""

import re
from decimal import ROUND_UP, Context, Decimal
from functools import total_ordering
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


@total_ordering
class Quantity:  # no dataclass, which the JSON encoder would write as a map of its fields
    """An exact amount. It compares by `value`, and `str` gives the API server's canonical form.

    In an object that is written to the server, it stands for that text.
    """

    __slots__ = ("_format", "_value")

    def __init__(self, value: Decimal | int, *, format: Format = "DecimalSI") -> None:
        self._value, self._format = Decimal(value), format

    @property
    def value(self) -> Decimal:
        """In the base unit, such as cores or bytes."""
        return self._value

    @property
    def format(self) -> Format:
        """Whether it is written as `1k`, `1Ki` or `1e3`."""
        return self._format

    @classmethod
    def parse(cls, text: str | float) -> "Quantity":
        """Read a quantity, rounding up to the next `1n` as the server does. Raises ValueError.

        It takes a number too, since a custom resource keeps `cpu: 2` as one.
        """
        text = str(text)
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
            return cls(_rounded(number.scaleb(int(suffix[1:]), _EXACT)), format="DecimalExponent")
        value = _rounded(_EXACT.multiply(number, 1024 ** _BINARY.index(suffix)))
        value = max(-_LARGEST_BINARY, min(value, _LARGEST_BINARY))
        return cls(value, format="DecimalSI" if 0 < abs(value) < 1 else "BinarySI")

    def __eq__(self, other: object) -> bool:
        return self._value == other._value if isinstance(other, Quantity) else NotImplemented

    def __lt__(self, other: "Quantity") -> bool:
        return self._value < other._value if isinstance(other, Quantity) else NotImplemented

    def __hash__(self) -> int:
        return hash(self._value)

    def __repr__(self) -> str:
        return f"Quantity.parse({str(self)!r})"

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
