"""Functions on regular expressions, which mean what they mean in Go.

The `regex` package does the matching. It backtracks, but under a timeout and without holding
the GIL. RE2's own binding has no wheel for free-threaded Python.
"""

import re
import secrets
import threading
import time
from collections.abc import Callable, Iterator
from typing import NamedTuple

import cachetools
import regex

from ..errors import LimitExceeded, PolicyError
from ..limits import MAX_REGEX_SECONDS, MAX_REGEX_SIZE, MAX_REGEX_STATE
from ..values import as_text, check_length
from . import re2
from .signatures import NUMBER, STRING, Function

_WORD = "[0-9A-Z_a-z]"
_BOUNDARIES = {
    "A": r"\A",
    "z": r"\Z",
    "^": r"(?<![^\n])",
    "$": r"(?![^\n])",
    "b": f"(?:(?<={_WORD})(?!{_WORD})|(?<!{_WORD})(?={_WORD}))",
    "B": f"(?:(?<={_WORD})(?={_WORD})|(?<!{_WORD})(?!{_WORD}))",
}
_REFERENCE = re.compile(r"\$(?:(\$)|(\w++)|\{(\w++)\})")
_PRINTABLE = "".join(map(chr, range(0x20, 0x7F)))
_EXTRA_REPEATS = 10  # the most that `*`, `+` and `{n,}` add in a random string


class _Compiled(NamedTuple):
    pattern: "regex.Pattern[str]"
    syntax: re2.Syntax
    size: int
    looping: int  # how much of that size is in groups that repeat without end


@cachetools.cached(
    cachetools.LRUCache(2 * MAX_REGEX_SIZE, getsizeof=lambda compiled: compiled.size + 50),
    lock=threading.Lock(),
)
def _compile(pattern: str) -> _Compiled:
    syntax = re2.parse(pattern)
    if (size := _size(syntax.tree)) > MAX_REGEX_SIZE:
        raise LimitExceeded(
            f"the regular expression has more than {MAX_REGEX_SIZE} parts once its repeats "
            "are written out"
        )
    try:
        compiled = regex.compile(_spell(syntax.tree), regex.VERSION0, cache_pattern=False)
    except regex.error:
        raise PolicyError("bad regular expression: no Unicode class has that name") from None
    return _Compiled(compiled, syntax, size, _looping(syntax.tree))


def _size(node: re2.Node) -> int:
    if isinstance(node, re2.Repeat):
        # The matcher stores each required copy and one more, so even `+` doubles its item.
        return 1 + (node.least + 1) * _size(node.item)
    if isinstance(node, re2.Group):
        return sum(1 + sum(map(_size, items)) for items in node.alternatives)
    if isinstance(node, re2.Characters):
        return 1 + (len(node.ranges) + len(node.properties)) // 4
    return 40 if node.name in "bB" else 4


def _looping(node: re2.Node) -> int:
    if isinstance(node, re2.Repeat):
        endless = node.most is None and not isinstance(node.item, re2.Characters)
        return _size(node.item) if endless else _looping(node.item)
    if isinstance(node, re2.Group):
        return sum(_looping(item) for items in node.alternatives for item in items)
    return 0


def _spell(node: re2.Node) -> str:
    """The same in the syntax of the `regex` package."""
    if isinstance(node, re2.Boundary):
        return _BOUNDARIES[node.name]
    if isinstance(node, re2.Repeat):
        most = "" if node.most is None else node.most
        return f"(?:{_spell(node.item)}){{{node.least},{most}}}{'?' if node.lazy else ''}"
    if isinstance(node, re2.Group):
        inner = "|".join("".join(map(_spell, items)) for items in node.alternatives)
        return f"({inner})" if node.captures else f"(?:{inner})"
    ranges = "".join(f"\\U{low:08x}-\\U{high:08x}" for low, high in node.ranges)
    members = f"[{'^' if node.negated else ''}{ranges}{''.join(node.properties)}]"
    return f"(?i:{members})" if node.fold_case else members


def _matches(compiled: _Compiled, text: str) -> Iterator["regex.Match[str]"]:
    """As in Go, an empty match right after another match does not count."""
    if compiled.looping * len(text) > MAX_REGEX_STATE:
        raise LimitExceeded(
            f"a text of {len(text)} characters is too long for a repeated group: "
            "repeat a set such as [ab]* in place of (a|b)*"
        )
    position, last_end = 0, -1
    deadline = time.thread_time() + MAX_REGEX_SECONDS
    while position <= len(text) and (found := _search(compiled, text, position, deadline)):
        if found.end() > last_end:
            yield found
        last_end = found.end()
        position = last_end + (found.start() == last_end)


def _search(
    compiled: _Compiled, text: str, position: int, deadline: float
) -> "regex.Match[str] | None":
    # The matcher's clock is the whole process's. If other threads ran it down, the next try gets
    # this thread's remaining time at the pace that was seen.
    pace = 1.0
    while (left := deadline - time.thread_time()) > 0:
        try:
            return compiled.pattern.search(text, position, concurrent=True, timeout=left * pace)
        except TimeoutError:
            used = left - (deadline - time.thread_time())
            pace *= left / max(used, left / 4)
        except MemoryError:
            break
    raise LimitExceeded(
        f"the regular expression ran for more than {MAX_REGEX_SECONDS:g}s: "
        "avoid repeats that can match the same text in several ways"
    )


def regex_matches(pattern: str, subject: str | float) -> bool:
    """Whether a pattern in Go's syntax matches anywhere in the subject. Raises PolicyError."""
    return next(_matches(_compile(pattern), as_text(subject)), None) is not None


def _substitute(
    compiled: _Compiled, text: str, replacement: Callable[["regex.Match[str]"], str]
) -> str:
    parts, position, length = [], 0, len(text)
    for found in _matches(compiled, text):
        parts += [text[position : found.start()], replacement(found)]
        position = found.end()
        length += len(parts[-1]) - (position - found.start())
        check_length(length)
    return "".join(parts) + text[position:]


def _replace_literal(pattern: str, subject: str | float, replacement: str | float) -> str:
    return _substitute(_compile(pattern), as_text(subject), lambda _: as_text(replacement))


def _replace(pattern: str, subject: str | float, template: str | float) -> str:
    compiled = _compile(pattern)
    groups = {str(number): [number] for number in range(len(compiled.syntax.names) + 1)}
    for number, name in enumerate(compiled.syntax.names, 1):
        groups.setdefault(name, []).append(number)

    def expand(found: "regex.Match[str]") -> str:
        length = 0

        def value(reference: re.Match[str]) -> str:
            nonlocal length
            captured = (found[number] for number in groups.get(reference[2] or reference[3], ()))
            text = reference[1] or next((text for text in captured if text is not None), "")
            length += len(text)
            check_length(length)
            return text

        return _REFERENCE.sub(value, as_text(template))

    return _substitute(compiled, as_text(subject), expand)


def _random(pattern: str) -> str:
    if not pattern:
        raise PolicyError("the regular expression is empty")
    parts: list[str] = []
    _generate(_compile(pattern).syntax.tree, parts, {})
    return "".join(parts)


def _generate(node: re2.Node, parts: list[str], alphabets: dict[re2.Characters, str]) -> None:
    """Policies make passwords this way, so the choices come from the system's generator."""
    if len(parts) > 10 * MAX_REGEX_SIZE:
        raise LimitExceeded("the regular expression has too many repeats inside each other")
    parts.append("")  # so that steps which yield nothing count too
    if isinstance(node, re2.Repeat):
        most = node.least + _EXTRA_REPEATS if node.most is None else node.most
        for _ in range(secrets.choice(range(node.least, most + 1))):
            _generate(node.item, parts, alphabets)
    elif isinstance(node, re2.Group):
        for item in secrets.choice(node.alternatives):
            _generate(item, parts, alphabets)
    elif isinstance(node, re2.Characters):
        if node not in alphabets:
            alphabets[node] = _alphabet(node)
        parts[-1] = secrets.choice(alphabets[node])


def _alphabet(node: re2.Characters) -> str:
    """The printable ASCII members of a set, or if it has none, some of its others."""
    members = regex.compile(_spell(node), regex.VERSION0, cache_pattern=False)
    if printable := members.findall(_PRINTABLE):
        return "".join(printable)
    spans = node.ranges if node.ranges and not node.negated else ((0, 0xD7FF),)
    points = (point for low, high in spans for point in range(low, min(high, low + 0x4FFF) + 1))
    if others := members.findall("".join(chr(p) for p in points if not 0xD800 <= p <= 0xDFFF)):
        return "".join(others)
    raise PolicyError("a set in the regular expression has no character to choose")


_SUBJECT = STRING + NUMBER
FUNCTIONS = {
    "random": Function(_random, STRING),
    "regex_match": Function(regex_matches, STRING, _SUBJECT),
    "regex_replace_all": Function(_replace, STRING, _SUBJECT, _SUBJECT),
    "regex_replace_all_literal": Function(_replace_literal, STRING, _SUBJECT, _SUBJECT),
}
