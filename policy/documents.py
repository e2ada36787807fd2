"""YAML and JSON, read as Kubernetes reads them and written as Go writes them.

What comes out is plain JSON data that shares no part with itself: keys are strings, timestamps
stay strings, whole numbers are ints. It is built from the parser's events, so that depth and
aliases are refused before they cost anything.
"""

import base64
import codecs
import json
import math
import re
from collections.abc import Iterator
from decimal import Decimal
from typing import Any

import msgspec
import yaml

from .errors import LimitExceeded, PolicyError
from .limits import MAX_ALIAS_SIZE, MAX_DOCUMENT_DEPTH

_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_TAG = "tag:yaml.org,2002:"
_WORDS: dict[str, bool | None] = {
    spelling: value
    for value, words in ((True, "y yes on true"), (False, "n no off false"), (None, "null ~ "))
    for word in words.split(" ")
    for spelling in (word, word.title(), word.upper())
}
_INTEGER = re.compile(r"[-+]?(?:0[xX][0-9a-fA-F]+|0[oO][0-7]+|0[bB][01]+|(0[0-7]*)|[1-9][0-9]*)")
_FLOAT = re.compile(r"[-+]?(?:\.[0-9]++|[0-9]++(?:\.[0-9]*+)?)(?:[eE][-+]?[0-9]++)?")
_NOT_FINITE = re.compile(r"[-+]?\.(?:inf|Inf|INF)|\.(?:nan|NaN|NAN)")
_TAGGED_TYPES = {"int": (int,), "float": (int, float), "bool": (bool,), "null": (type(None),)}
_GO_ESCAPES = {ord(character): f"\\u{ord(character):04x}" for character in "<>&\u2028\u2029"}
_VALUE_SIZE = 16  # what any value counts for, beside its text
_TOO_DEEP = f"maps and lists are nested more than {MAX_DOCUMENT_DEPTH} deep"


def load_documents(data: bytes | str, *, source: str) -> list[dict[str, Any]]:
    """The objects in a file, with `List`s flattened and empty documents left out."""
    try:
        text = (data if isinstance(data, str) else _decode(data)).removeprefix("\ufeff")
        documents = _json_documents(text) or _yaml_documents(text)
        return [obj for line, document in documents for obj in _objects(document, line)]
    except PolicyError as error:
        raise type(error)(f"{source}: {error}") from None


def parse_yaml(text: str) -> Any:
    """The value of the first document, or None if there is none."""
    return next((document for _, document in _yaml_documents(text)), None)


def parse_json(text: str) -> Any:
    """One JSON value, with none of Python's extensions such as NaN."""
    try:
        return _checked(msgspec.json.decode(text), 0)
    except RecursionError:
        raise LimitExceeded(_TOO_DEEP) from None
    except (msgspec.DecodeError, UnicodeError) as error:
        reason = error if isinstance(error, msgspec.DecodeError) else "it is not UTF-8"
        raise PolicyError(f"not valid JSON: {reason}") from None


def compact_json(value: Any) -> str:
    """JSON as Go prints it: keys sorted, no spaces, `<`, `>` and `&` escaped."""
    try:
        return _json(value).translate(_GO_ESCAPES)
    except RecursionError:
        raise LimitExceeded(_TOO_DEEP) from None


def tidy_number(number: float) -> float:
    """A whole number as an int, so that it prints without a fraction wherever it goes."""
    if isinstance(number, float) and number.is_integer() and abs(number) < 2**63:
        return int(number)
    return number


def size_of(value: Any, limit: int) -> int:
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
        raise LimitExceeded(_TOO_DEEP)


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
        raise LimitExceeded(_TOO_DEEP)
    if isinstance(value, list):
        return [_checked(item, depth + 1) for item in value]
    return {key: _checked(item, depth + 1) for key, item in value.items()}


def _decode(data: bytes) -> str:
    encoding = json.detect_encoding(data)  # by the BOM, or by where the zero bytes are
    try:
        return codecs.decode(data, encoding)
    except UnicodeDecodeError as error:
        line = data[: error.start].decode(encoding, "replace").count("\n") + 1
        name = encoding.removesuffix("-sig").upper()
        raise PolicyError(f"line {line}: not valid {name}: save the file as UTF-8") from None


def _json_documents(text: str) -> list[tuple[int, Any]]:
    """Objects one after another, as jq prints them. Empty if the text is anything else."""
    documents, line, position = [], 1, 0
    opening = re.compile(r"\s*+(?=\{)")
    while found := opening.match(text, position):
        line += found[0].count("\n")
        try:
            _, position = json.JSONDecoder().raw_decode(text, found.end())
            documents.append((line, parse_json(text[found.end() : position])))
        except (RecursionError, LimitExceeded):
            raise LimitExceeded(f"line {line}: {_TOO_DEEP}") from None
        except (ValueError, PolicyError):
            return []  # the YAML parser may take it, and otherwise names the line
        line += text.count("\n", found.end(), position)
    return [] if text[position:].strip() else documents


def _objects(document: Any, line: int) -> Iterator[dict[str, Any]]:
    if document is None:
        return
    if not isinstance(document, dict):
        found = "a list" if isinstance(document, list) else "a single value"
        raise PolicyError(f"line {line}: expected an object, with apiVersion and kind, not {found}")
    kind, items = document.get("kind"), document.get("items")
    if kind != "List" and not (str(kind).endswith("List") and isinstance(items, list)):
        yield document
        return
    if not isinstance(items, list | None):
        raise PolicyError(f"line {line}: the items of a List must be a list")
    # The API server leaves the type out of the items of a PodList.
    implied = {"apiVersion": document.get("apiVersion"), "kind": str(kind).removesuffix("List")}
    for item in items or ():
        untyped = kind != "List" and isinstance(item, dict) and "kind" not in item
        yield from _objects(implied | item if untyped else item, line)


def _yaml_documents(text: str) -> Iterator[tuple[int, Any]]:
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
        self._room = MAX_ALIAS_SIZE
        self._line = 1

    def documents(self) -> Iterator[tuple[int, Any]]:
        for event in self._events:
            if isinstance(event, yaml.NodeEvent):
                self._anchors.clear()
                try:
                    document = self._value(event, 0)
                except PolicyError as error:
                    raise type(error)(f"line {self._line}: {error}") from None
                yield (event.start_mark.line + 1 if event.start_mark else 1), document

    def _value(self, event: Any, depth: int) -> Any:
        self._line = event.start_mark.line + 1
        if isinstance(event, yaml.AliasEvent):
            return self._alias(str(event.anchor), depth)
        self._anchors.pop(event.anchor, None)
        if isinstance(event, yaml.ScalarEvent):
            value = _scalar(event)
        elif depth >= MAX_DOCUMENT_DEPTH:
            raise LimitExceeded(_TOO_DEEP)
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
        self._room -= size_of(value, self._room)
        if self._room < 0:
            raise LimitExceeded(f"aliases expand to more than {MAX_ALIAS_SIZE} bytes")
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
                mapping[key if isinstance(key, str) else _json(key)] = value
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
    if _FLOAT.fullmatch(digits) and math.isfinite(number := float(digits)):
        return tidy_number(number)
    return text
