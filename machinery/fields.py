"""Field selectors, in the API server's grammar. Mirrors apimachinery's fields."""

import re
from collections.abc import Mapping
from typing import Any, TypeAlias

from .selectors import SelectorError

_PATH = r"[^=!,\\]+"
_TERM = re.compile(rf"(?P<path>{_PATH})(?P<sign>!=|==|=)(?P<value>(?:[^\\,=]|\\[\\,=])*)")
# The only built-in selector names that are not the path of their field.
_ALIASES = {
    ("Event", "source"): "source.component",
    ("Job", "status.successful"): "status.succeeded",
}


class FieldSelector:
    """Requirements on fields, all of which must hold. `str()` gives the server's syntax.

    Which fields a kind can be selected by is for the server to say.
    """

    __slots__ = ("_terms",)

    def __init__(self, _terms: tuple[tuple[str, bool, str], ...] = (), /) -> None:
        self._terms = _terms

    @classmethod
    def parse(cls, selector: "Fields") -> "FieldSelector":
        """Read `"spec.nodeName=a,status.phase!=Failed"` or `{"spec.nodeName": "a"}`.

        An empty selector matches everything. Raises SelectorError.
        """
        if isinstance(selector, FieldSelector):
            return selector
        if isinstance(selector, Mapping):
            terms = {_equality(path, value) for path, value in selector.items()}
        elif isinstance(selector, str):
            texts = re.findall(r"(?:[^\\,]|\\.|\\$)+", selector)
            terms = {_term(text, selector) for text in texts}
        else:
            raise SelectorError(f"bad field selector {selector!r}: give a string or a mapping")
        return cls(tuple(sorted(terms)))

    @property
    def terms(self) -> tuple[tuple[str, bool, str], ...]:
        """For each requirement: the field's path, whether it must be equal, and the value."""
        return self._terms

    def matches(self, obj: Mapping[str, Any]) -> bool:
        """Whether this whole object is selected. An absent field equals `""`, `false` and `0`."""
        for path, equal, wanted in self._terms:
            value: Any = obj
            for step in _ALIASES.get((obj.get("kind", ""), path), path).split("."):
                value = value.get(step) if isinstance(value, Mapping) else None
            # JSON omits zero values, and the schema that would say which one is not at hand.
            spellings = ("", "false", "0") if value is None else (_spelt(value),)
            if (wanted in spellings) != equal:
                return False
        return True

    def __eq__(self, other: object) -> bool:
        return isinstance(other, FieldSelector) and self._terms == other._terms

    def __hash__(self) -> int:
        return hash(self._terms)

    def __str__(self) -> str:
        return ",".join(
            path + ("=" if equal else "!=") + re.sub(r"([\\,=])", r"\\\1", value)
            for path, equal, value in self._terms
        )

    def __repr__(self) -> str:
        return f"FieldSelector.parse({str(self)!r})"


Fields: TypeAlias = str | Mapping[str, str] | FieldSelector


def _term(text: str, selector: str) -> tuple[str, bool, str]:
    if (term := _TERM.fullmatch(text)) is None:
        raise SelectorError(
            f"bad field selector {selector!r}: cannot read {text!r}: write path=value or "
            "path!=value, joined by commas, with a backslash before any \\ , = in a value"
        )
    return term["path"], term["sign"] != "!=", re.sub(r"\\(.)", r"\1", term["value"])


def _equality(path: object, value: object) -> tuple[str, bool, str]:
    if not (isinstance(path, str) and re.fullmatch(_PATH, path)):
        raise SelectorError(f"bad field selector: {path!r} is not a path such as spec.nodeName")
    if not isinstance(value, str | int):
        raise SelectorError(f"bad field selector: the value of {path} is {value!r}, not a string")
    return path, True, _spelt(value)


def _spelt(value: object) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)
