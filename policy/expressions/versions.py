"""Semantic versions, and ranges of them in the syntax of Go's blang/semver."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from ..errors import PolicyError
from ..values import ORDERINGS, order
from .signatures import STRING, Function

_NUMERIC = r"0|[1-9][0-9]{0,19}"
_WORDS = r"[0-9A-Za-z-]++(?:\.[0-9A-Za-z-]++)*+"
_VERSION = re.compile(rf"({_NUMERIC})\.({_NUMERIC})\.({_NUMERIC})(?:-({_WORDS}))?(?:\+{_WORDS})?")
_WILDCARD = re.compile(rf"({_NUMERIC})(?:\.({_NUMERIC})|\.x)?\.x")
_TERM = re.compile(r" *+([<>!=]*+) *+([^ ]++)")
_BAD_RANGE = "the range is malformed: write terms such as '>=1.2.0 <2.0.0 || 3.x'"


class Version(NamedTuple):
    """Ordered by precedence. Build metadata has no part in that, and is dropped."""

    major: int
    minor: int
    patch: int
    released: bool = True
    prerelease: tuple[tuple[bool, int, str], ...] = ()


def as_version(value: Any) -> Version | None:
    """None unless it has all three numbers, and no leading `v`."""
    found = _VERSION.fullmatch(value) if isinstance(value, str) else None
    if not found:
        return None
    words = found[4].split(".") if found[4] else []
    if any(word.isdigit() and not re.fullmatch(_NUMERIC, word) for word in words):
        return None
    ranks = tuple((False, int(word), "") if word.isdigit() else (True, 0, word) for word in words)
    return Version(int(found[1]), int(found[2]), int(found[3]), not words, ranks)


def _place(version: Version, operand: str) -> int:
    if wildcard := _WILDCARD.fullmatch(operand):
        major, minor = int(wildcard[1]), int(wildcard[2] or 0)
        beyond = Version(major, minor + 1, 0) if wildcard[2] else Version(major + 1, 0, 0)
        return (version >= beyond) - (version < Version(major, minor, 0))
    if (exact := as_version(operand)) is None:
        raise PolicyError(_BAD_RANGE)
    return order(version, exact)


def _terms(version: Version, alternative: str) -> Iterator[bool]:
    if not alternative:
        raise PolicyError(_BAD_RANGE)
    position = 0
    while position < len(alternative):
        term = _TERM.match(alternative, position)
        if not term or term[1] not in ORDERINGS:
            raise PolicyError(_BAD_RANGE)
        yield _place(version, term[2]) in ORDERINGS[term[1]]
        position = term.end()


def _in_range(text: str, versions: str) -> bool:
    version = as_version(text) or Version(0, 0, 0)
    # Every term is read, so that a bad range fails whatever the version is.
    outcomes = [list(_terms(version, part.strip(" "))) for part in versions.split("||")]
    return any(map(all, outcomes))


FUNCTIONS = {"semver_compare": Function(_in_range, STRING, STRING)}
