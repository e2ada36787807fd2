"""Label selectors, in the API server's grammar. Mirrors apimachinery's labels.

Parsing here means that a bad selector fails where it is written, not in a watch loop.
"""

import re
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Any, NamedTuple, TypeAlias

from .errors import KubeloopError
from .names import is_dns_subdomain


class SelectorError(KubeloopError, ValueError):
    """A selector is malformed."""


_NAME = re.compile(r"[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?")
_NAME_RULE = "up to 63 letters, digits, '-', '_' or '.', starting and ending with a letter or digit"
_WORD = r"[^\s,()=!<>]"
_TERM = re.compile(
    rf"""\s*(?:
        !\s*(?P<absent>{_WORD}+)
      | (?P<key>{_WORD}+)(?:
            \s*(?P<sign>==|=|!=|<|>)\s*(?P<value>{_WORD}*)
          | \s+(?P<word>in|notin)\s*\((?P<values>[^()]*)\)
        )?
    )\s*(?P<end>,|\Z)""",
    re.VERBOSE,
)
_OPERATORS = {"In": "in", "NotIn": "notin", "Exists": "exists", "DoesNotExist": "!"}
_SIGNS = {"=": "in", "==": "in", "!=": "notin", "<": "<", ">": ">"}


def _int64(text: str) -> int | None:
    if re.fullmatch(r"[-+]?[0-9]{1,63}", text) and -(2**63) <= int(text) < 2**63:
        return int(text)
    return None


class _Requirement(NamedTuple):
    key: str
    operator: str
    values: tuple[str, ...]

    def holds(self, value: str | None) -> bool:
        if self.operator == "in":
            return value in self.values
        if self.operator == "notin":
            return value not in self.values
        if value is None or self.operator in ("exists", "!"):
            return (value is None) == (self.operator == "!")
        number, bound = _int64(value), int(self.values[0])
        return number is not None and (number > bound if self.operator == ">" else number < bound)

    def __str__(self) -> str:
        key, operator, values = self
        if not values:
            return f"!{key}" if operator == "!" else key
        if len(values) > 1:
            return f"{key} {operator} ({','.join(values)})"
        return key + {"in": "=", "notin": "!="}.get(operator, operator) + values[0]


def _requirement(key: object, operator: str, values: Iterable[object] = ()) -> _Requirement:
    prefix, slash, name = key.rpartition("/") if isinstance(key, str) else ("", "", "")
    if not _NAME.fullmatch(name) or (slash and not is_dns_subdomain(prefix)):
        raise SelectorError(
            f"{key!r} is not a label key: use an optional DNS name and '/', then {_NAME_RULE}"
        )
    checked = set()
    for value in values:
        if not isinstance(value, str) or (value and not _NAME.fullmatch(value)):
            raise SelectorError(f"{value!r} is not a label value: use a string of {_NAME_RULE}")
        if operator in ("<", ">") and _int64(value) is None:
            raise SelectorError(f"{key}{operator} needs a whole number, not {value!r}")
        checked.add(value)
    return _Requirement(str(key), operator, tuple(sorted(checked)))


@lru_cache(maxsize=512)
def _parse_labels(text: str) -> tuple[_Requirement, ...]:
    found: list[_Requirement] = []
    position, more = 0, bool(text.strip())
    while more:
        term = _TERM.match(text, position)
        if term is None:
            raise SelectorError(
                f"cannot read {text[position:].strip() or 'what follows the last comma'!r}: "
                "write terms like k=v, k!=v, k in (a,b), k notin (a,b), k or !k, joined by commas"
            )
        if term["absent"]:
            found.append(_requirement(term["absent"], "!"))
        elif term["sign"]:
            found.append(_requirement(term["key"], _SIGNS[term["sign"]], [term["value"]]))
        elif term["word"]:
            values = [value.strip() for value in term["values"].split(",")]
            found.append(_requirement(term["key"], term["word"], values))
        else:
            found.append(_requirement(term["key"], "exists"))
        position, more = term.end(), term["end"] == ","
    return tuple(found)


def _parse_structured(spec: Mapping[str, Any]) -> Iterable[_Requirement]:
    # Labels are strings, so a mapping or list under either name can only be the structured form.
    if all(isinstance(spec.get(f, ""), str) for f in ("matchLabels", "matchExpressions")):
        spec = {"matchLabels": spec}
    if unknown := sorted(spec.keys() - {"matchLabels", "matchExpressions"}):
        raise SelectorError(f"{unknown[0]!r} cannot stand beside matchLabels or matchExpressions")
    labels, expressions = spec.get("matchLabels") or {}, spec.get("matchExpressions") or []
    maps = [labels, *expressions] if isinstance(expressions, list | tuple) else [None]
    if not all(isinstance(entry, Mapping) for entry in maps):
        raise SelectorError("matchLabels must be a map, and matchExpressions a list of maps")
    for key, value in labels.items():
        yield _requirement(key, "in", [value])
    for expression in expressions:
        name, values = expression.get("operator"), expression.get("values") or []
        if not isinstance(name, str) or name not in _OPERATORS:
            raise SelectorError(f"operator {name!r} is not one of {', '.join(_OPERATORS)}")
        takes_values = name in ("In", "NotIn")
        if not isinstance(values, list | tuple) or bool(values) != takes_values:
            raise SelectorError(f"{name} takes {'a list of' if takes_values else 'no'} values")
        yield _requirement(expression.get("key"), _OPERATORS[name], values)


class LabelSelector:  # no dataclass, which the JSON encoder would write as a map of its fields
    """Requirements on labels, all of which must hold. `str()` gives the server's syntax."""

    __slots__ = ("_requirements",)

    def __init__(self, _requirements: tuple[_Requirement, ...] = (), /) -> None:
        self._requirements = _requirements

    @classmethod
    def parse(cls, selector: "Selector") -> "LabelSelector":
        """Read `"a=b,c in (d,e)"`, `{"a": "b"}` or `{"matchLabels": …, "matchExpressions": …}`.

        An empty selector matches everything. Raises SelectorError.
        """
        if isinstance(selector, LabelSelector):
            return selector
        try:
            if isinstance(selector, str):
                return cls(tuple(sorted(set(_parse_labels(selector)))))
            if isinstance(selector, Mapping):
                return cls(tuple(sorted(set(_parse_structured(selector)))))
            raise SelectorError("give a string or a mapping")
        except SelectorError as error:
            raise SelectorError(f"bad label selector {selector!r}: {error}") from None

    def matches(self, labels: Mapping[str, str] | None) -> bool:
        """Whether an object with these labels is selected."""
        for requirement in self._requirements:
            if not requirement.holds(labels.get(requirement.key) if labels else None):
                return False
        return True

    def __eq__(self, other: object) -> bool:
        return isinstance(other, LabelSelector) and self._requirements == other._requirements

    def __hash__(self) -> int:
        return hash(self._requirements)

    def __str__(self) -> str:
        return ",".join(map(str, self._requirements))

    def __repr__(self) -> str:
        return f"LabelSelector.parse({str(self)!r})"


Selector: TypeAlias = str | Mapping[str, Any] | LabelSelector
"""Any of the forms that `LabelSelector.parse` reads."""
