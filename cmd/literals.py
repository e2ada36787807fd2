"""The values of flags, as Go's programs spell them. Each parser raises ValueError."""

import math
import re

from ..machinery import is_dns_label

_TRUE = ("1", "t", "T", "true", "TRUE", "True")
_FALSE = ("0", "f", "F", "false", "FALSE", "False")

_DIGITS = r"[0-9](?:_?[0-9])*"
_HEX_DIGITS = r"[0-9a-f](?:_?[0-9a-f])*"
_HEX_FLOAT = re.compile(
    rf"[-+]?0x(?:_?{_HEX_DIGITS}(?:\.(?:{_HEX_DIGITS})?)?|\.{_HEX_DIGITS})p[-+]?{_DIGITS}",
    re.IGNORECASE,
)
_OLD_OCTAL = re.compile(r"[-+]?0[0-9_]+")
# Python's own parsers also take spaces and the digits of other scripts.
_PLAIN = re.compile(r"[-+.\w]+", re.ASCII)


def parse_bool(text: str) -> bool:
    if text not in _TRUE + _FALSE:
        raise ValueError("write true or false")
    return text in _TRUE


def parse_int(text: str) -> int:
    try:
        value = int(_plain(text), 8 if _OLD_OCTAL.fullmatch(text) else 0)
    except ValueError:
        hint = " (a leading 0 means octal)" if _OLD_OCTAL.fullmatch(text) else ""
        raise ValueError(f"write a whole number{hint}") from None
    if not -(2**63) <= value < 2**63:
        raise ValueError("out of the range of a 64-bit integer")
    return value


def parse_float(text: str) -> float:
    try:
        if _HEX_FLOAT.fullmatch(_plain(text)):
            value = float.fromhex(text.replace("_", ""))
        elif text[1:].lower() == "nan":  # Go gives it no sign
            raise ValueError
        else:
            value = float(text)
    except OverflowError:
        value = math.inf
    except ValueError:
        raise ValueError("write a number") from None
    if math.isinf(value) and "inf" not in text.lower():
        raise ValueError("out of the range of a 64-bit float")
    return value


def _plain(text: str) -> str:
    if not _PLAIN.fullmatch(text):
        raise ValueError
    return text


def parse_namespace(text: str) -> str:
    """A namespace's name, or nothing."""
    if text and not is_dns_label(text):
        raise ValueError("a namespace has up to 63 lower-case letters, digits and inner dashes")
    return text


def parse_list(text: str) -> tuple[str, ...]:
    """The items between commas, trimmed, without the empty ones and the repeats."""
    return tuple(dict.fromkeys(filter(None, map(str.strip, text.split(",")))))


def join_address(host: str, port: int) -> str:
    return f"[{host.strip('[]')}]:{port}" if ":" in host else f"{host}:{port}"
