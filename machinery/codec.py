"""JSON in and out, for everything that users may hand to the library."""

import re
from collections.abc import Mapping
from typing import Any

import msgspec

from .quantities import Quantity

# The API server accepts 10,000 levels of nesting, which is more than Python's stack allows.
MAX_DEPTH = 200
PRUNED = b'"kubeloop: nested too deeply"'

_STRING_OR_BRACKET = re.compile(rb'"[^"\\]*(?:\\.[^"\\]*)*"|[\[\]{}]')


def _plain(value: object) -> object:
    if (members := getattr(value, "_json_members", None)) is not None:
        return members()
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, Quantity):
        return str(value)
    if hasattr(value, "openapi_types") and hasattr(value, "to_json"):  # a `kubernetes` model
        return msgspec.Raw(value.to_json())
    raise TypeError(f"{type(value).__name__} cannot be written as JSON")


encode = msgspec.json.Encoder(enc_hook=_plain).encode
decode = msgspec.json.Decoder().decode


def deep_copy(value: object) -> Any:
    """Return `value` as plain JSON data that shares nothing with it."""
    return decode(encode(value))


def truncate(text: str, size: int) -> str:
    """Cut `text` to `size` bytes of UTF-8, which is how the server measures its limits."""
    return text.encode(errors="replace")[:size].decode(errors="ignore")


def prune(data: bytes) -> bytes:
    """Replace whatever is nested beyond MAX_DEPTH with PRUNED, without using the stack."""
    kept, depth, start = [], 0, 0
    for token in _STRING_OR_BRACKET.finditer(data):
        if token[0] in (b"{", b"["):
            depth += 1
            if depth == MAX_DEPTH + 1:
                kept += [data[start : token.start()], PRUNED]
        elif token[0] in (b"}", b"]"):
            depth -= 1
            if depth == MAX_DEPTH:
                start = token.end()
    return b"".join([*kept, data[start:]])
