"""Functions that encode, decode and hash."""

import base64
import hashlib
import re
from functools import partial

from ..errors import PolicyError
from ..json_data import parse_json
from ..values import as_bytes, check_length
from ..yaml_reader import parse_yaml
from .signatures import STRING, Function

_BASE64 = re.compile(r"[A-Za-z0-9+/]*+={0,2}")


def _encode(text: str) -> str:
    data = as_bytes(text)
    check_length(len(data) * 4 // 3)
    return base64.b64encode(data).decode()


def _decode(text: str) -> str:
    text = text.replace("\r", "").replace("\n", "")
    if len(text) % 4 or not _BASE64.fullmatch(text):
        raise PolicyError("the string is not padded base64 in the standard alphabet")
    # A Go string holds any bytes, so binary data can be hashed or encoded again.
    return base64.b64decode(text).decode(errors="surrogateescape")


def _digest(algorithm: str, text: str) -> str:
    return hashlib.new(algorithm, as_bytes(text), usedforsecurity=False).hexdigest()


FUNCTIONS = {
    "base64_decode": Function(_decode, STRING),
    "base64_encode": Function(_encode, STRING),
    "md5": Function(partial(_digest, "md5"), STRING),
    "parse_json": Function(parse_json, STRING),
    "parse_yaml": Function(parse_yaml, STRING),
    "sha1": Function(partial(_digest, "sha1"), STRING),
    "sha256": Function(partial(_digest, "sha256"), STRING),
}
