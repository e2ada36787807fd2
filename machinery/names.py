"""The API server's rules for names. Mirrors apimachinery's util/validation."""

import re

_WORD = r"[a-z0-9](?:[-a-z0-9]*[a-z0-9])?"
_LABEL = re.compile(_WORD)
_SUBDOMAIN = re.compile(rf"{_WORD}(?:\.{_WORD})*")


def is_dns_label(text: str) -> bool:
    """Whether it can name a namespace: up to 63 lower-case letters, digits and inner dashes."""
    return len(text) <= 63 and _LABEL.fullmatch(text) is not None


def is_dns_subdomain(text: str) -> bool:
    """Whether it can name most kinds of object: such words joined by dots, up to 253 in all."""
    return len(text) <= 253 and _SUBDOMAIN.fullmatch(text) is not None


def is_path_segment(text: str) -> bool:
    """Whether it can name an object of any kind at all. The client raises ValueError if not."""
    return text not in ("", ".", "..") and "/" not in text and "%" not in text
