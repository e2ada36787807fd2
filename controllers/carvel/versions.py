"""Package versions and the constraints that choose among them, as Carvel orders and reads them.

- A version is strict semver 2.0. Unlike in the standard, build metadata counts, so that a
  repackaged release is an upgrade: `1.0.0-rc.1 < 1.0.0 < 1.0.0+a.2 < 1.0.0+a.10`.
  That is why no semver library is used.
- A constraint that selects something upstream selects the same here. Three that fail there, or can
  match nothing, mean what they say: `!=1.x`, `1.0.0 - 2.0.0`, and a version with an x in a word.

Both parsers raise ValueError in upstream's words, which reach users through statuses and the API.
"""

import functools
import json
import operator
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Self, TypeAlias

CONTROLLER_VERSION = "0.53.0"
"""The release of kapp-controller that this one behaves as. Packages constrain it and templates
read it, so it is upstream's number and not kubeloop's."""

_DIGITS = re.compile(r"[0-9]*")
_IDENTIFIER = re.compile(r"[0-9A-Za-z-]+")
_WILDCARD = re.compile(r"([0-9]+)(?:\.([0-9]+))?\.x")
_LARGEST = str(2**64 - 1)

_Rank: TypeAlias = tuple[tuple[bool, int, str], ...]


@functools.total_ordering
@dataclass(frozen=True, slots=True)
class Version:
    """`str` gives back the text that it was parsed from."""

    major: int
    minor: int
    patch: int
    prerelease: tuple[str, ...] = ()
    build: tuple[str, ...] = ()

    @classmethod
    def parse(cls, text: str) -> Self:
        if not text:
            raise ValueError("Version string empty")
        if text.count(".") < 2:
            raise ValueError("No Major.Minor.Patch elements found")
        major, minor, rest = text.split(".", 2)
        rest, plus, build = rest.partition("+")
        patch, dash, prerelease = rest.partition("-")
        return cls(
            _number(major, "major"),
            _number(minor, "minor"),
            _number(patch, "patch"),
            tuple(map(_prerelease_part, prerelease.split("."))) if dash else (),
            tuple(map(_build_part, build.split("."))) if plus else (),
        )

    def __str__(self) -> str:
        prerelease = f"-{'.'.join(self.prerelease)}" if self.prerelease else ""
        build = f"+{'.'.join(self.build)}" if self.build else ""
        return f"{self.major}.{self.minor}.{self.patch}{prerelease}{build}"

    def __lt__(self, other: "Version") -> bool:
        return self._order() < other._order()

    def _order(self) -> tuple[int, int, int, bool, _Rank, _Rank]:
        numbers = self.major, self.minor, self.patch
        return *numbers, not self.prerelease, _rank(self.prerelease), _rank(self.build)


def _rank(parts: tuple[str, ...]) -> _Rank:
    """Numbers sort by value and below words. A longer number is larger, so none is converted."""
    return tuple(
        (False, len(part.lstrip("0")), part.lstrip("0") + " " + part)
        if part.isdigit()
        else (True, 0, part)
        for part in parts
    )


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)


def _number(text: str, which: str) -> int:
    if not _DIGITS.fullmatch(text):
        raise ValueError(f"Invalid character(s) found in {which} number {_quoted(text)}")
    if len(text) > 1 and text.startswith("0"):
        raise ValueError(f"{which.title()} number must not contain leading zeroes {_quoted(text)}")
    return _unsigned(text)


def _unsigned(digits: str) -> int:
    if not digits or (len(digits), digits) > (len(_LARGEST), _LARGEST):
        fault = "value out of range" if digits else "invalid syntax"
        raise ValueError(f"strconv.ParseUint: parsing {_quoted(digits)}: {fault}")
    return int(digits)


def _prerelease_part(text: str) -> str:
    if not text:
        raise ValueError("Prerelease is empty")
    if not _IDENTIFIER.fullmatch(text):
        raise ValueError(f"Invalid character(s) found in prerelease {_quoted(text)}")
    if text.isdigit():
        if len(text) > 1 and text.startswith("0"):
            raise ValueError(
                f"Numeric PreRelease version must not contain leading zeroes {_quoted(text)}"
            )
        _unsigned(text)
    return text


def _build_part(text: str) -> str:
    if not text:
        raise ValueError("Build meta data is empty")
    if not _IDENTIFIER.fullmatch(text):
        raise ValueError(f"Invalid character(s) found in build meta data {_quoted(text)}")
    return text


_Test: TypeAlias = Callable[[Version], bool]

_COMPARISONS: dict[str, Callable[[Version, Version], bool]] = {
    "": operator.eq,
    "=": operator.eq,
    "==": operator.eq,
    "!": operator.ne,
    "!=": operator.ne,
    ">": operator.gt,
    ">=": operator.ge,
    "<": operator.lt,
    "<=": operator.le,
}


class Constraints:
    """Terms such as `>=1.2.0` or `1.x`, joined by spaces (and) and by ` || ` (or, the looser).

    Ask with `version in constraints`. An empty text admits every version.
    """

    def __init__(self, alternatives: list[list[_Test]]) -> None:
        self._alternatives = alternatives

    @classmethod
    def parse(cls, text: str) -> Self:
        text = " ".join(text.split())
        text = re.sub(r"(?<=[<>=!]) ", "", text)
        text = re.sub(r"(?<![^ ])([0-9][^ ]*) - (?=[0-9])", r">=\1 <=", text)
        terms = text.split()
        if terms[:1] == ["||"]:
            raise ValueError("First element in range is '||'")
        if terms[-1:] == ["||"]:
            raise ValueError("Last element in range is '||'")
        return cls([[_term(term) for term in part.split()] for part in text.split(" || ")])

    def __contains__(self, version: Version) -> bool:
        return any(all(test(version) for test in tests) for tests in self._alternatives)


def _term(term: str) -> _Test:
    digit = re.search("[0-9]", term)
    if digit is None:
        raise ValueError(f"Could not get version from string: {_quoted(term)}")
    sign, operand = term[: digit.start()], term[digit.start() :]
    prefix = f"Could not parse Range {_quoted(term)}: Could not parse"
    if sign not in _COMPARISONS:
        raise ValueError(f"{prefix} comparator {_quoted(sign)} in {_quoted(term)}")
    try:
        span = _span(operand)
        if span is not None:
            return _against_span(_COMPARISONS[sign], *span)
        bound = Version.parse(operand)
    except ValueError as error:
        message = f"{prefix} version {_quoted(operand)} in {_quoted(term)}: {error}"
        raise ValueError(message) from None
    return lambda version: _COMPARISONS[sign](version, bound)


def _span(operand: str) -> tuple[Version, Version] | None:
    """The first version that a wildcard covers and the first that it does not."""
    # Upstream reads 1.x.x as 1.0.x. Widening it would upgrade installs that move here.
    wildcard = _WILDCARD.fullmatch(re.sub(r"^([0-9]+)\.x\.x$", r"\1.0.x", operand))
    if wildcard is None:
        return None
    major = _number(wildcard[1], "major")
    if wildcard[2] is None:
        return Version(major, 0, 0), Version(major + 1, 0, 0)
    minor = _number(wildcard[2], "minor")
    return Version(major, minor, 0), Version(major, minor + 1, 0)


def _against_span(
    compare: Callable[[Version, Version], bool], first: Version, beyond: Version
) -> _Test:
    """Every version within the span counts as equal to it."""
    return lambda version: compare(first if first <= version < beyond else version, first)
