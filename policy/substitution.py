"""Replaces the references and variables in a fragment of a rule.

What a variable yields is searched for further variables only if it is the author's own text (see
`scope`). Foreign text inside a nested variable is a name or a literal there, and never syntax.
"""

import json
import re
from collections.abc import Iterator
from typing import Any

from ..machinery import Key
from .errors import LimitExceeded, PolicyError, located, moved
from .json_data import compact_json, tidy_number
from .limits import MAX_RESCANNED_VARIABLES, MAX_RESCANS, MAX_STRING_SIZE
from .paths import Path, spell
from .patterns import strip_anchor
from .references import References
from .scope import FOREIGN, Origins, Scope, Value
from .templates import Part, Variable, parse

_PATH = re.compile(r'(?:[\w.\-\[\]]++|"[^"\\]*+")*+')
_CLOSED = re.compile(r"""(?:[^'"`]++|(['"`])(?:\\.|(?!\1)[^\\])*+\1)*+""", re.DOTALL)
_NAME = re.compile(r"[\w./-]*")


def substitute(scope: Scope, fragment: Any, place: Path = ()) -> Any:
    """A copy of `fragment` that shares nothing with it or with the context."""
    return Substitution(scope).fragment(fragment, place)


class Substitution:
    """`subject` is the object whose values `{{ @ }}` stands for."""

    def __init__(self, scope: Scope, subject: Any = None) -> None:
        self.origins: Origins = frozenset()  # of all that has been put in so far
        self._scope = scope
        self._subject = subject
        self._output = 0
        self._rescanned = 0

    def fragment(self, fragment: Any, place: Path = ()) -> Any:
        return self._walk(fragment, (), 0, References(fragment, place))

    def text(self, text: str) -> str:
        """For a field that can only be a string."""
        return "".join(piece for piece, _ in self.pieces(text))

    def pieces(self, text: str) -> list[tuple[str, bool]]:
        """The same in pieces, and for each whether it is foreign."""
        found = list(self._pieces(parse(References(text).resolve(text, ())), (), 0))
        self.origins = self.origins.union(*(origins for _, origins in found))
        return [(piece, self._scope.is_foreign(origins)) for piece, origins in found]

    def expression(self, text: str) -> str:
        """For a field that holds JMESPath without braces around it."""
        expression, origins = self._expression(parse(text), (), 0)
        self.origins |= origins
        return expression

    def _walk(self, value: Any, path: Path, depth: int, references: References | None) -> Any:
        """`depth` counts the rescans that led here."""
        if isinstance(value, dict):
            return {
                self._key(name, (*path, name), depth, references): self._walk(
                    item, (*path, name), depth, references
                )
                for name, item in value.items()
            }
        if isinstance(value, list):
            return [self._walk(item, (*path, i), depth, references) for i, item in enumerate(value)]
        if not isinstance(value, str) or ("{{" not in value and "$(" not in value):
            return self._copy(value)
        with located("" if depth else spell(path)):
            parts = parse(references.resolve(value, path) if references else value)
            if len(parts) != 1 or not isinstance(variable := parts[0], Variable):
                text, origins = self._joined(parts, path, depth)
                self.origins |= origins
                return text
            found = self._evaluate(variable, path, depth)
            self.origins |= found.origins
            if isinstance(found.data, dict | list) and self._is_rescanned(variable, found):
                return self._walk(found.data, path, depth + 1, None)
            return self._copy(found.data)

    def _key(self, name: str, path: Path, depth: int, references: References | None) -> str:
        key = self._walk(name, path, depth, references)
        if not isinstance(key, str):
            raise PolicyError(f"{spell(path)}: a key must be a string: wrap it in to_string()")
        return key

    def _joined(self, parts: tuple[Part, ...], path: Path, depth: int) -> tuple[str, Origins]:
        pieces = list(self._pieces(parts, path, depth))
        origins = frozenset[Key]().union(*(more for _, more in pieces))
        return "".join(text for text, _ in pieces), origins

    def _pieces(
        self, parts: tuple[Part, ...], path: Path, depth: int, origins: Origins = frozenset()
    ) -> Iterator[tuple[str, Origins]]:
        for part in parts:
            if isinstance(part, str):
                self._charge(len(part))
                yield part, origins
                continue
            found = self._evaluate(part, path, depth)
            text = found.data if isinstance(found.data, str) else compact_json(found.data)
            inner = parse(text) if text and self._is_rescanned(part, found) else (text,)
            yield from self._pieces(inner, path, depth + 1, origins | found.origins)

    def _is_rescanned(self, variable: Variable, found: Value) -> bool:
        return not variable.shallow and not self._scope.is_foreign(found.origins)

    def _evaluate(self, variable: Variable, path: Path, depth: int) -> Value:
        self._rescanned += bool(depth)
        if depth > MAX_RESCANS or self._rescanned > MAX_RESCANNED_VARIABLES:
            raise LimitExceeded(
                f"variables yield further variables more than {MAX_RESCANS} levels deep or "
                f"{MAX_RESCANNED_VARIABLES} times in all: "
                "write {{- ... }} to keep a result as it is"
            )
        try:
            expression, origins = self._expression(variable.parts, path, depth)
            if expression == "@" and self._subject is not None:
                return Value(_present_value(self._subject, path), FOREIGN)
            found = self._scope.search(expression)
        except PolicyError as error:
            # A rescanned variable is quoted from data, which has no place in a message.
            raise moved(error, "" if depth else brief(variable.source)) from error.__cause__
        return Value(found.data, found.origins | origins)

    def _expression(self, parts: tuple[Part, ...], path: Path, depth: int) -> tuple[str, Origins]:
        """The text to evaluate, and the origins of those parts of it that can reach its result."""
        expression, origins = "", frozenset[Key]()
        for part in parts:
            if isinstance(part, str):
                expression += part
                continue
            text, more = self._joined((part,), path, depth)
            quote = _open_quote(expression)
            if quote in ("'", "`") or not _NAME.fullmatch(text):
                origins |= more
            expression += _quoted(text, quote, part) if self._scope.is_foreign(more) else text
        return expression.strip(), origins

    def _copy(self, value: Any) -> Any:
        self._charge(len(value) + 4 if isinstance(value, str) else 4)
        if isinstance(value, dict):
            return {self._copy(name): self._copy(item) for name, item in value.items()}
        if isinstance(value, list):
            return [self._copy(item) for item in value]
        return tidy_number(value) if isinstance(value, float) else value

    def _charge(self, characters: int) -> None:
        self._output += characters
        if self._output > MAX_STRING_SIZE:
            raise LimitExceeded(f"variables expand to more than {MAX_STRING_SIZE // 2**20} MiB")


def brief(source: str) -> str:
    """A variable as a message shows it."""
    text = " ".join(source.split())
    return text if len(text) <= 100 else f"{text[:94]}... }}}}"


def _present_value(subject: Any, path: Path) -> Any:
    for step in path:
        try:
            subject = subject[step if isinstance(step, int) else strip_anchor(step)]
        except (KeyError, IndexError, TypeError):
            raise PolicyError("the object has no value at this path") from None
    return subject


def _open_quote(expression: str) -> str:
    """The quotation mark that is still open at the end, if any."""
    closed = _CLOSED.match(expression)
    return expression[closed.end() :][:1] if closed else ""


def _quoted(text: str, quote: str, variable: Variable) -> str:
    if quote == '"':
        return json.dumps(text, ensure_ascii=False)[1:-1]
    if quote and not text.endswith("\\") and "\\" + quote not in text:
        return text.replace(quote, "\\" + quote)
    if not quote and _PATH.fullmatch(text):
        return text
    raise PolicyError(
        f"the value of {brief(variable.source)} would change the expression around it: "
        "put it in quotes, or use its expression there without braces"
    )
