"""Every command and its flags, as `--help` shows them."""

import contextlib
import functools
import io
import os
import pkgutil
import re
from typing import NamedTuple
from unittest import mock

from . import SETUP


class Flag(NamedTuple):
    name: str
    takes: str  # `string`, `a|b`, or nothing for a boolean
    help: str
    default: str


class Command(NamedTuple):
    name: str
    description: str
    flags: list[Flag]


@functools.cache
def commands():
    scripts = re.findall(r"(\S+) = (\S+)", SETUP["options.entry_points"]["console_scripts"])
    return [found for name, main in scripts for found in _walk(pkgutil.resolve_name(main), name)]


def _walk(main, name):
    text = _help(main, name.split()[1:])
    description, _, flags = text.partition("\n\n")[2].partition("\nFlags:\n")
    entries = re.findall(r"^  (-\S+) ?(.*)\n((?: {8}.*\n)*)", flags, re.MULTILINE)
    yield Command(name, description.strip(), [_flag(*entry) for entry in entries])
    for word in re.findall(r"^  (\w+)  ", description.partition("Commands:")[2], re.MULTILINE):
        yield from _walk(main, f"{name} {word}")


def _help(main, words):
    with (
        mock.patch.dict(os.environ, clear=True),  # some defaults come from variables
        contextlib.redirect_stderr(io.StringIO()) as output,
        contextlib.suppress(SystemExit),
    ):
        main([*words, "--help"])
    return output.getvalue()


def _flag(name, takes, body):
    found = re.fullmatch(r"(.*?)(?: ?\(default (.*)\))?", " ".join(body.split()))
    return Flag(name, takes, found[1], found[2] or "")
