"""The library's public names, with their members, signatures and docstrings.

Types and docstrings are read from the source, since each Python prints live ones differently.
"""

import ast
import dataclasses
import functools
import importlib
import inspect
import itertools
import sys
import typing
from pathlib import Path

PACKAGES = ("machinery", "workqueue", "client", "informers", "controllers", "manager", "testing")
# Users are handed these and never make one, so their constructors may change.
HANDED_OUT = {
    *("Catalog", "FieldSelector", "Informer", "InformerStatus", "LabelSelector", "Lister"),
    *("Registration", "Report", "Resource", "Source", "Upserted", "Watch", "WatchEvent"),
}
_UNSEEN = ("__post_init__", "__repr__")  # special methods that no caller depends on


@dataclasses.dataclass
class Name:
    name: str
    what: str  # class, function, property, attribute, alias or special (as in `__enter__`)
    doc: str = ""
    parameters: str | None = None  # as in a `def`, with no annotations
    type: str = ""  # of the value or the result
    bases: tuple[type, ...] = ()
    members: tuple["Name", ...] = ()
    on_class: bool = False  # a method that needs no instance
    stub: bool = False  # a function with no body but its docstring


@functools.cache
def packages():
    """Each package, with a Name for all in its `__all__`."""
    modules = [importlib.import_module(f"kubeloop.{name}") for name in PACKAGES]
    return {module: [_describe(module, name) for name in module.__all__] for module in modules}


def _describe(package, name):
    value = getattr(package, name)
    if inspect.isclass(value):
        return _class(value)
    if inspect.isfunction(value):
        return _function(_definition(value.__module__, name), inspect.unwrap(value))
    return _alias(package, name)


@functools.cache
def _tree(module):
    return ast.parse(Path(sys.modules[module].__file__).read_text())


def _definition(module, name):
    return [node for node in _tree(module).body if getattr(node, "name", None) == name][-1]


def _alias(package, name):
    (origin,) = (
        f"{package.__name__}.{node.module}"
        for node in ast.walk(_tree(package.__name__))  # a lazy package imports under an `if`
        if isinstance(node, ast.ImportFrom) and name in (alias.name for alias in node.names)
    )
    for node, doc in _documented(_tree(origin).body):
        if isinstance(node, ast.AnnAssign) and node.target.id == name:
            return Name(name, "alias", doc, type=_text(node.value))
    raise TypeError(f"{package.__name__}.{name} must be a class, a function or a TypeAlias")


def _documented(body):
    """Each statement, with the string that follows it."""
    for node, after in itertools.pairwise([*body, None]):
        yield node, inspect.cleandoc(str(after.value.value)) if _is_constant(after) else ""


def _is_constant(statement):
    return isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)


def _text(annotation):
    text = ast.unparse(annotation) if annotation else ""
    return text if "Literal" in text else text.replace("'", "").replace("builtins.", "")


def _function(node, function):
    doc = ast.get_docstring(node) or ""
    result = _text(node.returns)
    if any(_text(each).endswith("contextmanager") for each in node.decorator_list):
        result = result.replace("Iterator", "AbstractContextManager")
    name = Name(node.name, "function", doc, _parameters(function), result)
    name.on_class = bool({"classmethod", "staticmethod"} & set(map(_text, node.decorator_list)))
    name.stub = all(map(_is_constant, node.body))
    return name


class _Shown(str):
    __repr__ = str.__str__


def _parameters(function):
    def bare(parameter):
        default = parameter.default
        if default is not parameter.empty:
            plain = isinstance(default, str | bytes | int | float | tuple | None)
            default = _Shown(repr(default) if plain else "...")
        return parameter.replace(annotation=parameter.empty, default=default)

    parameters = inspect.signature(function).parameters.values()
    kept = [bare(parameter) for parameter in parameters if parameter.name not in ("self", "cls")]
    return str(inspect.Signature(kept))


def _class(cls):
    ours = [base for base in cls.__mro__ if base.__module__.startswith("kubeloop.")]
    members = {}
    for base in reversed(ours):
        for member in _members(base):
            alias = getattr(sys.modules[base.__module__], member.type, None)
            if typing.get_origin(alias) is typing.Literal:  # its name is not public
                member.type = repr(alias).removeprefix("typing.")
            if earlier := members.get(member.name):  # an override keeps the promise
                member.doc, member.type = member.doc or earlier.doc, member.type or earlier.type
            members[member.name] = member
    constructor = members.pop("__init__", None)
    if cls.__name__ in HANDED_OUT:
        parameters = None
    elif constructor:
        parameters = constructor.parameters
    elif dataclasses.is_dataclass(cls) or hasattr(cls, "_fields"):
        parameters = _parameters(cls)
    else:
        parameters = None
    return Name(
        cls.__name__,
        "class",
        ast.get_docstring(_definition(cls.__module__, cls.__name__)) or "",
        parameters,
        bases=tuple(filter(_is_public, cls.__mro__[1:])),
        members=tuple(members.values()),
    )


def _is_public(cls):
    if cls.__module__ == "builtins":
        return cls not in (object, BaseException)
    package = ".".join(cls.__module__.split(".")[:2])
    if package.startswith("kubeloop."):
        return cls.__name__ in sys.modules[package].__all__
    return package == "collections.abc" and cls.__name__.endswith("Mapping")


def _members(cls):
    for node, doc in _documented(_definition(cls.__module__, cls.__name__).body):
        if isinstance(node, ast.AnnAssign) and not node.target.id.startswith("_"):
            if _text(node.annotation) != "KW_ONLY":
                yield Name(node.target.id, "attribute", doc, type=_text(node.annotation))
        elif isinstance(node, ast.Assign) and not _text(node.targets[0]).startswith("_"):
            yield Name(_text(node.targets[0]), "attribute", doc)
        elif isinstance(node, ast.FunctionDef):
            yield from _method(cls, node)


def _method(cls, node):
    if node.name == "__init__":
        yield _function(node, cls.__init__)
        for target in ast.walk(node):
            if _is_public_attribute(target):
                yield Name(target.attr, "attribute")
    elif node.name.startswith("_"):
        if node.name.endswith("__") and node.name not in _UNSEEN:
            yield Name(node.name, "special")
    elif isinstance(value := getattr(cls, node.name), property):
        yield Name(node.name, "property", ast.get_docstring(node) or "", type=_text(node.returns))
    else:
        yield _function(node, value)


def _is_public_attribute(node):
    return (
        isinstance(node, ast.Attribute)
        and isinstance(node.ctx, ast.Store)
        and getattr(node.value, "id", None) == "self"
        and not node.attr.startswith("_")
    )
