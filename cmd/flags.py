"""Command lines in the syntax of Go's flag package, so that upstream's manifests keep working.

    flags = Flags("kubeloop-example", "Shows how a program declares its flags.")
    workers = flags.integer("workers", 2, "Keys handled at once.", minimum=1)
    flags.parse(argv)
    print(workers.value)

- `-name` and `--name` are the same. There are no abbreviations and no bundled letters.
- A value follows `=` or is the next argument, whatever that looks like. The last repeat wins.
- A boolean never takes the next argument.
- Parsing ends at the first argument that is no flag, or after `--`.

argparse differs on every one of these points.
"""

import difflib
import json
import sys
import textwrap
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Generic, NoReturn, TypeVar

from ..machinery import KubeloopError, format_duration, parse_duration
from . import program
from .literals import parse_bool, parse_float, parse_int

T = TypeVar("T")
N = TypeVar("N", int, float)

_WIDTH = 100


@dataclass
class Flag(Generic[T]):
    """One flag. `value` is the default until `Flags.parse` has run."""

    name: str
    value: T
    help: str
    placeholder: str  # what the help shows for the value; empty for a boolean
    shown_default: str  # empty if not worth showing
    parse: Callable[[str], T]
    given: bool = False
    has_effect: bool = True


class Flags:
    """A program's flags, with `--help` and `--version`.

    `arguments` names what may follow the flags, as in `"FILE..."`. Without it an argument is an
    error: Go would take `--dry-run false --workers 3` for a dry run, and drop the rest.
    """

    def __init__(self, name: str, description: str, *, arguments: str = "") -> None:
        self.name = name
        self._description = description
        self._arguments = arguments
        self._flags: dict[str, Flag[Any]] = {}
        self._version = self.boolean("version", False, "Print the version and exit.")

    def string(self, name: str, default: str, help: str) -> Flag[str]:
        return self._add(Flag(name, default, help, "string", default and _quote(default), str))

    def boolean(self, name: str, default: bool, help: str) -> Flag[bool]:
        return self._add(Flag(name, default, help, "", "true" if default else "", parse_bool))

    def integer(
        self,
        name: str,
        default: int,
        help: str,
        *,
        minimum: int | None = None,
        maximum: int | None = None,
    ) -> Flag[int]:
        return self._number(name, default, help, "int", parse_int, str, minimum, maximum)

    def number(
        self,
        name: str,
        default: float,
        help: str,
        *,
        minimum: float | None = None,
        maximum: float | None = None,
    ) -> Flag[float]:
        show = "{:.15g}".format
        return self._number(name, default, help, "float", parse_float, show, minimum, maximum)

    def duration(
        self, name: str, default: float, help: str, *, minimum: float | None = None
    ) -> Flag[float]:
        """Written as `1h30m` or `500ms`. `default`, `minimum` and the value are seconds."""
        return self._number(
            name, default, help, "duration", parse_duration, format_duration, minimum, None
        )

    def choice(self, name: str, default: T, help: str, *, choices: Sequence[T]) -> Flag[T]:
        by_text = {str(choice): choice for choice in choices}

        def parse(text: str) -> T:
            if text not in by_text:
                raise ValueError(f"choose one of {', '.join(by_text)}")
            return by_text[text]

        return self._add(Flag(name, default, help, "|".join(by_text), str(default), parse))

    def repeated(self, name: str, help: str) -> Flag[list[str]]:
        """Each use adds one string. Commas mean nothing."""

        def parse(text: str) -> list[str]:
            return [*flag.value, text]

        flag: Flag[list[str]] = Flag(name, [], f"{help} May be repeated.", "string", "", parse)
        return self._add(flag)

    def custom(self, name: str, default: str, help: str, *, parse: Callable[[str], T]) -> Flag[T]:
        """`parse` reads the default and each value. Its ValueError becomes a usage error."""
        shown = default and _quote(default)
        return self._add(Flag(name, parse(default), help, "string", shown, parse))

    def port(self, name: str, default: int, help: str, *, minimum: int = 0) -> Flag[int]:
        return self.integer(name, default, help, minimum=minimum, maximum=65535)

    def no_effect(self, *flags: Flag[Any]) -> None:
        """Mark flags that exist only because upstream has them. Their values are still checked."""
        for flag in flags:
            flag.has_effect = False

    def given_without_effect(self) -> list[str]:
        """The names of such flags on the command line, for a program to mention in its log."""
        return [flag.name for flag in self._flags.values() if flag.given and not flag.has_effect]

    def parse(self, argv: Sequence[str] | None = None) -> list[str]:
        """Set the flags from `argv`, or else the process's, and return the arguments after them.

        Raises SystemExit: 0 after `--help` or `--version`, 2 after an error.
        """
        rest = deque(sys.argv[1:] if argv is None else argv)
        last = None
        while rest and rest[0].startswith("-") and rest[0] != "-":
            word = rest.popleft()
            if word == "--":
                break
            last = self._set(word, rest)
        if self._version.value:
            print(f"{self.name} {program.version()}")
            raise SystemExit(program.OK)
        if rest and not self._arguments:
            if last and not last.placeholder and rest[0].lower() in ("true", "false"):
                cure = f"write --{last.name}={rest[0].lower()}"
            else:
                cure = f"{self.name} takes only flags"
            self.fail(f"unexpected argument {_quote(rest[0])}: {cure}")
        return list(rest)

    def fail(self, message: str) -> NoReturn:
        """Print `message` and the usage, and exit with 2."""
        program.say(f"{message}\n{self.usage()}")
        raise SystemExit(program.BAD_USAGE)

    def usage(self) -> str:
        lines = [f"Usage: {self.name} [flags] {self._arguments}".rstrip(), "", self._description]
        flags = sorted(self._flags.values(), key=lambda flag: flag.name.lower())
        for title, effect in (("Flags:", True), ("Accepted for compatibility:", False)):
            if section := [_describe(flag) for flag in flags if flag.has_effect == effect]:
                lines += ["", title, *section]
        return "\n".join(lines)

    def _add(self, flag: Flag[T]) -> Flag[T]:
        if flag.name in self._flags:
            raise ValueError(f"{self.name} defines the flag -{flag.name} twice.")
        self._flags[flag.name] = flag
        return flag

    def _number(
        self,
        name: str,
        default: N,
        help: str,
        placeholder: str,
        read: Callable[[str], N],
        show: Callable[[N], str],
        minimum: N | None,
        maximum: N | None,
    ) -> Flag[N]:
        def parse(text: str) -> N:
            value = read(text)
            # Negated, so that NaN is out of any bounds.
            if minimum is not None and not value >= minimum:
                raise ValueError(f"must be at least {show(minimum)}")
            if maximum is not None and not value <= maximum:
                raise ValueError(f"must be at most {show(maximum)}")
            return value

        shown = show(default) if default else ""
        return self._add(Flag(name, default, help, placeholder, shown, parse))

    def _set(self, word: str, rest: deque[str]) -> Flag[Any]:
        name, equals, text = word.removeprefix("-").removeprefix("-").partition("=")
        if not name or name.startswith("-"):
            self.fail(f"bad flag syntax: {word}")
        flag = self._flags.get(name) or self._unknown(name)
        if not equals:
            if flag.placeholder and not rest:
                self.fail(f"flag needs an argument: -{name}")
            text = rest.popleft() if flag.placeholder else "true"
        try:
            flag.value, flag.given = flag.parse(text), True
        except (ValueError, KubeloopError) as error:
            if flag.placeholder:
                self.fail(f"invalid value {_quote(text)} for flag -{name}: {error}")
            self.fail(f"invalid boolean value {_quote(text)} for -{name}: {error}")
        return flag

    def _unknown(self, name: str) -> NoReturn:
        if name in ("h", "help"):
            program.say(self.usage())
            raise SystemExit(program.OK)
        near = difflib.get_close_matches(name, self._flags, n=1, cutoff=0.7)
        hint = f"\nDid you mean -{near[0]}?" if near else ""
        self.fail(f"flag provided but not defined: -{name}{hint}")


def _describe(flag: Flag[Any]) -> str:
    if not flag.has_effect:
        text = f"Has no effect. {flag.help}"
    elif flag.shown_default:
        text = f"{flag.help} (default {flag.shown_default})"
    else:
        text = flag.help
    indent = " " * 8
    body = textwrap.fill(
        text, _WIDTH, initial_indent=indent, subsequent_indent=indent, break_on_hyphens=False
    )
    dashes = "-" if len(flag.name) == 1 else "--"
    return f"  {dashes}{flag.name} {flag.placeholder}".rstrip() + f"\n{body}"


def _quote(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)
