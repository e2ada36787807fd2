"""Reads RE2's syntax into a tree, and refuses what RE2 refuses.

The tree leaves nothing to flags or to a matcher's own idea of `\\d`, `\\b` or `$`.
"""

import re
import sys
from dataclasses import dataclass, field

from ..errors import LimitExceeded, PolicyError
from ..limits import MAX_REGEX_DEPTH, MAX_REGEX_LENGTH

Ranges = tuple[tuple[int, int], ...]


@dataclass(frozen=True)
class Characters:
    """Any one character of a set. `properties` are spelled `\\p{Name}` or `\\P{Name}`."""

    ranges: Ranges = ()
    properties: tuple[str, ...] = ()
    negated: bool = False
    fold_case: bool = False


@dataclass(frozen=True)
class Boundary:
    """One of `A`, `z`, `b` and `B`, or `^` and `$` for the ends of a line."""

    name: str


@dataclass(frozen=True)
class Repeat:
    item: "Node"
    least: int
    most: int | None
    lazy: bool


@dataclass(frozen=True)
class Group:
    alternatives: list[list["Node"]]
    captures: bool = False


Node = Characters | Boundary | Repeat | Group


@dataclass
class Syntax:
    tree: Group
    names: list[str] = field(default_factory=list)  # of each capturing group, or ""


_MOST_REPEATS = 1000
# Each pair of characters is a range.
_POSIX = {
    "alnum": "09AZaz",
    "alpha": "AZaz",
    "ascii": "\0\x7f",
    "blank": "\t\t  ",
    "cntrl": "\0\x1f\x7f\x7f",
    "digit": "09",
    "graph": "!~",
    "lower": "az",
    "print": " ~",
    "punct": "!/:@[`{~",
    "space": "\t\r  ",
    "upper": "AZ",
    "word": "09AZ__az",
    "xdigit": "09AFaf",
}
_PERL = {"d": _POSIX["digit"], "s": "\t\n\f\r  ", "w": _POSIX["word"]}
_CONTROLS = dict(zip("afnrtv", "\a\f\n\r\t\v", strict=True))
_COUNT = "(?:0|[1-9][0-9]{0,8})"
_REPEAT = rf"(?:([*+?])|\{{({_COUNT})(,({_COUNT})?)?\}})(\??)"


def parse(pattern: str) -> Syntax:
    if len(pattern) > MAX_REGEX_LENGTH:
        raise LimitExceeded(f"the regular expression is longer than {MAX_REGEX_LENGTH} characters")
    return _Parser(pattern).parse()


def _ranges(pairs: str, negated: bool = False) -> Ranges:
    points = [ord(character) for character in pairs]
    if negated:
        gaps = [point + (1 if index % 2 else -1) for index, point in enumerate(points)]
        points = [0, *gaps, sys.maxunicode]
    return tuple(pair for pair in zip(points[::2], points[1::2], strict=True) if pair[0] <= pair[1])


def _repeats(node: Node) -> int:
    """The largest product of counted repeats inside each other."""
    if isinstance(node, Repeat):
        return max(1, node.most or node.least) * _repeats(node.item)
    if isinstance(node, Group):
        return max((_repeats(item) for items in node.alternatives for item in items), default=1)
    return 1


class _Parser:
    def __init__(self, pattern: str) -> None:
        self._pattern, self._position = pattern, 0
        self._flags: frozenset[str] = frozenset()
        self._names: list[str] = []

    def parse(self) -> Syntax:
        tree = Group(self._alternatives(0))
        if self._position < len(self._pattern):
            raise self._error("a ')' closes nothing")
        return Syntax(tree, self._names)

    def _error(self, reason: str) -> PolicyError:
        return PolicyError(f"bad regular expression near character {self._position}: {reason}")

    def _peek(self, token: str) -> re.Match[str] | None:
        return re.compile(token, re.DOTALL).match(self._pattern, self._position)

    def _take(self, token: str) -> re.Match[str] | None:
        if found := self._peek(token):
            self._position = found.end()
        return found

    def _alternatives(self, depth: int) -> list[list[Node]]:
        if depth > MAX_REGEX_DEPTH:
            raise LimitExceeded(f"the regular expression nests more than {MAX_REGEX_DEPTH} groups")
        alternatives: list[list[Node]] = [[]]
        while not self._peek(r"\)|\Z"):
            items = alternatives[-1]
            if self._take(r"\|"):
                alternatives.append([])
            elif repeat := self._take(_REPEAT):
                if not items or self._peek(_REPEAT):
                    raise self._error("a repeat must follow a character or a group")
                items.append(self._repeat(items.pop(), repeat))
            elif quoted := self._take(r"\\Q(.*?)(?:\\E|\Z)"):
                items += [self._literal(ord(character)) for character in quoted[1]]
            elif self._take(r"\("):
                items += self._group(depth + 1)
            else:
                items.append(self._atom())
        return alternatives

    def _repeat(self, item: Node, found: re.Match[str]) -> Repeat:
        if found[1]:
            least, most = {"*": (0, None), "+": (1, None), "?": (0, 1)}[found[1]]
        else:
            least = int(found[2])
            most = int(found[4]) if found[4] else None if found[3] else least
        repeat = Repeat(item, least, most, bool(found[5]) != ("U" in self._flags))
        if (most is not None and most < least) or _repeats(repeat) > _MOST_REPEATS:
            raise self._error(f"counts must rise, and multiply to at most {_MOST_REPEATS}")
        return repeat

    def _group(self, depth: int) -> list[Node]:
        outer, captures = self._flags, True
        if named := self._take(r"\?P?<([A-Za-z0-9_]+)>"):
            self._names.append(named[1])
        elif flags := self._take(r"\?([imsU]*)(?:-([imsU]+))?([:)])"):
            self._flags = (outer | set(flags[1])) - set(flags[2] or "")
            if flags[3] == ")":
                return []
            captures = False
        elif self._peek(r"\?"):
            raise self._error("RE2 has no look-around, and no flags but i, m, s and U")
        else:
            self._names.append("")
        group = Group(self._alternatives(depth), captures)
        if not self._take(r"\)"):
            raise self._error("a '(' is never closed")
        self._flags = outer
        return [group]

    def _atom(self) -> Node:
        if found := self._take(r"[$^]"):
            return Boundary(found[0] if "m" in self._flags else {"^": "A", "$": "z"}[found[0]])
        if found := self._take(r"\\([AzbB])"):
            return Boundary(found[1])
        if self._take(r"\."):
            return Characters(_ranges("\n\n", negated=True) if "s" not in self._flags else _ALL)
        if found := self._take(r"\[(\^?)"):
            return self._set(negated=bool(found[1]))
        if found := self._take(r"\\([DSW])"):
            return Characters(_ranges(_PERL[found[1].lower()]), (), True, "i" in self._flags)
        if named := self._class():
            return Characters(named.ranges, named.properties, False, "i" in self._flags)
        return self._literal(self._character())

    def _literal(self, point: int) -> Characters:
        return Characters(((point, point),), fold_case="i" in self._flags)

    def _set(self, negated: bool) -> Characters:
        ranges: list[tuple[int, int]] = []
        properties: list[str] = []
        while not ((ranges or properties) and self._take(r"\]")):
            if posix := self._take(r"\[:(\^?)(.*?):\]"):
                if posix[2] not in _POSIX:
                    raise self._error("no class has that name")
                ranges += _ranges(_POSIX[posix[2]], negated=bool(posix[1]))
            elif named := self._class():
                ranges += named.ranges
                properties += named.properties
            else:
                low = self._character()
                high = self._character() if self._take(r"-(?!\])") else low
                if high < low:
                    raise self._error("a range runs backwards")
                ranges.append((low, high))
        return Characters(tuple(ranges), tuple(properties), negated, "i" in self._flags)

    def _class(self) -> Characters | None:
        if found := self._take(r"\\([dswDSW])"):
            return Characters(_ranges(_PERL[found[1].lower()], negated=found[1].isupper()))
        if found := self._take(r"\\([pP])(?:([A-Z])|\{(\^?)([A-Za-z_]+)\})"):
            letter = found[1].swapcase() if found[3] else found[1]
            return Characters(properties=(f"\\{letter}{{{found[2] or found[4]}}}",))
        return None

    def _character(self) -> int:
        if found := self._take(r"[^\\]"):
            return ord(found[0])
        if found := self._take(r"\\(0[0-7]{0,2}|[1-7][0-7]{1,2})"):
            return int(found[1], 8)
        if found := self._take(
            r"\\x(?:([0-9a-fA-F]{2})|\{0*((?:10|[0-9a-fA-F])?[0-9a-fA-F]{1,4})\})"
        ):
            return int(found[1] or found[2], 16)
        if found := self._take(r"\\([afnrtv\0-/:-@\[-`{-\x7f])"):
            return ord(_CONTROLS.get(found[1], found[1]))
        if self._peek(r"\\."):
            raise self._error("RE2 has no such escape, and no back-references")
        raise self._error("it ends too early")


_ALL = _ranges("", negated=True)
