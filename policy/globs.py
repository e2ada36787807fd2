"""Kyverno's globs: `*` is any run of characters, `?` is one, and nothing else is special.

The stretches between stars are found from left to right, each once, so nothing backtracks.
"""

import re

from .errors import LimitExceeded
from .limits import MAX_GLOB_STEPS


def has_wildcard(text: str) -> bool:
    return "*" in text or "?" in text


def matches(glob: str, text: str) -> bool:
    """Whether the glob covers the whole text. The empty glob matches only the empty text."""
    if "*" not in glob:
        return _fits(glob, text)
    first, *middle, last = glob.split("*")
    start, end = len(first), len(text) - len(last)
    if start > end or not _fits(first, text[:start]) or not _fits(last, text[end:]):
        return False
    for stretch in middle:
        found = _find(stretch, text, start, end)
        if found < 0:
            return False
        start = found + len(stretch)
    return True


def _fits(stretch: str, text: str) -> bool:
    if "?" not in stretch or len(stretch) != len(text):
        return stretch == text
    return all(wanted in ("?", found) for wanted, found in zip(stretch, text, strict=True))


def _find(stretch: str, text: str, start: int, end: int) -> int:
    if "?" not in stretch:
        return text.find(stretch, start, end)
    if len(stretch) > end - start:
        return -1
    if len(stretch) * (end - start) > MAX_GLOB_STEPS:
        raise LimitExceeded(
            f"a glob with '?' among {len(stretch)} characters between two stars is too costly "
            f"to find in a text of {len(text)}: shorten the glob"
        )
    pattern = re.compile(".".join(map(re.escape, stretch.split("?"))), re.DOTALL)
    found = pattern.search(text, start, end)
    return found.start() if found else -1
