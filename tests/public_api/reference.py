"""docs/api.md, from the signatures and docstrings."""

import re
import textwrap

import kubeloop

from . import UPDATE
from .names import packages

_OPENING = """\
<!-- Made from the docstrings by `{update}`. Edit those, not this. -->
# API reference

Every public name. Anything else may change, including all of `kubeloop.cmd`, `kubeloop.policy`,
`kubeloop.delivery` and the folders under `kubeloop.controllers`. Times are in seconds. A default
shown as `...` is an object, such as the system's clock. The package is typed, so your editor shows
each parameter's type.

`kubeloop` itself exports {top}.

Packages: {contents}.
"""


def render():
    opening = _OPENING.format(
        update=UPDATE,
        top=", ".join(f"`{name}`" for name in kubeloop.__all__),
        contents=", ".join(
            f"[{package.__name__.partition('.')[2]}](#{package.__name__.replace('.', '')})"
            for package in packages()
        ),
    )
    blocks = [block for package, names in packages().items() for block in _package(package, names)]
    return "\n\n".join([opening.rstrip(), *blocks]) + "\n"


def _package(package, names):
    yield f"## {package.__name__}"
    yield package.__doc__.partition("\n")[0]
    errors = [name for name in names if Exception in name.bases]
    for name in names:
        if name.what == "class" and name not in errors:
            yield from _class(name, names)
    short = package.__name__.partition(".")[2]
    for title, group in (
        ("Functions", [_item(name) for name in names if name.what == "function"]),
        ("Type aliases", [_item(name) for name in names if name.what == "alias"]),
        ("Errors", [_error(name, names) for name in errors]),
    ):
        if group:
            yield f"### {title} of {short}"
            yield "\n".join(group)


def _class(cls, siblings):
    yield f"### {cls.name}"
    facts = [f"`{cls.name}{cls.parameters}`."] if cls.parameters else []
    if cls.bases:
        facts.append(f"Extends `{cls.bases[0].__name__}`.")
    if any(member.name == "__enter__" for member in cls.members):
        facts.append("Works in `with`.")
    if facts:
        yield " ".join(facts)
    yield cls.doc
    if members := _own_members(cls, siblings):
        yield "\n".join(map(_item, members))


def _own_members(cls, siblings):
    bases = {base.__name__ for base in cls.bases}
    inherited = {each.name for other in siblings if other.name in bases for each in other.members}
    return [each for each in cls.members if each.what != "special" and each.name not in inherited]


def _error(cls, siblings):
    lines = [_wrap(f"- `{cls.name}` (`{cls.bases[0].__name__}`): {cls.doc}")]
    lines += [textwrap.indent(_item(member), "  ") for member in _own_members(cls, siblings)]
    return "\n".join(lines)


def _item(name):
    if name.what == "function":
        head = name.name + name.parameters + ("" if name.type == "None" else f" -> {name.type}")
    else:
        head = name.name + (name.type and f"{' =' if name.what == 'alias' else ':'} {name.type}")
    return _wrap(f"- `{head}`{'.' if name.doc else ''} {name.doc}")


def _wrap(text):
    words = re.sub(r"\s+", " ", text)
    # No line may begin with what Markdown takes for a new list.
    words = re.sub(r" (?=[-*+>] |\d+\. )", "\0", words)
    filled = textwrap.fill(
        words, 100, subsequent_indent="  ", break_on_hyphens=False, break_long_words=False
    )
    return filled.replace("\0", " ")
