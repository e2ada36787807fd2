"""Finds the `{{ variables }}` in a string, in time linear in its length.

A variable may hold single braces, one level deep, and further variables. Braces that pair up in
no such way are text.
"""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import lru_cache

from .errors import LimitExceeded
from .limits import MAX_VARIABLE_NESTING

_INNERMOST = re.compile(r"\{\{(?:[^{}]++|\{[^{}]*+\})*+\}\}")
_CACHED_LENGTH = 4096


@dataclass(frozen=True)
class Variable:
    parts: "tuple[Part, ...]"  # of the expression
    shallow: bool
    source: str  # as written, with its braces

    @property
    def expression(self) -> str | None:
        """None if it depends on a variable inside."""
        literals = [part for part in self.parts if isinstance(part, str)]
        return "".join(literals).strip() if len(literals) == len(self.parts) else None


Part = str | Variable


def parse(text: str) -> tuple[Part, ...]:
    """Literal text, with escapes undone, and the outermost variables. Raises LimitExceeded."""
    if "{{" not in text:
        return (text,) if text else ()
    return _parse_cached(text) if len(text) <= _CACHED_LENGTH else _parse(text)


def has_variables(text: str) -> bool:
    return any(isinstance(part, Variable) for part in parse(text))


def render(text: str, fill: Callable[[Variable], str]) -> str:
    return "".join(part if isinstance(part, str) else fill(part) for part in parse(text))


def variables(parts: tuple[Part, ...]) -> Iterator[Variable]:
    """At every depth, inner ones first."""
    for part in parts:
        if isinstance(part, Variable):
            yield from variables(part.parts)
            yield part


def _parse(text: str) -> tuple[Part, ...]:
    spans: list[tuple[int, int]] = []

    def blank(found: re.Match[str]) -> str:
        spans.append(found.span())
        return "_" * len(found[0])

    # Each pass blanks the innermost variables, and so uncovers those around them.
    skeleton = text
    for _ in range(MAX_VARIABLE_NESTING + 1):
        skeleton, count = _INNERMOST.subn(blank, skeleton)
        if not count:
            return _parts(text, 0, len(text), sorted(spans, reverse=True))
    raise LimitExceeded(f"variables are nested more than {MAX_VARIABLE_NESTING} deep")


_parse_cached = lru_cache(maxsize=4096)(_parse)


def _parts(text: str, start: int, end: int, spans: list[tuple[int, int]]) -> tuple[Part, ...]:
    """Takes the spans that lie before `end` off the back of `spans`."""
    parts: list[Part] = []
    while spans and spans[-1][0] < end:
        opening, closing = spans.pop()
        inner = _parts(text, opening + 2, closing - 2, spans)
        before = text[start:opening]
        if before.endswith("\\"):
            parts += [before[:-1] + "{{", *inner, "}}"]
        else:
            parts += [before, _variable(inner, text[opening:closing])]
        start = closing
    return tuple(part for part in (*parts, text[start:end]) if part)


def _variable(parts: tuple[Part, ...], source: str) -> Variable:
    if parts and isinstance(first := parts[0], str) and first.lstrip().startswith("-"):
        return Variable((first.lstrip()[1:], *parts[1:]), True, source)
    return Variable(parts, False, source)
