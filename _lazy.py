"""Lets a package import each of its public names when it is first used."""

import importlib
from collections.abc import Iterable, Mapping
from typing import Any


def load_on_first_use(package: dict[str, Any], modules: Mapping[str, Iterable[str]]) -> None:
    """Give `package`, the `globals()` of an `__init__`, the names that each of its modules has.

    A type checker does not see this, and needs the same names imported under TYPE_CHECKING.
    """
    homes = {name: module for module, names in modules.items() for name in names}

    def load(name: str) -> object:
        if name not in homes:
            raise AttributeError(f"module {package['__name__']!r} has no attribute {name!r}")
        module = importlib.import_module(f".{homes[name]}", package["__name__"])
        value = package[name] = getattr(module, name)
        return value

    package["__getattr__"] = load
    package["__dir__"] = lambda: sorted({*package, *homes})
