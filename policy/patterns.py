"""Patterns: what the conditions of a strategic merge patch ask of an object, and their anchors."""

import enum
import re
from typing import Any

from . import globs
from .values import ORDERINGS, as_duration, as_number, as_quantity, as_text, is_number, order


class Anchor(enum.Enum):
    """What stands before the parentheses round a key."""

    CONDITION = ""
    GLOBAL = "<"
    ADD = "+"
    IF_PRESENT = "="
    ABSENT = "X"
    EXISTS = "^"


class _Outcome(enum.Enum):
    MATCH = enum.auto()
    FAIL = enum.auto()
    SKIP = enum.auto()  # a condition is unmet, so a list passes over this element


_ANCHOR = re.compile(r"([+<=X^]?)\((.+)\)")
_BOUND = r"([-+]?[0-9]++(?:\.[0-9]++)?[A-Za-z]*+)"
_RANGE = re.compile(rf"{_BOUND}(!?)-{_BOUND}")
_TERM = re.compile(r"(>=|<=|[<>!]|)(.+)", re.DOTALL)


def split_anchor(key: str) -> tuple[Anchor | None, str]:
    """A key's anchor, if it has one, and the key without it."""
    found = _ANCHOR.fullmatch(key.strip())
    return (Anchor(found[1]), found[2]) if found else (None, key)


def strip_anchor(key: str) -> str:
    return split_anchor(key)[1]


def is_range(text: str) -> bool:
    """Whether it is an inclusive range such as `1-10` or `1Gi-2Gi`."""
    found = _RANGE.fullmatch(text)
    return found is not None and not found[2]


def matches(pattern: Any, value: Any) -> bool:
    return _match(pattern, value) is _Outcome.MATCH


def _outcome(matched: bool) -> _Outcome:
    return _Outcome.MATCH if matched else _Outcome.FAIL


def _match(pattern: Any, value: Any) -> _Outcome:
    if isinstance(pattern, dict):
        return _match_map(pattern, value) if isinstance(value, dict) else _Outcome.FAIL
    if isinstance(pattern, list):
        return _match_list(pattern, value) if pattern and isinstance(value, list) else _Outcome.FAIL
    items = value if isinstance(value, list) else [value]
    return _outcome(all(_match_scalar(pattern, item) for item in items))


def _match_map(pattern: dict[str, Any], value: dict[str, Any]) -> _Outcome:
    outcomes = {_match_field(*split_anchor(key), wanted, value) for key, wanted in pattern.items()}
    return _Outcome.SKIP if _Outcome.SKIP in outcomes else _outcome(_Outcome.FAIL not in outcomes)


def _match_field(anchor: Anchor | None, key: str, pattern: Any, parent: dict[str, Any]) -> _Outcome:
    value = parent.get(key)
    if anchor is None:
        return _outcome(value is not None) if pattern == "*" else _match(pattern, value)
    if key not in parent:
        return _Outcome.SKIP if anchor is Anchor.CONDITION else _Outcome.MATCH
    if anchor in (Anchor.CONDITION, Anchor.GLOBAL):
        return _Outcome.MATCH if matches(pattern, value) else _Outcome.SKIP
    if anchor is Anchor.EXISTS:
        return _outcome(
            isinstance(pattern, list)
            and isinstance(value, list)
            and all(any(matches(wanted, item) for item in value) for wanted in pattern)
        )
    return _Outcome.FAIL if anchor is Anchor.ABSENT else _match(pattern, value)


def _match_list(pattern: list[Any], value: list[Any]) -> _Outcome:
    if not isinstance(pattern[0], list):
        outcomes = {_match(pattern[0], item) for item in value}
    elif len(value) >= len(pattern):
        outcomes = set(map(_match, pattern, value))
    else:
        return _Outcome.FAIL
    return _Outcome.SKIP if outcomes == {_Outcome.SKIP} else _outcome(_Outcome.FAIL not in outcomes)


def _match_scalar(pattern: Any, value: Any) -> bool:
    if isinstance(value, dict | list):
        return False
    if pattern is None:
        return not value
    if isinstance(pattern, bool):
        return value is pattern
    if is_number(pattern):
        return pattern == as_number(value)
    return pattern == value or any(
        all(_match_term(term.strip(" "), value) for term in alternative.split("&"))
        for alternative in pattern.split("|")
    )


def _match_term(term: str, value: Any) -> bool:
    if found := _RANGE.fullmatch(term):
        low, outside, high = found.groups()
        if outside:
            return _compare(value, "<", low) or _compare(value, ">", high)
        return _compare(value, ">=", low) and _compare(value, "<=", high)
    found = _TERM.fullmatch(term)
    return _compare(value, found[1], found[2].strip()) if found else _compare(value, "", "")


def _compare(value: Any, sign: str, operand: str) -> bool:
    text = "0" if value is None else as_text(value)
    for read in (as_duration, as_quantity):
        if (right := read(operand)) is not None and (left := read(text)) is not None:
            return order(left, right) in ORDERINGS[sign]
    return value is not None and sign in ("", "!") and globs.matches(operand, text) == (not sign)
