"""Functions on text, which behave as Go's package strings does."""

import posixpath
from collections.abc import Callable
from typing import Any

from .. import globs
from ..errors import PolicyError
from ..values import as_number, as_text, check_length, order
from .signatures import ANY, ARRAY, NUMBER, STRING, Function


def _recase(text: str, change: Callable[[str], str]) -> str:
    """One character for one, whatever its neighbours: Go does not turn ß into SS."""
    if text.isascii():
        return change(text)
    return text.translate({ord(old): new for old in set(text) if len(new := change(old)) == 1})


def _upper(text: str) -> str:
    return _recase(text, str.upper)


def _lower(text: str) -> str:
    return _recase(text, str.lower)


def _replace(text: str, old: str, new: str, count: float = -1) -> str:
    found = text.count(old)
    times = found if int(count) < 0 else min(found, int(count))
    check_length(len(text) + times * (len(new) - len(old)))
    return text.replace(old, new, times)


def _split(text: str, separator: str) -> list[str]:
    check_length(8 * text.count(separator))  # a list takes that much for each item
    return text.split(separator) if separator else list(text)


def _join(separator: str, parts: list[Any]) -> str:
    if not all(isinstance(part, str) for part in parts):
        raise PolicyError("argument 2 must be an array of strings")
    check_length(sum(map(len, parts)) + len(separator) * (len(parts) - 1))
    return separator.join(parts)


def _to_boolean(text: str) -> bool:
    if text.lower() not in ("true", "false"):
        raise PolicyError("the string is neither 'true' nor 'false'")
    return text.lower() == "true"


def _clean_path(path: str) -> str:
    cleaned = posixpath.normpath(path) if path else ""
    return cleaned[1:] if cleaned.startswith("//") else cleaned


FUNCTIONS = {
    "compare": Function(order, STRING, STRING),
    "equal_fold": Function(lambda a, b: _lower(_upper(a)) == _lower(_upper(b)), STRING, STRING),
    "join": Function(_join, STRING, ARRAY),
    "path_canonicalize": Function(_clean_path, STRING),
    "pattern_match": Function(
        lambda glob, value: globs.matches(glob, as_text(value)), STRING, STRING + NUMBER
    ),
    "replace": Function(_replace, STRING, STRING, STRING, NUMBER),
    "replace_all": Function(_replace, STRING, STRING, STRING),
    "split": Function(_split, STRING, STRING),
    "to_boolean": Function(_to_boolean, STRING),
    "to_lower": Function(_lower, STRING),
    "to_number": Function(as_number, ANY),
    "to_string": Function(as_text, ANY),
    "to_upper": Function(_upper, STRING),
    "trim": Function(str.strip, STRING, STRING),
    "trim_prefix": Function(str.removeprefix, STRING, STRING),
    "truncate": Function(lambda text, length: text[: max(0, int(length))], STRING, NUMBER),
}
