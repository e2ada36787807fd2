"""YAML, read as Kubernetes reads it.

What comes out is plain JSON data that shares no part with itself: keys are strings, timestamps
stay strings, whole numbers are ints. It is built from the parser's events, so that depth and
aliases are refused before they cost anything.
"""

import base64
import math
import re
from collections.abc import Iterator
from typing import Any

import yaml

from .errors import LimitExceeded, PolicyError, moved
from .json_data import TOO_DEEP, Allowance, check_depth, clone, tidy_number
from .limits import MAX_ALIAS_SIZE, MAX_DOCUMENT_DEPTH
from .values import DECIMAL, as_text

_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_TAG = "tag:yaml.org,2002:"
_WORDS: dict[str, bool | None] = {
    spelling: value
    for value, words in ((True, "y yes on true"), (False, "n no off false"), (None, "null ~ "))
    for word in words.split(" ")
    for spelling in (word, word.title(), word.upper())
}
_INTEGER = re.compile(r"[-+]?(?:0[xX][0-9a-fA-F]+|0[oO][0-7]+|0[bB][01]+|(0[0-7]*)|[1-9][0-9]*)")
_NOT_FINITE = re.compile(r"[-+]?\.(?:inf|Inf|INF)|\.(?:nan|NaN|NAN)")
_TAGGED_TYPES = {"int": (int,), "float": (int, float), "bool": (bool,), "null": (type(None),)}


def parse_yaml(text: str) -> Any:
    """The value of the first document, or None if there is none."""
    return next((document for _, document in yaml_documents(text)), None)


def needs_quotes(text: str) -> bool:
    """Whether without them it would be read as a null, a boolean or a number."""
    return bool(_NOT_FINITE.fullmatch(text)) or not isinstance(_plain(text), str)


def yaml_documents(text: str) -> Iterator[tuple[int, Any]]:
    """The line at which each begins, and its value."""
    try:
        yield from _Builder(yaml.parse(text, Loader=_LOADER)).documents()
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        reason = " ".join(filter(None, (error.problem, error.context)))
        raise PolicyError(f"line {line}: not valid YAML: {reason}") from None
    except (yaml.YAMLError, UnicodeError):
        bad = yaml.reader.Reader.NON_PRINTABLE.search(text)
        line = text.count("\n", 0, bad.start() if bad else 0) + 1
        raise PolicyError(f"line {line}: not valid YAML: it has a control character") from None


class _Builder:
    """Turns the events of one YAML stream into values."""

    def __init__(self, events: Iterator[Any]) -> None:
        self._events = events
        self._anchors: dict[str, Any] = {}
        self._aliased = Allowance(
            MAX_ALIAS_SIZE, f"aliases expand to more than {MAX_ALIAS_SIZE} bytes"
        )
        self._line = 1

    def documents(self) -> Iterator[tuple[int, Any]]:
        for event in self._events:
            if isinstance(event, yaml.NodeEvent):
                self._anchors.clear()
                try:
                    document = self._value(event, 0)
                except PolicyError as error:
                    raise moved(error, f"line {self._line}") from None
                yield (event.start_mark.line + 1 if event.start_mark else 1), document

    def _value(self, event: Any, depth: int) -> Any:
        self._line = event.start_mark.line + 1
        if isinstance(event, yaml.AliasEvent):
            return self._alias(str(event.anchor), depth)
        self._anchors.pop(event.anchor, None)
        if isinstance(event, yaml.ScalarEvent):
            value = _scalar(event)
        elif depth >= MAX_DOCUMENT_DEPTH:
            raise LimitExceeded(TOO_DEEP)
        elif isinstance(event, yaml.SequenceStartEvent):
            value = [self._value(item, depth + 1) for item in self._children()]
        else:
            value = self._mapping(depth + 1)
        if event.anchor:
            self._anchors[event.anchor] = value
        return value

    def _children(self) -> Iterator[Any]:
        while not isinstance(event := next(self._events), yaml.CollectionEndEvent):
            yield event

    def _alias(self, name: str, depth: int) -> Any:
        if name not in self._anchors:
            raise PolicyError(
                "an alias names no anchor that ends before it: quote a value that begins with '*'"
            )
        value = self._anchors[name]
        self._aliased.add(value)
        check_depth(value, depth)
        return clone(value)

    def _mapping(self, depth: int) -> dict[str, Any]:
        mapping: dict[str, Any] = {}
        for event in self._children():
            key = self._value(event, depth)
            if key is None or isinstance(key, dict | list):
                raise PolicyError(
                    "a key must be a string, number or boolean: quote a value that begins with '{{'"
                )
            value = self._value(next(self._events), depth)
            if key == "<<" and isinstance(event, yaml.ScalarEvent) and not event.style:
                mapping |= _merged(value)
            else:
                mapping[as_text(key)] = value
        return mapping


def _merged(value: Any) -> dict[str, Any]:
    merged: dict[str, Any] = {}
    for part in reversed(value) if isinstance(value, list) else [value]:
        if not isinstance(part, dict):
            raise PolicyError("'<<' takes a map or a list of maps")
        merged |= part
    return merged


def _scalar(event: yaml.ScalarEvent) -> Any:
    if event.tag is None:
        return event.value if event.style else _plain(event.value)
    tag = event.tag.removeprefix(_TAG)
    if tag == "binary":
        try:
            return base64.b64decode("".join(event.value.split()), validate=True).decode(
                errors="replace"
            )
        except ValueError:
            raise PolicyError("a !!binary value is not base64") from None
    if tag not in _TAGGED_TYPES:
        return event.value
    value = _plain(event.value)
    if type(value) not in _TAGGED_TYPES[tag]:
        raise PolicyError(f"a value is not the !!{tag} that its tag says")
    return value


def _plain(text: str) -> Any:
    if text in _WORDS:
        return _WORDS[text]
    if text[0] not in "+-.0123456789":
        return text
    if _NOT_FINITE.fullmatch(text):
        raise PolicyError(f"JSON has no number {text}: quote it")
    if text[0] == "." and re.search(r"(?<![0-9])_|_(?![0-9])", text):
        return text
    digits = text.replace("_", "")
    if len(digits) < 100 and (found := _INTEGER.fullmatch(digits)):
        whole = int(digits, 8 if found[1] else 0)
        if -(2**63) <= whole < 2**64:
            return whole
    if DECIMAL.fullmatch(digits) and math.isfinite(number := float(digits)):
        return tidy_number(number)
    return text
