"""The checked-in list of facts, and whether today's facts keep it."""

import ast
import itertools

from . import PROMISED, UPDATE

_HEADER = f"# What programs may rely on. Lines are added by `{UPDATE}`, and never removed.\n"
NO_EFFECT = ", no effect"  # ends the shape of a flag that is only accepted, and may gain one
_WHO_SUFFERS = {
    "python": "programs that use it",
    "extra": "installs that ask for it",
    "fixture": "tests that use it",
    "command": "scripts that run it",
    "flag": "manifests and scripts that pass it",
    "route": "probes and clients that ask for it",
    "metric": "dashboards and alerts that read it",
}


def read():
    lines = [line for line in PROMISED.read_text().splitlines() if not line.startswith("#")]
    return {name: shape for name, _, shape in (line.partition(": ") for line in lines)}


def write(facts):
    lines = [f"{name}: {shape}\n" if shape else f"{name}\n" for name, shape in facts.items()]
    PROMISED.write_text("".join([_HEADER, *lines]))


def broken(promised, facts):
    """A sentence for each promise that `facts` do not keep."""
    return [
        f"{name}: {reason}, which breaks {_WHO_SUFFERS[name.split()[0]]}."
        for name, shape in promised.items()
        for reason in _reasons(shape, facts.get(name))
    ]


def _reasons(old, new):
    if new is None:
        yield "it is gone"
    elif old.startswith("(") and new.startswith("("):
        yield from _call_reasons(_arguments(old), _arguments(new))
    elif old.endswith(NO_EFFECT) and old.partition(",")[0] == new.partition(",")[0]:
        return
    elif old != new:
        yield f"it was `{old or 'not callable'}` and is `{new or 'not callable'}`"


def _arguments(signature):
    return ast.parse(f"def f{signature}: pass").body[0].args


def _defaults(arguments):
    """By parameter, the text of its default, or None if it is required."""
    positional = reversed([*arguments.posonlyargs, *arguments.args])
    pairs = [
        *itertools.zip_longest(positional, reversed(arguments.defaults)),
        *zip(arguments.kwonlyargs, arguments.kw_defaults, strict=True),
    ]
    return {argument.arg: default and ast.unparse(default) for argument, default in pairs}


def _call_reasons(old, new):
    was, now = _defaults(old), _defaults(new)
    places = [argument.arg for argument in (*new.posonlyargs, *new.args)]
    for place, argument in enumerate([*old.posonlyargs, *old.args]):
        if argument.arg in now and places[place : place + 1] != [argument.arg]:
            yield f"`{argument.arg}` is no longer argument {place + 1}"
    for name in {each.arg for each in new.posonlyargs} - {each.arg for each in old.posonlyargs}:
        if name in was:
            yield f"`{name}` can no longer be given by name"
    for name, default in was.items():
        if name not in now:
            yield f"the parameter `{name}` is gone"
        elif default is not None and now[name] != default:
            yield f"the default of `{name}` was {default} and is {now[name] or 'gone'}"
    for name, default in now.items():
        if name not in was and default is None:
            yield f"the new parameter `{name}` has no default"
    if old.vararg and (not new.vararg or len(new.args) > len(old.args)):
        yield f"`*{old.vararg.arg}` no longer gets the same arguments"
    if old.kwarg and not new.kwarg:
        yield f"`**{old.kwarg.arg}` is gone"
