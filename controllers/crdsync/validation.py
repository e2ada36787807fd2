"""Validates an object against a compiled schema, with jsonschema and by Kubernetes' rules.

It errs towards accepting: what it cannot check, such as a CEL rule or a pattern that takes too
long, is left to the server. No message quotes a value, so jsonschema's own are never used.
"""

import base64
import contextvars
import difflib
import re
import time
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import jsonschema
import msgspec
from jsonschema import Draft4Validator, Draft7Validator, ValidationError

from ...machinery import Quantity
from ...policy import PolicyError, regex_matches
from .fields import FieldError
from .openapi import Schema
from .shapes import member, types_of

_PATTERN_TIME = 1.0  # once an object's patterns have taken this long, the rest are skipped
_TIME = re.compile(r"\d{4}-\d\d-\d\d[Tt]\d\d:\d\d:\d\d([.,]\d+)?([Zz]|[-+]\d\d:\d\d)")

_NOUNS = {"object": "a map", "array": "a list", "integer": "an integer", "null": "null"}
_LIMITS = {
    "maxItems": "must have at most {} items",
    "maxLength": "must have at most {} characters",
    "maxProperties": "must have at most {} entries",
    "minItems": "must have at least {} items",
    "minLength": "must have at least {} characters",
    "minProperties": "must have at least {} entries",
    "anyOf": "must fit at least one of the schema's alternatives",
    "oneOf": "must fit exactly one of the schema's alternatives",
    "not": "has a form that the schema rules out",
}


class _Budget:
    """The time that is left for patterns, and whether any went unchecked."""

    def __init__(self) -> None:
        self.seconds = _PATTERN_TIME
        self.skipped = False


_budget: contextvars.ContextVar[_Budget] = contextvars.ContextVar("kubeloop.crdsync.budget")


class _Fault(ValidationError):
    """Raised by a keyword of ours, so its message is safe to show."""


def validate(obj: Mapping[str, Any], schema: Schema) -> list[FieldError]:
    budget = _Budget()
    token = _budget.set(budget)
    try:
        errors = list(_Validator(schema).iter_errors(_without_nulls(obj, schema)))
    except RecursionError:
        return [FieldError((), "unchecked", "the object is nested too deeply to be validated")]
    finally:
        _budget.reset(token)
    if budget.skipped:  # these two fail on a match, and a pattern that was skipped passed for one
        errors = [error for error in errors if error.validator not in ("not", "oneOf")]
    return list(dict.fromkeys(map(_explain, errors)))


def _without_nulls(value: Any, schema: Schema | None) -> Any:
    """The server drops a null from a map, unless the field is nullable."""
    if isinstance(value, Mapping):
        kept = {}
        for name, entry in value.items():
            shape = member(schema, name) if schema else None
            if entry is not None or not _drops_null(schema, shape):
                kept[name] = _without_nulls(entry, shape) if shape else entry
        return kept
    if isinstance(value, list | tuple):
        items = schema.get("items") if schema else None
        return [_without_nulls(item, items) for item in value]
    return value


def _drops_null(parent: Schema | None, shape: Schema | None) -> bool:
    if shape is None:
        return parent is not None and parent.get("additionalProperties") is False
    return bool(types := types_of(shape)) and "null" not in types


def _explain(error: ValidationError) -> FieldError:
    path, keyword = tuple(error.absolute_path), str(error.validator)
    schema: Any = error.schema
    if keyword == "type":
        wanted = " or ".join(_noun(name) for name in types_of(schema) if name != "null")
        return FieldError(path, "type", f"must be {wanted}, not {_noun(_type(error.instance))}")
    if keyword == "additionalProperties":
        return FieldError(path, "unknown", error.message)
    if keyword == "required":
        return FieldError(path, "required", error.message)
    if isinstance(error, _Fault):
        return FieldError(path, "value", error.message)
    if keyword in ("minimum", "maximum"):
        exclusive = schema.get(f"exclusive{keyword.title()}")
        relations = ("at least", "above") if keyword == "minimum" else ("at most", "below")
        return FieldError(path, "value", f"must be {relations[bool(exclusive)]} {schema[keyword]}")
    if keyword == "enum":
        allowed = ", ".join(_json(value) for value in schema["enum"] if value != "")
        return FieldError(path, "value", f"must be one of {_short(allowed or _json(''))}")
    return FieldError(path, "value", _LIMITS[keyword].format(schema[keyword]))


def _noun(name: str) -> str:
    return _NOUNS.get(name, f"a {name}")


def _type(value: object) -> str:
    names = ("null", "boolean", "integer", "number", "string", "array", "object")
    return next((name for name in names if _TYPES.is_type(value, name)), type(value).__name__)


def _json(value: object) -> str:
    return msgspec.json.encode(value).decode()


def _short(text: str) -> str:
    return text if len(text) <= 200 else f"{text[:200]}…"


def _additional(validator: Any, others: Any, value: Any, schema: Any) -> Iterator[ValidationError]:
    if not isinstance(value, dict):
        return
    known = schema.get("properties", {})
    for name in (name for name in value if name not in known):
        if others is not False:
            yield from validator.descend(value[name], others, path=name)
            continue
        alike = difflib.get_close_matches(str(name)[:100], known, n=1, cutoff=0.8)
        hint = f"; did you mean {_short(_json(alike[0]))}?" if alike else ""
        yield _Fault(f"unknown field{hint}", path=[name])


def _required(validator: Any, names: Any, value: Any, schema: Any) -> Iterator[ValidationError]:
    if isinstance(value, dict):
        yield from (_Fault("is required", path=[name]) for name in names if name not in value)


def _distinct(validator: Any, keys: Any, value: Any, schema: Any) -> Iterator[ValidationError]:
    seen: dict[bytes, int] = {}
    for index, item in enumerate(value if isinstance(value, list) else ()):
        identity = [item.get(key) for key in keys] if keys and isinstance(item, dict) else item
        first = seen.setdefault(msgspec.json.encode(identity, order="sorted"), index)
        if first != index:
            what = f"has the same {_short(_json(keys))} as" if keys else "repeats"
            yield _Fault(f"{what} item {first}", path=[index])


def _pattern(validator: Any, pattern: Any, value: Any, schema: Any) -> Iterator[ValidationError]:
    if isinstance(value, str) and not _may_match(str(pattern), value):
        yield _Fault(f"must match the pattern {_short(_json(pattern))}")


def _may_match(pattern: str, text: str) -> bool:
    """False only if it surely does not. Whoever wrote the CRD chose the pattern."""
    budget, began = _budget.get(), time.thread_time()
    try:
        if budget.seconds > 0:
            return regex_matches(pattern, text)
    except PolicyError:
        pass  # too large, or too slow
    finally:
        budget.seconds -= time.thread_time() - began
    budget.skipped = True
    return True


def _parses(parse: Callable[[str], object]) -> Callable[[Any], bool]:
    def check(value: Any) -> bool:
        try:
            return not isinstance(value, str) or parse(value) is not None
        except ValueError:
            return False

    return check


def _fits(bits: int) -> Callable[[Any], bool]:
    return lambda value: type(value) is not int or -(2 ** (bits - 1)) <= value < 2 ** (bits - 1)


_FORMATS = {
    "byte": (
        _parses(lambda text: base64.b64decode(re.sub("[\r\n]", "", text), validate=True)),
        "base64",
    ),
    "date-time": (_parses(_TIME.fullmatch), "a time such as 2006-01-02T15:04:05Z"),
    "int32": (_fits(32), "a 32-bit integer"),
    "int64": (_fits(64), "a 64-bit integer"),
    "quantity": (_parses(lambda text: Quantity.parse(text.strip())), "a quantity such as 1.5Gi"),
}


def _format(validator: Any, name: Any, value: Any, schema: Any) -> Iterator[ValidationError]:
    if name in _FORMATS and not _FORMATS[name][0](value):
        yield _Fault(f"must be {_FORMATS[name][1]}")


# JSON has one type of number, and the server takes 3.0 for an integer.
_TYPES = Draft4Validator.TYPE_CHECKER.redefine(
    "integer", lambda _, value: type(value) is int or (type(value) is float and value.is_integer())
)
_Validator = jsonschema.validators.extend(  # type: ignore[no-untyped-call]
    Draft4Validator,
    {
        "additionalProperties": _additional,
        "format": _format,
        "items": Draft7Validator.VALIDATORS["items"],  # Draft 4's wants a schema to be a dict
        "listKeys": _distinct,
        "pattern": _pattern,
        "required": _required,
    },
    type_checker=_TYPES,
)
